"""Arithmetic that users type, evaluated without running it as code."""
