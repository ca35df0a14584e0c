"""MIMIC-III and MIMIC-IV as a table of steps."""
