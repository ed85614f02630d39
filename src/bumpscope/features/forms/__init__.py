"""The two forms of `construct`. Each module has a `run(job, ...)` that returns its result."""
