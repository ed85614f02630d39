"""The signals that an analysis tries: their shares of the channels, on a grid of masses."""
