"""Label Studio as a host of the loop."""
