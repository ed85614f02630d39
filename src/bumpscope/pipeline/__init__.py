"""One analysis from events to limits, described in a TOML file."""
