"""Works on the numbers that say which episode, or which group, each step belongs to."""

import numpy as np

from lfir.logic.packed import Array

FEWEST = 10
"""What fewer groups have in common could point to one of them, so it is never shown or stored."""


def safe_count(count: int) -> str:
    """A count of groups, or of their rows, as it may be shown."""
    return f"fewer than {FEWEST}" if 0 < count < FEWEST else f"{count:,}"


def first_steps(episode: Array) -> Array:
    """(S,) true at the first step of each episode, given the steps' episodes (S,) in order."""
    return np.diff(episode, prepend=-1) != 0


def last_steps(episode: Array) -> Array:
    """(S,) true at the last step of each episode, given the steps' episodes (S,) in order."""
    return np.append(np.diff(episode) != 0, True)


def draw_whole(unit: Array, limit: int) -> Array:
    """The indices of at most `limit` steps: whole units at random, and the beginning of one more.

    `unit` (S,) numbers each step's episode or group from 0. The draw is always the same.
    """
    rank = np.random.default_rng(0).permutation(unit.max() + 1)[unit]
    return np.sort(np.argsort(rank, kind="stable")[:limit])
