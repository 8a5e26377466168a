"""Uniting data sets whose labels differ."""
