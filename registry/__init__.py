"""The event log, and everything that is decided or explained from it."""
