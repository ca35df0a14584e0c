"""What a rule costs and must show where people differ, on the groups that a fit may see."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import compress

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.discovery.rounds import Discovery
from lfir.logic.formula import Rule
from lfir.people import selection
from lfir.people.choices import Choices
from lfir.people.dispersion import varies_within
from lfir.people.mixture import Fitted, Sample
from lfir.search.search import Search


class Judge:
    """Weighs rules for kinds of people, with the prices, ridges and signs of the searches.

    Attributes:
        data: The training and validation groups, or as many of them as a search may have.
        searches: Per decision, the latest search.
        varies: Whether a rule says more than who is deciding.
    """

    def __init__(self, discovery: Discovery) -> None:
        self.data = whole_groups(discovery.task.seen, discovery.limit)
        self.searches = [guided.search for guided in discovery.policy]
        self.varies = cache(partial(varies_within, data=self.data))
        self._further = discovery.request.settings.penalty * np.log(len(np.unique(self.data.group)))

    def search(self, rule: Rule) -> Search:
        """That of the rule's decision."""
        return next(s for s in self.searches if rule.action in s.problem.options.groundings)

    def fixed(self, rule: Rule) -> bool:
        """Whether the rule always stays."""
        return rule.is_intercept or rule in self.search(rule).selector.pinned

    def cost(self, rule: Rule) -> float:
        """The search's price, and more: a rule also sways which kind each group seems to be of.

        The addition is Schwarz's price for two parameters, with the groups as the observations.
        """
        return self.search(rule).cost(rule) + self._further

    def sample(self, rules: Sequence[Rule], data: Demonstrations | None = None) -> Sample:
        """Some steps, by default the judge's own, under some rules."""
        owners = [(self.search(rule).problem, rule) for rule in rules]
        signs = np.array([problem.signs.get(rule, 0) for problem, rule in owners])
        return Sample(
            Choices.of(rules, data or self.data),
            np.array([problem.units([rule])[0] for problem, rule in owners]),
            np.array([problem.ridge([rule])[0] for problem, rule in owners]),
            signs,
            (signs == 0) & np.array([self.varies(rule) for rule in rules], bool),
        )

    def supported(self, settled: list[Rule], offered: list[Rule]) -> list[Rule]:
        """The offered rules, without those about who is deciding that groups do not support."""
        doubted = [not self.fixed(rule) and not self.varies(rule) for rule in offered]
        sample = self.sample([*settled, *offered])
        kept = selection.between_groups(sample, np.array([False] * len(settled) + doubted, bool))
        return list(compress(offered, kept[len(settled) :]))

    def prune(self, rules: list[Rule], sample: Sample, fitted: Fitted) -> tuple[list[Rule], Fitted]:
        """The rules that are worth their cost."""
        costs = [-np.inf if self.fixed(r) else self.cost(r) for r in rules]
        owner = np.array([self.searches.index(self.search(rule)) for rule in rules], int)
        most = np.array([search.selector.limit for search in self.searches])
        kept, fitted = selection.prune(sample, fitted, np.array(costs), owner, most)
        return [rules[index] for index in kept], fitted


def whole_groups(data: Demonstrations, limit: int) -> Demonstrations:
    """At most `limit` steps, of groups drawn at random; but never just a few long groups."""
    if len(data) <= limit:
        return data
    order = np.lexsort((data.clock, data.group))
    groups, first, number = np.unique(data.group[order], return_index=True, return_inverse=True)
    early = np.arange(len(data)) - first[number] < max(limit // min(len(groups), 100), 2)
    rank = np.random.default_rng(0).permutation(len(groups))[number[early]]
    return data.take(np.sort(order[early][np.argsort(rank, kind="stable")[:limit]]))
