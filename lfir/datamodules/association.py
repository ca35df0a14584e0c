"""How columns go together, for the checks that run before a fit."""

import numpy as np

from lfir.logic.packed import Array

EVIDENCE = 10  # Rows that must agree beyond chance before one column determines another.
_TOLERANCE = 0.05  # The share of chance's disagreements that may be left, as slips in the log.


def determines(cause: Array, effect: Array) -> bool:
    """Whether rows that share a `cause` share their `effect`, far more often than by chance.

    Both are (n,) numbers from 0.
    """
    if len(cause) < EVIDENCE:
        return False
    width = effect.max() + 1
    pairs, counts = np.unique(cause * width + effect, return_counts=True)
    commonest = np.maximum.reduceat(counts, np.flatnonzero(np.diff(pairs // width, prepend=-1)))
    # A value's first row agrees with itself, so only the further ones are evidence.
    by_chance = (len(cause) - len(commonest)) * (1 - np.bincount(effect).max() / len(cause))
    return bool(by_chance >= EVIDENCE and len(cause) - commonest.sum() <= _TOLERANCE * by_chance)
