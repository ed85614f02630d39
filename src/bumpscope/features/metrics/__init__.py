"""Figures of merit of a score or a column, with their errors."""
