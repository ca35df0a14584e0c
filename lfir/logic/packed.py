"""Truth values with the steps packed 64 to a word.

Axes throughout lfir: S steps, W words, N objects, P options (legal actions over all steps),
K rules; in the generator, B batch, T tokens, L tree nodes, D width.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
ONES = np.uint64(2**64 - 1)


class Labels(NamedTuple):
    """Text values as codes into `names`, -1 where missing."""

    codes: Array
    names: list[str]

    def code(self, name: str) -> int:
        """The code of a value; for an unknown one, a number that is no code."""
        return self.names.index(name) if name in self.names else -2


def pack(truth: Array) -> Array:
    """Booleans (..., S) to words (..., W)."""
    words = np.zeros((*truth.shape[:-1], -(-truth.shape[-1] // 64) * 8), np.uint8)
    packed = np.packbits(truth, axis=-1, bitorder="little")
    words[..., : packed.shape[-1]] = packed
    return words.view(np.uint64)


def unpack(words: Array, steps: int) -> Array:
    """Words (..., W) to booleans (..., S)."""
    raw = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(raw, axis=-1, count=steps, bitorder="little").view(bool)


def closure(relation: Array, reflexive: bool) -> Array:
    """Warshall's transitive closure of a packed relation (N, N, W)."""
    reach = relation.copy()
    for via in range(len(reach)):
        reach |= reach[:, via, None] & reach[None, via]
    if reflexive:
        reach[np.diag_indices(len(reach))] = ONES
    return reach
