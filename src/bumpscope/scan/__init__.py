"""Scans of a spectrum for an excess."""
