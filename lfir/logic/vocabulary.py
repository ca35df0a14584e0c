"""The predicates that the search may try, and where their thresholds can move."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from lfir.logic.formula import (
    COMPARISONS,
    Formula,
    Junction,
    Literal,
    Predicate,
    Quantified,
    Scale,
    join,
    map_literals,
    quantify,
)

_OPPOSITE = {"<=": ">", ">": "<=", "<": ">=", ">=": "<"}


class Thresholds(NamedTuple):
    """Round numbers at which a numeric quantity can be cut.

    Attributes:
        low: Its least training value.
        high: Its greatest.
        spread: Its typical deviation.
        resolution: The finest useful difference between two cuts.
    """

    low: float
    high: float
    spread: float
    resolution: float

    def grids(self) -> list[float]:
        """Spacings such as 10, 5, 1, 0.5, from about the spread down to the resolution."""
        power = math.ceil(math.log10(max(self.spread, self.resolution)))
        spacings = [float(f"{lead}e{power - down}") for down in range(6) for lead in (5, 1)]
        coarsest = max(2 * self.spread, 2 * self.resolution)
        return [grid for grid in spacings if 0.999 * self.resolution <= grid <= coarsest]

    def near(self, value: float) -> list[float]:
        """Cuts around a value, at every spacing."""
        cuts = (snap(value + k * grid, grid) for grid in self.grids() for k in range(-3, 4))
        return [c for c in dict.fromkeys(cuts) if self.low <= c < self.high and c != value]

    def precision(self, value: float) -> float:
        """How many times finer than the spread a cut is written, as a logarithm."""
        grid = next((g for g in self.grids() if snap(value, g) == value), self.resolution)
        return max(0.0, math.log(self.spread / grid))


def snap(value: float, grid: float) -> float:
    """The nearest multiple of `grid`, without floating-point residue."""
    return float(f"{round(value / grid) * grid:.15g}") + 0.0


def family(predicate: Predicate) -> Predicate:
    """What a predicate tests, apart from its threshold and how far it looks back."""
    if predicate.test in COMPARISONS:
        predicate = predicate._replace(test=">", value=0.0)
    return predicate._replace(span=0.0)


@dataclass(frozen=True)
class Vocabulary:
    """Building blocks for rules, made from the training steps alone.

    Attributes:
        arities: The predicates to propose.
        symmetric: Relations that hold both ways, so that their converse adds nothing.
        thresholds: By column name and whether its change is meant.
        scales: Columns that may scale a rule.
        complete: Columns that are never missing in training.
        spans: How far rules may look back, by unit.
        few_states: Whether the steps are a few states over and over, as in a small puzzle.
    """

    arities: Mapping[Predicate, int]
    symmetric: Collection[str] = ()
    thresholds: Mapping[tuple[str, bool], Thresholds] = field(default_factory=dict)
    scales: tuple[Scale, ...] = ()
    complete: Collection[str] = ()
    spans: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    few_states: bool = False

    @cached_property
    def literals(self) -> dict[int, list[Literal]]:
        """Positive literals by the mask of slots that they use."""
        found: dict[int, list[Literal]] = {0: [], 1: [], 2: [], 3: []}
        for predicate, arity in self.arities.items():
            if arity == 0:
                found[0].append(Literal(predicate))
            elif arity == 1:
                found[1].append(Literal(predicate, (0,)))
                found[2].append(Literal(predicate, (1,)))
            else:
                found[3].append(Literal(predicate, (0, 1)))
                if predicate.name not in self.symmetric:
                    found[3].append(Literal(predicate, (1, 0)))
        return found

    @cached_property
    def in_scope(self) -> dict[int, list[Literal]]:
        """Positive literals that use no slot outside a mask."""
        return {
            scope: [x for mask, some in self.literals.items() if not mask & ~scope for x in some]
            for scope in range(4)
        }

    @property
    def relational(self) -> bool:
        return bool(self.literals[1] or self.literals[3])

    def neighbours(self, predicate: Predicate) -> list[Predicate]:
        """The same test at nearby thresholds and over other stretches of the past."""
        found = []
        ladder = self.thresholds.get((predicate.name, predicate.change))
        if ladder and predicate.test in COMPARISONS:
            test = ">" if ">" in predicate.test else "<="
            cuts = ladder.near(float(predicate.value))
            found += [predicate._replace(test=test, value=cut) for cut in cuts]
        if predicate.when != "now" and self.spans:
            found.append(predicate._replace(when="ever", span=0.0))
            for when, spans in self.spans.items():
                found += [predicate._replace(when=when, span=span) for span in spans]
        return [other for other in found if other != predicate]

    def plain(self, formula: Formula) -> Formula:
        """Write `not x <= 4` as `x > 4` for columns that are never missing, and only for them."""

        def turn(literal: Literal) -> Literal:
            p = literal.predicate
            level_now = p.test in COMPARISONS and p.when == "now" and not p.change
            if literal.negated and level_now and p.name in self.complete:
                return Literal(p._replace(test=_OPPOSITE[p.test]))
            return literal

        return self._outward(map_literals(formula, turn), 1)

    def _outward(self, formula: Formula, newest: int) -> Formula:
        """Symmetric relations with the variable that was bound last in second place."""
        if isinstance(formula, Quantified):
            return quantify(formula.op, formula.var, self._outward(formula.body, formula.var))
        if isinstance(formula, Junction):
            return join(formula.op, [self._outward(part, newest) for part in formula.parts])
        if formula.predicate.name in self.symmetric and len(set(formula.args)) == 2:
            return formula._replace(args=(1 - newest, newest))
        return formula

    def without(self, names: Collection[str]) -> Vocabulary:
        arities = {p: arity for p, arity in self.arities.items() if p.name not in names}
        scales = tuple(scale for scale in self.scales if scale.column not in names)
        return replace(self, arities=arities, scales=scales)

    def present_tense(self) -> Vocabulary:
        """Only what a single row can say."""
        arities = {p: n for p, n in self.arities.items() if p.when == "now" and not p.change}
        return replace(self, arities=arities, spans={})
