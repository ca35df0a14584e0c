"""Event logs as a table of steps."""
