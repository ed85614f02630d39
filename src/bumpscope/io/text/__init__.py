"""Text tables and numbers as people write them, for spectra and events alike."""
