"""Backgrounds with a formula: the function families, a sliding window and a user's own."""
