"""Studies on pseudo-experiments: validation, signal injection and projection."""
