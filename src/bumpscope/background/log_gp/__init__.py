"""Gaussian-process regression of ln(events) on ln(mass), as first published."""
