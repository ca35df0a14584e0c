"""Weighted logic rules that say what an expert does, and the reward that says why."""

from lfir.api import fit, load
from lfir.errors import InputError
from lfir.model import Model

__all__ = ["InputError", "Model", "fit", "load"]
