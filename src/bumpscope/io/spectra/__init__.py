"""Reading spectra: what each format gives, and the decisions that make it a `Spectrum`."""
