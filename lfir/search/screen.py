"""Lays a problem's options out for the compiled kernel, to score many rules without a refit."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from lfir.choice.problem import Problem, Sums
from lfir.logic import kernel
from lfir.logic.formula import Action, Formula, Rule, scope_of
from lfir.logic.packed import Array, pack, unpack
from lfir.logic.programs import Programs

_WORDS_PER_THREAD = 50_000  # With fewer, starting threads takes longer than the sums.


class _Layout(NamedTuple):
    """An action's options as cells of a flat (W, slots, 64) array; `cell` is indexed by option."""

    slots: int
    cell: Array


class Screen:
    def __init__(self, problem: Problem, threads: int = 1) -> None:
        self.problem = problem
        self.threads = threads
        weights = problem.step_weights
        self._counted = np.ones(problem.options.steps, bool) if weights is None else weights > 0
        self._weight = np.zeros(0, np.float32)
        if weights is not None and (weights != self._counted).any():
            self._weight = np.zeros(64 * problem.states.words, np.float32)
            self._weight[: len(weights)] = weights
        self._layouts: dict[int, _Layout] = {}
        self._grounded: dict[Action, tuple[_Layout, Array, Array, Array]] = {}

    def _layout(self, slots: int, slot: Array) -> _Layout:
        step = self.problem.options.step.astype(np.int64)
        return _Layout(slots, ((step >> 6) * slots + slot) * 64 + (step & 63))

    def _by_mask(self, mask: int) -> _Layout:
        """Options that agree on the slots in `mask` share a cell."""
        if mask not in self._layouts:
            n = self.problem.states.objects
            first, second = self.problem.options.args[:, :2].T.astype(np.int64)
            slot = (0 * first, first, second, first * n + second)[mask]
            self._layouts[mask] = self._layout(n ** mask.bit_count(), slot)
        return self._layouts[mask]

    def _bits(self, layout: _Layout, where: Array) -> Array:
        cells = np.zeros(self.problem.states.words * layout.slots * 64, bool)
        cells[layout.cell[where]] = True
        return pack(cells).reshape(-1, layout.slots)

    def _spread(self, layout: _Layout, where: Array, mass: Array) -> Array:
        cells = self.problem.states.words * layout.slots * 64
        mass = mass[where] * self._counted[self.problem.options.step[where]]
        return np.bincount(layout.cell[where], mass, cells).astype(np.float32)

    def _ground(self, action: Action) -> tuple[_Layout, Array, Array, Array]:
        """A layout over the groundings that are ever legal, their objects, and two bit masks."""
        if action not in self._grounded:
            options = self.problem.options
            n = self.problem.states.objects
            where, _, first, second = options.groundings[action]
            pairs, number = np.unique(first * n + second, return_inverse=True)
            slot = np.zeros(len(options), np.int64)
            slot[where] = number
            layout = self._layout(len(pairs), slot) if action.arity else self._by_mask(0)
            chosen = self._bits(layout, where[self.problem.counts[where] > 0])
            places = np.column_stack(np.divmod(pairs, n))
            self._grounded[action] = layout, places, self._bits(layout, where), chosen
        return self._grounded[action]

    def of_bodies(self, action: Action, bodies: Sequence[Formula]) -> Sums:
        """Sums for a batch of rules about one action."""
        layout, places, legal, chosen = self._ground(action)
        where = self.problem.options.groundings[action].where
        programs = Programs(bodies, self.problem.states)

        def sums(mass: Array, lift: float) -> Array:
            spread = self._spread(layout, where, mass)
            return programs.sums(places, legal, chosen, spread, self._weight, lift, self.threads)

        return Sums(action, sums)

    def of_extensions(self, parent: Rule, mask: int, truths: Array) -> Sums:
        """Sums for `parent and c`, then `parent and not c`, for each stored truth `c`."""
        assert not mask & ~scope_of(parent.action), "the action lacks a slot of these concepts"
        layout = self._by_mask(mask)
        where = self.problem.fires(parent).where
        chosen = self._bits(layout, where[self.problem.counts[where] > 0])

        def sums(mass: Array, lift: float) -> Array:
            spread = self._spread(layout, where, mass)
            if mask == 0:
                return _sum_without_objects(
                    truths[:, :, 0], spread, chosen[:, 0], self._weight, lift
                )
            if self.threads == 1 or truths.size < _WORDS_PER_THREAD:
                return kernel.sum_truths(truths, spread, chosen, self._weight, lift)
            shares = np.array_split(truths, self.threads)
            with ThreadPoolExecutor(len(shares)) as pool:
                parts = pool.map(
                    lambda some: kernel.sum_truths(some, spread, chosen, self._weight, lift), shares
                )
                return np.concatenate(list(parts))

        return Sums(parent.action, sums)


def _sum_without_objects(
    truths: Array, mass: Array, chosen: Array, weight: Array, lift: float
) -> Array:
    """With one cell per step, every sum is linear in the truth values."""
    logarithm = np.log1p(lift * mass.astype(float)).astype(np.float32)
    values = np.stack([unpack(chosen, len(mass)), mass, mass * mass, logarithm])
    values = values * weight if len(weight) else values
    summed = kernel.sum_steps(np.ascontiguousarray(truths), values[: 4 if lift else 3])
    holds = np.pad(summed, ((0, 0), (0, 4 - summed.shape[1])))
    total = values.sum(axis=1, dtype=float)
    return np.stack([holds, total - holds], axis=1).reshape(-1, 4)
