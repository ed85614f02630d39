"""The three ways to rank. Each module has a `run(task)` that returns an `Outcome`."""
