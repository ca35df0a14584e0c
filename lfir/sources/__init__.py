"""Readers and simulators. Each ends in a `Task`."""
