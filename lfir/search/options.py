"""Scores rules on any of an action's arguments, from their truth at its legal options."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from lfir.choice.problem import Problem, Sums
from lfir.logic import formula as f
from lfir.logic import kernel
from lfir.logic.formula import Action, Formula, Junction
from lfir.logic.packed import ONES, Array, mark, pack
from lfir.logic.states import evaluate, holds
from lfir.search.screen import Screen

_TABLE_BYTES = 256 << 20
_BIT_BYTES = 64 << 20


class _Gather(NamedTuple):
    """Copies a table to the cells: the words to read, the steps to keep, and each cell's first."""

    source: tuple[Array, ...]
    steps: Array
    starts: Array


class Cells:
    """One action's options as packed bits. Cell j of a word holds each step's j-th option.

    So the size goes with the options that are legal, not with all tuples of objects.

    Attributes:
        word: (cells,) the word of steps that each cell is about.
        bit: (n,) each option's place among all the cells' bits.
        legal: (cells,) the bits that stand for an option.
        ranges: For each argument, (N, W) the objects that it takes.
    """

    def __init__(self, problem: Problem, action: Action) -> None:
        states = problem.states
        self.where, step, *_ = problem.options.groundings[action]
        self.step = step.astype(int)
        self.objects = problem.options.objects(self.where)
        place = np.arange(len(step)) - np.searchsorted(step, step)
        widths = np.zeros(states.words, int)
        np.maximum.at(widths, step >> 6, place + 1)
        self.word = np.repeat(np.arange(states.words), widths)
        self.bit = 64 * ((np.cumsum(widths) - widths)[step >> 6] + place) + (step & 63)
        self.legal = self.packed(np.ones(len(step), bool))
        shape = states.present.shape
        self.ranges = [mark(shape, self.step, x[None]) for x in self.objects[: action.arity]]
        self._count = states.objects
        self._gathers: dict[tuple[int, ...], _Gather] = {}

    def spread(self, values: Array) -> Array:
        """Values (n,) of the options as a flat (cells, 64) array."""
        flat = np.zeros(64 * len(self.word), values.dtype)
        flat[self.bit] = values
        return flat

    def packed(self, truth: Array) -> Array:
        """Booleans (n,) of the options as words (cells,)."""
        return pack(self.spread(truth))

    def gather(self, table: Array, slots: tuple[int, ...]) -> Array:
        """(cells,) the values of a table from `evaluate`, with some arguments on its axes."""
        if slots not in self._gathers:
            first, second, *_ = *(self.objects[slot] for slot in slots), 0, 0
            shape = (len(self.word), self._count, self._count)
            keys = np.ravel_multi_index((self.bit >> 6, first, second), shape)
            keys, number = np.unique(keys, return_inverse=True)
            cell, *objects = np.unravel_index(keys, shape)
            steps = mark((len(keys), 1), self.bit & 63, number[None])[:, 0]
            starts = np.flatnonzero(np.diff(cell, prepend=-1))
            self._gathers[slots] = _Gather((*objects, self.word[cell]), steps, starts)
        source, steps, starts = self._gathers[slots]
        return np.bitwise_or.reduceat(table[source] & steps, starts)


class OptionScreen(Screen):
    """A screen for wide actions and joins, which the two-slot programs cannot express."""

    def __init__(self, problem: Problem, threads: int = 1) -> None:
        super().__init__(problem, threads)
        self._cells: dict[Action, Cells] = {}
        self._tables: dict[Formula, Array] = {}
        self._table_bytes = 0
        self._truths: dict[tuple[Action, Formula], Array] = {}
        self._truth_bytes = 0

    def cells(self, action: Action) -> Cells:
        if action not in self._cells:
            self._cells[action] = Cells(self.problem, action)
        return self._cells[action]

    def table(self, formula: Formula) -> Array:
        """As `evaluate`, remembered."""
        if formula not in self._tables:
            if self._table_bytes > _TABLE_BYTES:
                self._tables = {}
                self._table_bytes = 0
            table = evaluate(formula, self.problem.states, self._tables)
            self._tables[formula] = table
            self._tables[f.swap(formula)] = table.swapaxes(0, 1)
            self._table_bytes += table.nbytes
        return self._tables[formula]

    def truth(self, action: Action, body: Formula) -> Array:
        """(cells,) where a body holds. Bits that stand for no option may be anything."""
        cells = self.cells(action)
        if isinstance(body, Junction):
            conjunction = body.op == "and"
            result = np.full(len(cells.word), ONES if conjunction else 0, np.uint64)
            for part in body.parts:
                truth = self.truth(action, part)
                result = result & truth if conjunction else result | truth
            return result
        if body.negated if isinstance(body, f.Literal) else body.op == "forall":
            return ~self.truth(action, f.negate(body))
        if (action, body) not in self._truths:
            if self._truth_bytes > _BIT_BYTES:
                self._truths = {}
                self._truth_bytes = 0
            if f.is_pairwise(body):
                truth = cells.gather(self.table(f.compact(body)), f.free_slots(body))
            else:
                truth = cells.packed(holds(body, self.problem.states, cells.step, cells.objects))
            self._truths[action, body] = truth
            self._truth_bytes += truth.nbytes
        return self._truths[action, body]

    def of_bodies(self, action: Action, bodies: Sequence[Formula]) -> Sums:
        truths = np.stack([self.truth(action, body) for body in bodies])
        return self.of_truths(action, f.TRUE, truths, negations=False)

    def of_truths(self, action: Action, parent: Formula, truths: Array, negations: bool) -> Sums:
        """Sums for `parent and c`, for truths (C, cells); with `negations`, then `and not c`."""
        cells = self.cells(action)
        within = self.truth(action, parent) & cells.packed(self._counted[cells.step])
        chosen = cells.packed(self.problem.counts[cells.where] > 0)

        def sums(mass: Array, lift: float) -> Array:
            spread = cells.spread(mass[cells.where].astype(np.float32))
            return kernel.sum_cells(
                truths, 1 + negations, cells.word, within, chosen, spread, self._weight, lift
            )

        return Sums(action, sums)


class MixedScreen(Screen):
    """Runs two-slot programs for the bodies that allow it, and an `OptionScreen` for the rest."""

    def __init__(self, wide: OptionScreen) -> None:
        super().__init__(wide.problem, wide.threads)
        self.wide = wide

    def of_bodies(self, action: Action, bodies: Sequence[Formula]) -> Sums:
        narrow = np.array([f.is_narrow(body) for body in bodies])
        parts = [
            (mask, of_bodies(action, list(compress(bodies, mask))))
            for mask, of_bodies in ((narrow, super().of_bodies), (~narrow, self.wide.of_bodies))
            if mask.any()
        ]

        def sums(mass: Array, lift: float) -> Array:
            found = np.zeros((len(bodies), 4))
            for mask, part in parts:
                found[mask] = part(mass, lift)
            return found

        return Sums(action, sums)
