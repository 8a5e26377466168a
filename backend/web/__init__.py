"""What the service shows to people and to monitors: the status page, its API, and metrics."""
