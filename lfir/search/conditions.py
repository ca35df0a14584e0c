"""The conditions from which rules with joins are built, offered only where their objects fit.

A variable's type is read off the data: its range is the set of objects that can stand there.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from lfir.logic import formula as f
from lfir.logic.formula import Action, Formula, Literal
from lfir.logic.packed import Array
from lfir.logic.predicates import Projection
from lfir.logic.tokens import join_of
from lfir.search.cost import Cost
from lfir.search.options import OptionScreen

_MOST_CONCEPTS = 800
_MOST_JOINS = 250
_MOST_CHAINS = 200


class Placed(NamedTuple):
    """Conditions that each split an action's options in a new way, with truths (C, cells)."""

    conditions: list[Formula]
    truths: Array
    costs: Array


class Conditions:
    """Distinct formulas about one object (concepts) and about two (relations), cheapest first.

    They are the literals, all that lies one relation away from a literal, and the joins of two
    or three relations. Edits reach the deeper ones.
    """

    def __init__(self, screen: OptionScreen, cost: Cost) -> None:
        self.screen = screen
        self.cost = cost
        self.vocabulary = cost.vocabulary
        self.present = screen.problem.states.present
        self._placed: dict[Action, Placed] = {}
        self._joins: dict[Action, Placed] = {}
        self._fitting: dict[tuple[bytes, ...], list[Formula]] = {}
        self._ranges: dict[Formula, Array] = {}
        self._types: dict[tuple[Formula, int], int] = {}

    def range(self, formula: Formula, slot: int = 0) -> Array:
        """(N, W) the objects in one of its slots for which a pairwise formula can hold."""
        key = f.compact(formula)
        key = key if f.free_slots(formula)[0] == slot else f.swap(key)
        if key not in self._ranges:
            self._ranges[key] = np.bitwise_or.reduce(self.screen.table(key), axis=1) & self.present
        return self._ranges[key]

    def _distinct(self, formulas: Sequence[Formula], most: int) -> list[Formula]:
        """The cheapest of each set of formulas with the same truth values, if those ever hold."""
        found: dict[int, Formula] = {}
        for formula in sorted(dict.fromkeys(formulas), key=self.cost.formula):
            truth = self.screen.table(formula) & self.present[:, None]
            if truth.any():
                found.setdefault(hash(truth.tobytes()), formula)
            if len(found) == most:
                break
        return list(found.values())

    @cached_property
    def links(self) -> list[Formula]:
        """The relations that are literals."""
        return self._distinct(self.vocabulary.literals[3], _MOST_JOINS)

    @cached_property
    def simple(self) -> list[Formula]:
        """The concepts of one literal."""
        linked = [f.quantify("exists", 1, link) for link in self.links]
        return self._distinct([*self.vocabulary.literals[1], *linked], _MOST_CONCEPTS)

    @cached_property
    def concepts(self) -> list[Formula]:
        found = list(self.simple)
        for link in self.links:
            tests = [f.swap(x) for x in self.splitting(self.simple, self.range(link, 1))]
            tests += self.leading(self.links, self.range(link, 0), self.range(link, 1))
            for test in tests:
                found += [f.guarded("exists", 1, link, x) for x in (test, f.negate(test))]
        return self._distinct([x for x in found if f.free(x)], _MOST_CONCEPTS)

    @cached_property
    def _onward(self) -> dict[Formula, list[Formula]]:
        """For each link, those that can start where it ends."""
        return {x: self.leading(self.links, self.range(x, 1), self.present) for x in self.links}

    @cached_property
    def joins(self) -> list[Formula]:
        """The joins of two links that differ from every link."""
        pairs = [join_of(first, second) for first in self.links for second in self._onward[first]]
        found = self._distinct([*self.links, *pairs], len(self.links) + _MOST_JOINS)
        return [relation for relation in found if not isinstance(relation, Literal)]

    @cached_property
    def relations(self) -> list[Formula]:
        """Links, joins, and those paths of three links that pass through at least three types."""
        chains = [
            join_of(first, join_of(second, third))
            for first in self.links
            for second in self._onward[first]
            for third in self._onward[second]
            if self._returns(first, second, third) < 2
        ]
        shorter = [*self.links, *self.joins]
        return self._distinct([*shorter, *chains], len(shorter) + _MOST_CHAINS)

    def _returns(self, *path: Formula) -> int:
        """How often a path of links comes to a type of object that it has visited."""
        types = [self._type(path[0], 0), *(self._type(link, 1) for link in path)]
        return sum(any(own & other for other in types[:i]) for i, own in enumerate(types))

    def _type(self, link: Formula, slot: int) -> int:
        """A range as one integer, which is quick to intersect."""
        if (link, slot) not in self._types:
            self._types[link, slot] = int.from_bytes(self.range(link, slot).tobytes())
        return self._types[link, slot]

    def splitting(self, concepts: list[Formula], objects: Array) -> list[Formula]:
        """Of `simple` or `concepts`, those that tell some objects (N, W) apart, each in its way."""
        key = (b"%d" % len(concepts), objects.tobytes())
        if key not in self._fitting:
            found: dict[bytes, Formula] = {}
            for concept in concepts:
                inside = self.range(concept) & objects
                if inside.any() and (outside := objects & ~inside).any():
                    found.setdefault(min(inside.tobytes(), outside.tobytes()), concept)
            self._fitting[key] = list(found.values())
        return self._fitting[key]

    def leading(self, relations: list[Formula], first: Array, second: Array) -> list[Formula]:
        """Of `links` or `relations`, those that can lead from some objects (N, W) to others."""
        key = (b"%d" % len(relations), first.tobytes(), second.tobytes())
        if key not in self._fitting:
            self._fitting[key] = [
                x
                for x in relations
                if (self.range(x, 0) & first).any() and (self.range(x, 1) & second).any()
            ]
        return self._fitting[key]

    def on(self, action: Action) -> Placed:
        """All the conditions on an action's arguments."""
        if action not in self._placed:
            self._placed[action] = self._place(action, self._placements(action))
        return self._placed[action]

    def joins_on(self, action: Action) -> Placed:
        """The joins alone, for an action on two objects."""
        if action not in self._joins:
            self._joins[action] = self._place(action, self.joins)
        return self._joins[action]

    def _place(self, action: Action, offered: Iterable[Formula]) -> Placed:
        legal = self.screen.cells(action).legal
        found: dict[bytes, tuple[Formula, Array]] = {}
        for condition in sorted(offered, key=self.cost.formula):
            truth = self.screen.truth(action, condition) & legal
            if truth.any() and (rest := legal & ~truth).any():
                found.setdefault(min(truth.tobytes(), rest.tobytes()), (condition, truth))
        conditions = [condition for condition, _ in found.values()]
        truths = np.array([truth for _, truth in found.values()], np.uint64)
        costs = np.array([self.cost.formula(condition) for condition in conditions])
        return Placed(conditions, truths.reshape(len(found), len(legal)), costs)

    def _placements(self, action: Action) -> Iterator[Formula]:
        ranges = self.screen.cells(action).ranges
        yield from self.vocabulary.literals[0]
        for concept in self.simple:
            yield f.quantify("exists", 0, concept)
            for other in self.splitting(self.simple, self.range(concept)):
                for sign in (other, f.negate(other)):
                    yield f.quantify("exists", 0, f.conjoin(concept, sign))
        for slot, objects in enumerate(ranges):
            yield from (f.rename(x, (slot,)) for x in self.splitting(self.concepts, objects))
        for slots in permutations(range(action.arity), 2):
            fitting = self.leading(self.relations, ranges[slots[0]], ranges[slots[1]])
            yield from (f.rename(relation, slots) for relation in fitting)
        for fact in self.vocabulary.wide:
            fitting_slots = [
                [slot for slot, objects in enumerate(ranges) if (objects & self.range(end)).any()]
                for end in _ends(fact)
            ]
            for args in product(*fitting_slots):
                if len(set(args)) == len(args):
                    yield Literal(fact, args)


def _ends(fact: Projection) -> list[Formula]:
    """For each argument that a wide fact keeps, the concept of standing in that place."""
    places = range(len(fact.kept))
    alone = [tuple(place == own for place in places) for own in places if fact.kept[own]]
    return [Literal(Projection(fact.name, kept), (0,)) for kept in alone]
