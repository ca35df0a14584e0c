"""A bounded cache of distinct subformulas with their truth values."""

from collections.abc import Iterable
from random import Random

import numpy as np

from lfir.logic import formula as f
from lfir.logic.formula import Formula
from lfir.logic.packed import Array, pack
from lfir.logic.states import States, evaluate
from lfir.logic.vocabulary import Vocabulary
from lfir.search.cost import Cost

_MOST = 1500
_MOST_BYTES = 64 << 20
_LARGEST = 11


class Concepts:
    """Every literal, and formulas about one object or none that are grown from them at random.

    Of formulas with the same or opposite truth values, only the cheapest is kept.
    """

    def __init__(self, vocabulary: Vocabulary, states: States, cost: Cost) -> None:
        self.vocabulary = vocabulary
        self.states = states
        self.cost = cost
        self.limit = max(50, min(_MOST, _MOST_BYTES // states.present.nbytes))
        self._steps = pack(np.ones((1, states.steps), bool))
        self.restore([])

    @property
    def grown(self) -> list[Formula]:
        return [formula for formula in self.truths if not isinstance(formula, f.Literal)]

    def restore(self, grown: Iterable[Formula]) -> None:
        self.truths: dict[Formula, Array] = {}
        self._by_truth: dict[int, Formula] = {}
        for formula in [*self.vocabulary.in_scope[1], *grown]:
            self._add(formula)
        self._index()

    def _add(self, formula: Formula) -> None:
        if formula in self.truths or f.size(formula) > _LARGEST:
            return
        truth = evaluate(formula, self.states, self.truths)
        real = self.states.present if f.free(formula) else self._steps
        holds = truth[:, 0] & real
        fails = ~truth[:, 0] & real
        if not (holds.any() and fails.any()):
            return
        key = hash(min(holds.tobytes(), fails.tobytes()))
        if (twin := self._by_truth.get(key)) is not None:
            if self.cost.formula(twin) <= self.cost.formula(formula):
                return
            del self.truths[twin]
        self._by_truth[key] = formula
        self.truths[formula] = truth

    def _index(self) -> None:
        """Index the concepts by free slots, cheapest first, with truths as (C, W, slots)."""
        ordered = sorted(self.truths, key=self.cost.formula)
        self.formulas = {mask: [c for c in ordered if f.free(c) == mask] for mask in (0, 1)}
        self.formulas[3] = list(self.vocabulary.literals[3])
        self.stacks = {}
        self.costs = {}
        for mask, formulas in self.formulas.items():
            if formulas:
                truths = np.stack([evaluate(c, self.states, self.truths) for c in formulas])
                flat = truths.reshape(len(formulas), -1, self.states.words)
                self.stacks[mask] = np.ascontiguousarray(flat.transpose(0, 2, 1))
                self.costs[mask] = np.array([self.cost.formula(c) for c in formulas])

    def signed(self, mask: int, row: int) -> Formula:
        """The concept in a row of a screen, which lists each one and then its negation."""
        concept = f.swap(self.formulas[1][row // 2]) if mask == 2 else self.formulas[mask][row // 2]
        return f.negate(concept) if row % 2 else concept

    def pick(self, scope: int, rng: Random) -> Formula | None:
        """A concept or its negation within a scope, favouring cheap ones."""
        masks = [m for m in (0, 1, 1, 2, 2) if not m & ~scope and self.formulas[min(m, 1)]]
        if not masks:
            return None
        mask = rng.choice(masks)
        concept = self._draw(min(mask, 1), rng)
        return f.swap(concept) if mask == 2 else concept

    def _draw(self, mask: int, rng: Random) -> Formula:
        concepts = self.formulas[mask]
        concept = concepts[int(len(concepts) * rng.random() ** 3)]
        return f.negate(concept) if rng.random() < 0.5 else concept

    def grow(self, seeds: Iterable[Formula], count: int, rng: Random) -> None:
        """Add the parts of good rules, each also one relation away, and `count` random ones."""
        if not self.vocabulary.relational:
            return
        relations = self.vocabulary.literals[3]
        parts = [node for seed in seeds for node in f.walk(seed) if f.free(node) != 3]
        wanted = dict.fromkeys(f.swap(part) if f.free(part) == 2 else part for part in parts)
        for part in wanted:
            self._add(part)
            for guard in rng.sample(relations, min(len(relations), 12)) if f.free(part) else ():
                self._add(f.guarded("exists", 1, guard, f.swap(part)))
                self._add(f.guarded("forall", 1, guard, f.swap(part)))
        for _ in range(count):
            self._add(self._random(rng))
        self._evict(wanted, rng)
        self._index()

    def _random(self, rng: Random) -> Formula:
        relations = self.vocabulary.literals[3]
        roll = rng.random()
        if relations and (roll < 0.25 or not self.formulas[1]):
            others: list[Formula] = [*relations, f.TRUE]
            other = rng.choice(others)
            other = f.negate(other) if rng.random() < 0.5 else other
            return f.guarded("exists", 1, rng.choice(relations), other)
        if not self.formulas[1]:
            return f.TRUE
        if relations and roll < 0.75:
            return f.guarded("exists", 1, rng.choice(relations), f.swap(self._draw(1, rng)))
        both = f.conjoin(self._draw(1, rng), self._draw(1, rng))
        if roll < 0.88:
            return both
        return f.quantify("exists", 0, both if rng.random() < 0.5 else self._draw(1, rng))

    def _evict(self, wanted: Iterable[Formula], rng: Random) -> None:
        keep = set(wanted)
        spare = [concept for concept in self.grown if concept not in keep]
        spare.sort(key=lambda concept: self.cost.formula(concept) * (1 + rng.random()))
        for concept in spare[self.limit :]:
            del self.truths[concept]
        self._by_truth = {key: c for key, c in self._by_truth.items() if c in self.truths}
