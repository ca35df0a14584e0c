"""Truth values with the steps packed 64 to a word.

Axes throughout lfir: S steps, W words, N objects, P options (legal actions over all steps),
K rules; in the generator, B batch, T tokens, L tree nodes, D width.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lfir.logic.formula import Formula, Junction, Literal, Predicate, Scale

Array: TypeAlias = NDArray[Any]
ONES = np.uint64(2**64 - 1)
CACHE_BYTES = 128 << 20


class Labels(NamedTuple):
    """Text values as codes into `names`, -1 where missing."""

    codes: Array
    names: list[str]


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


class States(ABC):
    """What is true at each step.

    Attributes:
        steps: S.
        present: (N, W), set where the object exists at that step. A table has one dummy object.
    """

    def __init__(self, steps: int, present: Array) -> None:
        self.steps = steps
        self.present = present
        self.objects, self.words = present.shape
        self._cache: dict[Predicate, Array] = {}
        self._cached_bytes = 0

    def truth(self, predicate: Predicate) -> Array:
        """Packed truth values, with one leading object axis per argument."""
        if predicate not in self._cache:
            if self._cached_bytes > CACHE_BYTES:
                self._cache, self._cached_bytes = {}, 0
            computed = self._compute(predicate)
            self._cache[predicate] = computed
            self._cached_bytes += computed.nbytes
        return self._cache[predicate]

    def factor(self, scale: Scale) -> Array:
        """(S,) what a scaled rule is multiplied by."""
        raise NotImplementedError("only tables have numeric columns")

    def contents(self) -> dict[str, Array]:
        """By a name of its own, every array that the truth values rest on."""
        return {}

    @abstractmethod
    def _compute(self, predicate: Predicate) -> Array: ...

    @abstractmethod
    def take(self, steps: Array) -> Self:
        """The given steps alone. Pass whole episodes or their beginnings, in order."""


class Excerpt(States):
    """Any steps of other states. Unlike with `take`, their past stays what it was."""

    def __init__(self, whole: States, steps: Array) -> None:
        self.whole, self.chosen = whole, steps
        super().__init__(len(steps), self._select(whole.present))

    def _select(self, words: Array) -> Array:
        return pack(unpack(words, self.whole.steps)[..., self.chosen])

    def _compute(self, predicate: Predicate) -> Array:
        return self._select(self.whole.truth(predicate))

    def factor(self, scale: Scale) -> Array:
        return self.whole.factor(scale)[self.chosen]

    def take(self, steps: Array) -> Self:
        return type(self)(self.whole, self.chosen[steps])


def evaluate(formula: Formula, states: States, known: dict[Formula, Array] | None = None) -> Array:
    """Packed truth values (N or 1, N or 1, W): an axis has length N if its slot is free.

    Args:
        formula: What to evaluate.
        states: Where to evaluate it.
        known: Subformulas whose values are at hand.
    """
    if known and formula in known:
        return known[formula]
    if isinstance(formula, Literal):
        truth = _place(states.truth(formula.predicate), formula.args)
        return ~truth if formula.negated else truth
    if isinstance(formula, Junction):
        conjunction = formula.op == "and"
        result = np.full((1, 1, states.words), ONES if conjunction else 0, np.uint64)
        for part in formula.parts:
            truth = evaluate(part, states, known)
            result = result & truth if conjunction else result | truth
        return result
    body = evaluate(formula.body, states, known)
    present = _place(states.present, (formula.var,))
    if formula.op == "exists":
        return np.bitwise_or.reduce(body & present, axis=formula.var, keepdims=True)
    return np.bitwise_and.reduce(body | ~present, axis=formula.var, keepdims=True)


def _place(truth: Array, args: tuple[int, ...]) -> Array:
    if not args:
        return truth[None, None]
    if len(args) == 2:
        if args[0] != args[1]:
            return truth if args[0] == 0 else truth.transpose(1, 0, 2)
        truth = truth.diagonal().T
    return truth[:, None] if args[0] == 0 else truth[None]


def closure(relation: Array, reflexive: bool) -> Array:
    """Warshall's transitive closure of a packed relation (N, N, W)."""
    reach = relation.copy()
    for via in range(len(reach)):
        reach |= reach[:, via, None] & reach[None, via]
    if reflexive:
        reach[np.diag_indices(len(reach))] = ONES
    return reach
