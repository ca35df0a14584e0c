"""Actions that say how much: a few ordered levels, or an amount on a wide range."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from lfir.logic.formula import Action
from lfir.logic.packed import Array
from lfir.logic.predicates import Column, Last
from lfir.logic.printing import number_text
from lfir.logic.states import States

CENTRE, NOISE, NONE, SAME, ROUND = ROLES = range(5)
"""What the rules of a head say about an amount; see `Amount`."""
_PREFIXES = ("", "noise_", "no_", "same_", "round_")


def head_of(name: str, role: int) -> Action:
    """Such as `dose` or `no_dose`."""
    return Action(_PREFIXES[role] + name)


def keeping(name: str) -> str:
    return f"keeping the last {name}"


def last_of(name: str, states: States) -> Array:
    """(S,) the episode's previous amount or level; NaN at its first."""
    return states.values(Last(Column(name)))


@dataclass(frozen=True)
class Levels:
    """An order among a decision's actions.

    A rule with the head `name` adds its weight to every action, times that action's value. So it
    moves the choice up or down the levels, as in an adjacent-category logit.

    Attributes:
        name: The head.
        values: One for each action.
        same: Whether the head `same_NAME` bears on the level that was taken last.
        widths: Where the levels are bins, how many different amounts each holds.
    """

    name: str
    values: tuple[float, ...]
    same: bool = False
    widths: tuple[float, ...] = ()

    @property
    def heads(self) -> list[Action]:
        return [head_of(self.name, role) for role in (CENTRE, SAME)[: 1 + self.same]]


@dataclass(frozen=True)
class Amount:
    """A number on a wide range, and the heads whose summed weights say how it comes about.

    `same_NAME` is the log-odds that the last amount is kept. If it is not, `no_NAME` is the
    log-odds of none at all. Otherwise the amount is `NAME`, in its own units, plus logistic noise
    whose standard deviation has the logarithm `noise_NAME`. With the log-odds `round_NAME` that is
    rounded to a multiple of `round`, and else of `grain`. It is then held within the limits.

    Attributes:
        name: The column.
        grain: The step in which amounts are written down.
        edges: Bin k holds the amounts above edge k and up to edge k + 1. The outer bins are open.
        low: The least amount that is given, if there is one.
        high: The greatest.
        round: A coarser step that people favour, or 0.
        none: Whether giving nothing is a choice of its own.
        same: Whether keeping the last amount is.
    """

    name: str
    grain: float
    edges: Sequence[float]
    low: float | None = None
    high: float | None = None
    round: float = 0.0
    none: bool = False
    same: bool = False

    def __post_init__(self) -> None:
        low, high = self.limits
        ordered = len(self.edges) > 2 and (np.diff(self.edges) > 0).all()
        if not (0 < self.grain < np.inf and 0 <= self.round < np.inf and low < high and ordered):
            raise ValueError(f"the steps, limits or bins of {self.name!r} are out of order")

    @property
    def limits(self) -> tuple[float, float]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    @cached_property
    def roles(self) -> list[int]:
        """Those that it has, in the order of each step's options."""
        has = True, True, self.none, self.same, bool(self.round)
        return [role for role in ROLES if has[role]]

    @cached_property
    def heads(self) -> tuple[Action, ...]:
        return tuple(head_of(self.name, role) for role in self.roles)

    def role(self, head: Action) -> int:
        return self.roles[self.heads.index(head)]

    def event(self, role: int) -> str:
        """What a head gives the log-odds of."""
        rounding = f"rounding {self.name} to a multiple of {number_text(self.round)}"
        return {NONE: f"no {self.name} at all", ROUND: rounding}.get(role, keeping(self.name))

    def meaning(self, role: int) -> str:
        """What a head's weights are."""
        words = {CENTRE: "in its own units", NOISE: "the logarithm of a standard deviation"}
        return words.get(role) or f"the log-odds of {self.event(role)}"

    def snapped(self, amounts: Array) -> Array:
        """At the nearest multiple of the grain, without the residue of arithmetic."""
        digits = max(12 - int(np.log10(max(np.abs(self.edges)))), 0)
        return (np.round(amounts / self.grain) * self.grain).round(min(digits, 300)) + 0.0

    @cached_property
    def bins(self) -> dict[str, float]:
        """By its name, the middle of each bin."""
        found = {}
        for below, top in pairwise(self.edges):
            bottom = float(self.snapped(np.array(below + self.grain)))
            name = " to ".join(dict.fromkeys(map(number_text, (bottom, top))))
            found[name] = (bottom + top) / 2
        return found

    def bin_of(self, amounts: Array) -> Array:
        """The number of each amount's bin."""
        return np.searchsorted(np.add(self.edges[1:-1], self.grain / 2), np.nan_to_num(amounts))
