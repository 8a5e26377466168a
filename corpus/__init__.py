"""Data-set formats, in and out."""
