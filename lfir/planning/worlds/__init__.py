"""Puzzle simulators with their experts."""
