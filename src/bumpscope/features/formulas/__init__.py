"""Formulas over four-vectors: what they are made of, their values and their written forms."""
