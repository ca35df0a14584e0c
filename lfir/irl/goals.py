"""Finds the formula that tells the states in which episodes end from those in which they go on."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
from scipy.special import xlogy

from lfir.logic import formula as f
from lfir.logic.formula import Formula
from lfir.logic.packed import Array, unpack
from lfir.logic.states import States, evaluate
from lfir.logic.vocabulary import Vocabulary

_MOST_CONCEPTS = 3000
_MOST_PARTS = 6
_PER_NODE = 2.0  # Nats.
_STOPS = 0.9  # Of the visits to a goal, at least this share ends the episode,
_EXPLAINS = 0.5  # and at least this share of the endings is at the goal.


def plain_concepts(vocabulary: Vocabulary) -> list[Formula]:
    """What one or two literals can say of an object X, the simplest first."""

    def signed(literals: list[f.Literal]) -> list[Formula]:
        return [form for literal in literals for form in (literal, f.negate(literal))]

    def concepts() -> Iterator[Formula]:
        own, others, relations = (vocabulary.literals[mask] for mask in (1, 2, 3))
        yield from own
        direct = [x for x in relations if not getattr(x.predicate, "closure", "")]
        for some in (direct, relations):
            for rest in [f.TRUE, *signed(some), *signed(others)]:
                yield from (f.guarded("exists", 1, relation, rest) for relation in some)
            yield from (f.conjoin(*pair) for pair in combinations(signed(own), 2))

    distinct = dict.fromkeys(islice(concepts(), 2 * _MOST_CONCEPTS))
    return [concept for concept in distinct if f.free(concept)][:_MOST_CONCEPTS]


def find_goal(
    states: States, vocabulary: Vocabulary, ended: Array, went_on: Array
) -> Formula | None:
    """A conjunction, grown while that pays. None if no short one accounts for the endings.

    Args:
        states: Where to look.
        vocabulary: The tests to use.
        ended: (S,) how many episodes ended in each state.
        went_on: (S,) how many did not.
    """
    if not ended.any():
        return None
    tests: list[Formula] = [*vocabulary.literals[0]]
    for concept in plain_concepts(vocabulary):
        tests += [f.quantify("exists", 0, form) for form in (concept, f.negate(concept))]
    candidates = {}
    for test in tests:
        holds = unpack(evaluate(test, states)[0, 0], states.steps)
        if ended @ holds < ended.sum() / 2:
            test, holds = f.negate(test), ~holds
        if went_on @ ~holds:
            candidates[test] = holds

    def likelihood(holds: Array) -> float:
        table = np.array([[ended @ side, went_on @ side] for side in (holds, ~holds)])
        return float(xlogy(table, table / np.maximum(table.sum(1, keepdims=True), 1e-9)).sum())

    goal: Formula = f.TRUE
    reached = np.ones(states.steps, bool)
    for _ in range(_MOST_PARTS):
        scores = {x: likelihood(reached & y) - _PER_NODE * f.size(x) for x, y in candidates.items()}
        best = max(scores, key=scores.__getitem__, default=None)
        if best is None or scores[best] <= likelihood(reached):
            break
        goal = f.conjoin(goal, best)
        reached &= candidates[best]
    stopped = ended @ reached
    fits = stopped >= max(_STOPS * (stopped + went_on @ reached), _EXPLAINS * ended.sum())
    return vocabulary.plain(goal) if fits and goal != f.TRUE else None
