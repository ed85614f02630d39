"""The signal-plus-background likelihood that every fit, scan and limit uses."""
