"""From the files of an analysis to its events in memory, and their spectra."""
