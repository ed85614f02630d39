"""Decorators that give commands their shared options. Importing them loads no numerical code."""
