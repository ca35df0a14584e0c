"""The rule language: formulas, their text, and their truth values."""
