"""Finds equal rows, and merges steps that rules without history cannot tell apart."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.logic.packed import Array, unpack

_WORTHWHILE = 0.5  # Weighted steps are slower to score, so at least half must go.


def codes_of(*columns: Array) -> Array:
    """(n,) a number from 0 for each combination of values, in sorted order.

    NaN is a value like any other.
    """
    codes = np.zeros(len(columns[0]), int)
    for column in columns:
        values, inner = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(values) + inner, return_inverse=True)[1]
    return codes


def merge_identical(data: Demonstrations) -> Demonstrations:
    """One weighted step for each distinct state, options and choice.

    Each is an episode and a group of its own. Where few steps repeat, they stay as they are.
    """
    _, first, number = np.unique(_digests(data), return_index=True, return_inverse=True)
    if len(first) > _WORTHWHILE * len(data):
        return data
    merged = data.take(first)
    alone = np.arange(len(first))
    states = replace(merged.states, episode=alone)
    return replace(merged, states=states, group=alone, weight=np.bincount(number, data.weight))


def _digests(data: Demonstrations) -> Array:
    """(S,) 64 bits that are equal for equal steps, and for others only by a chance of 2^-64."""
    digest = np.zeros(len(data), np.uint64)
    for values in _rows(data):
        digest = _scramble(digest + values.astype(np.uint64))
    for decision in data.decisions:
        options = decision.options
        codes = _scramble(options.kind.astype(np.uint64) + np.uint64(1))
        for objects in options.args.T:
            codes = _scramble(codes + objects.astype(np.uint64))
        digest = _scramble(_scramble(digest + options.per_step(codes)) + codes[decision.chosen])
    return digest


def _rows(data: Demonstrations) -> Iterator[Array]:
    """All that the states record, as integers (S,)."""
    states = data.states
    for truth in [states.present, *states.facts.values()]:
        words = truth.reshape(-1, states.words)
        for start in range(0, len(words), 64):
            bits = unpack(words[start : start + 64], states.steps).astype(np.uint64)
            yield (bits << np.arange(len(bits), dtype=np.uint64)[:, None]).sum(0)
    for table in states.tuples.values():
        codes = np.ones(len(table), np.uint64)
        for objects in table[:, 1:].T:
            codes = _scramble(codes + objects.astype(np.uint64))
        summed = np.zeros(states.steps, np.uint64)
        np.add.at(summed, table[:, 0], codes)
        yield summed
    for name in states.columns:
        values = np.nan_to_num(states.numbers(name), nan=np.inf, posinf=np.inf) + 0.0
        yield from np.atleast_2d(values).view(np.uint64)
    yield from states.identity.codes if states.identity.codes.shape[1] > 1 else ()


def _scramble(bits: Array) -> Array:
    """A bijection that spreads each bit over all 64: two rounds of shift and odd multiple."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
