"""Boxes, labels, frames and the reading of media: what every other package shares."""
