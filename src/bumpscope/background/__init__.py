"""Background models and their fits."""
