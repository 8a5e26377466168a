"""The stages of `salv mine`: finding the few frames that are worth labelling in long footage."""
