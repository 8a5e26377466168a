"""`salv mine`: its sources, and the places where its frames are labelled."""
