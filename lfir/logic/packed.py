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


def product(left: Array, right: Array) -> Array:
    """The Boolean matrix product of packed relations (N, N, W). It is quick if either is sparse."""
    if np.count_nonzero(left) > np.count_nonzero(right):
        return product(right.swapaxes(0, 1), left.swapaxes(0, 1)).swapaxes(0, 1)
    result = np.zeros(left.shape, np.uint64)
    word, row, via = np.nonzero(left.transpose(2, 0, 1))
    if len(word):
        first = np.flatnonzero(np.diff(word * len(left) + row, prepend=-1))
        terms = left[row, via, word, None] & right[via, :, word]  # (links, N)
        result[row[first], :, word[first]] = np.bitwise_or.reduceat(terms, first)
    return result


def mark(shape: tuple[int, ...], step: Array, objects: Array) -> Array:
    """Packed truth values that hold at some steps (n,), of the objects (arity, n) there."""
    truth = np.zeros(shape, np.uint64)
    bit = np.uint64(1) << (step & 63).astype(np.uint64)
    np.bitwise_or.at(truth.reshape(-1), np.ravel_multi_index((*objects, step >> 6), shape), bit)
    return truth


def closure(relation: Array, reflexive: bool) -> Array:
    """Warshall's transitive closure of a packed relation (N, N, W)."""
    reach = relation.copy()
    for via in range(len(reach)):
        rows = np.flatnonzero(reach[:, via].any(axis=-1))
        reach[rows] |= reach[rows, via, None] & reach[via]
    if reflexive:
        reach[np.diag_indices(len(reach))] = ONES
    return reach
