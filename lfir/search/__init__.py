"""Scores proposed rules and selects a few."""
