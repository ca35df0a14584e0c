"""Decision logs with one row per step."""
