"""The Poisson likelihood that every fit, scan and limit uses."""
