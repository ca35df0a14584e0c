"""Lightning wiring: the module, its callbacks and its metrics."""
