"""Searching many spectra, with one p-value over all of them."""
