"""Scores generators as proposers: how much of a task's gain their first trees reach, unedited."""

from collections.abc import Iterable, Mapping, Sequence
from random import Random

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from lfir.data.demonstrations import Demonstrations
from lfir.generator.generator import Generator
from lfir.irl.objectives import Likelihood
from lfir.logic.formula import Rule
from lfir.logic.vocabulary import Vocabulary
from lfir.search.proposals import top
from lfir.search.sampling import TreeSampler
from lfir.search.search import Search
from lfir.search.settings import SearchSettings

COUNTS = (10, 100, 1000)
Shares = Mapping[str, Mapping[int, float]]
"""By generator and by a number of trees, the share of a task's gain."""
_AT_ONCE = 100  # About as many as a round samples.
_ROUNDS = 4
_SHORTLIST = 60


def shares(
    data: Demonstrations,
    vocabulary: Vocabulary,
    planted: Iterable[Rule],
    generators: Mapping[str, Generator | None],
    counts: Sequence[int] = COUNTS,
) -> Shares:
    """How much of the attainable gain each generator's first trees reach.

    A gain is the score of the rules selected from the trees, less that of the intercepts. The
    attainable one is the best known: that of the planted rules, or else of some rounds of edits
    and random trees, unless a generator beats it. No generator stands for the uniform control.
    """
    problem = Likelihood().problem(data, 0, None)
    search = Search(problem, vocabulary, SearchSettings(edits=0))
    search.begin(Random(0))
    selector, start = search.selector, search.fit

    def gain(rules: Sequence[Rule]) -> float:
        return selector.score(selector.add(start, rules)) - selector.score(start)

    if rules := [*planted]:
        attainable = gain(rules)
    else:
        edits = Search(Likelihood().problem(data, 0, None), vocabulary, SearchSettings())
        control, rng = TreeSampler.of(edits), np.random.default_rng(0)
        edits.run(_ROUNDS, Random(0), lambda: control.propose(None, edits.fit, _AT_ONCE, rng))
        attainable = edits.best_score - selector.score(start)
    sampler = TreeSampler.of(search)
    found: dict[str, dict[int, float]] = {name: {} for name in generators}
    for name, generator in generators.items():
        rng, drawn, moves = np.random.default_rng(0), 0, []
        for count in sorted(counts):
            while drawn < count:
                trees = sampler.propose(generator, start, size := min(count - drawn, _AT_ONCE), rng)
                moves += search.propose(trees, Random(0))
                drawn += size
            found[name][count] = gain([move.rule for move in top(moves, _SHORTLIST)])
    best = max(attainable, *(x for own in found.values() for x in own.values()))
    return {name: {n: x / best for n, x in own.items()} for name, own in found.items() if best > 0}


def summary(tasks: Sequence[tuple[str, Shares]], base: str) -> pd.DataFrame:
    """From each task's family and `shares`, a row for each family, generator and count.

    `share` is the mean over tasks, and `lead` the mean difference from the generator `base`. Each
    has the half-width of its 95% interval in `_within`. The first family is `all`.
    """
    rows = [
        (group, name, count, value, value - own[base][count])
        for family, own in tasks
        for group in ("all", family)
        for name, values in own.items()
        for count, value in values.items()
    ]
    keys = ["family", "generator", "trees"]
    groups = pd.DataFrame(rows, columns=[*keys, "share", "lead"]).groupby(keys, sort=False)
    within = groups.sem().mul(stdtrit(groups.size() - 1, 0.975), axis=0).add_suffix("_within")
    return groups.mean().join(within).assign(tasks=groups.size()).reset_index()
