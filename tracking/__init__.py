"""Detections and checked boxes, linked into tracks."""
