"""Masses, widths and yields of peaks, with profile-likelihood errors."""
