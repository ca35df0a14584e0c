"""Decisions followed step by step, as text or as a page."""
