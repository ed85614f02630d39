"""`rank`. Each method (masked, bottleneck, bdt) has a `run(task)` that returns an `Outcome`."""
