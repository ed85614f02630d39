"""Reading, histogramming and extending tables of events."""
