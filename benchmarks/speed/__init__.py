"""`make bench`: SALV beside its peers, with the same weights, in one run."""
