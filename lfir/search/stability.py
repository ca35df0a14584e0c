"""How often each rule comes back when the search is repeated on resampled episodes."""

from collections.abc import Callable, Collection, Sequence
from random import Random

import numpy as np

from lfir.choice.problem import Problem
from lfir.data.demonstrations import Demonstrations
from lfir.generator.weights import shipped
from lfir.logic.formula import Rule
from lfir.logic.parameters import form
from lfir.search.finish import finish
from lfir.search.plainness import plainest
from lfir.search.sampling import TreeSampler
from lfir.search.search import MOST_ROUNDS, Search

SAME = 0.9


def overlap(problem: Problem, first: Rule, second: Rule) -> float:
    """The Jaccard index of the options on which two rules hold; for scaled ones, a correlation."""
    quantities = [rule.scale and rule.scale[:2] for rule in map(form, (first, second))]
    if first.action != second.action or quantities[0] != quantities[1]:
        return 0.0
    if first.scale != second.scale:
        where = problem.options.groundings[first.action].where
        values = [problem.fires(x).dense(len(problem.options))[where] for x in (first, second)]
        return abs(np.corrcoef(values)[0, 1]) if all(map(np.ptp, values)) else 0.0
    mine = problem.fires(first).where
    theirs = problem.fires(second).where
    both = len(np.intersect1d(mine, theirs, assume_unique=True))
    return both / max(len(mine) + len(theirs) - both, 1)


def resample(data: Demonstrations, rng: np.random.Generator) -> Demonstrations:
    """Half of the groups, without replacement: repeats would count as independent evidence."""
    groups = np.unique(data.group)
    kept = rng.permutation(groups)[: (len(groups) + 1) // 2]
    return data.take(np.flatnonzero(np.isin(data.group, kept)))


def _searched(search: Search, rng: np.random.Generator) -> Collection[Rule]:
    sampler = TreeSampler.of(search)
    chance = Random(int(rng.integers(1 << 62)))
    search.run(
        MOST_ROUNDS, chance, lambda: sampler.propose(shipped(), search.fit, search.proposals, rng)
    )
    return plainest(search, finish(search, search))


def recurrence(
    rules: Sequence[Rule],
    reference: Problem,
    data: Demonstrations,
    fresh: Callable[[Demonstrations], Search],
    refits: int,
    seed: int,
) -> list[float]:
    """For each rule, the share of refits that find it or one with nearly its truth values."""
    rng = np.random.default_rng(seed)
    found = np.zeros(len(rules))
    for _ in range(refits):
        others = _searched(fresh(resample(data, rng)), rng)
        found += [any(overlap(reference, rule, o) >= SAME for o in others) for rule in rules]
    return (found / refits).tolist()
