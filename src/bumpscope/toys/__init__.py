"""Pseudo-experiments: drawing them, running them in parallel and turning them into p-values."""
