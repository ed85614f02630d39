"""Formulas over four-vectors: what they are made of, and how they are found."""
