"""Keeping the mass out of the features, the training and the thresholds."""
