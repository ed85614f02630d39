"""Rank and construct the inputs of a classifier."""
