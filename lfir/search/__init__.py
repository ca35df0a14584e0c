"""Proposes, screens and selects rules, and concludes a fit. It needs no Trainer."""
