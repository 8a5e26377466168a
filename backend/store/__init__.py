"""What the service remembers, in SQL."""
