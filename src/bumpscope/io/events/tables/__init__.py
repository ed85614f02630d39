"""Tables of events in each format, streamed as chunks of named columns."""
