"""Yields, significances and upper limits for a signal of known shape."""
