"""Finds plans with rules: by following them, by a search that they guide, and by look-ahead."""
