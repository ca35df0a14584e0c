"""The search's random draws."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")


def some(items: Sequence[T], most: int, rng: Random) -> list[T]:
    """All the items, or `most` of them at random."""
    return list(items) if len(items) <= most else rng.sample(items, most)
