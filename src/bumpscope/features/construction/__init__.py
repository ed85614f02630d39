"""`construct`. Each form (searched, quadratic) has a `run(job, ...)` that returns its result."""
