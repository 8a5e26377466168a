"""The loop of training, detecting and selecting, and what it needs from a host."""
