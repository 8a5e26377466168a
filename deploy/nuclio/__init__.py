"""SALV in CVAT's "AI Tools" menu."""
