"""A user's table, labels and weights, checked once and split."""
