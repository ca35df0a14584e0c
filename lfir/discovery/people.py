"""From the rules that fit everyone alike to kinds of people, and the rules that those need."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.discovery.judge import Judge, whole_groups
from lfir.discovery.revision import Revision
from lfir.discovery.rounds import Discovery
from lfir.logic import predicates as p
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.people import selection
from lfir.people.choices import Choices
from lfir.people.dispersion import overdispersion
from lfir.people.episodes import Encoding
from lfir.people.mixture import Mixture, fit
from lfir.search.search import Weighted

MOST_AUTO_RULES = 50
"""With more rules, kinds take several times as long as the search, and are hard to read."""
_SUSPICIOUS = 3.0  # The z-score of overdispersion at which `auto` tries kinds.
_REFIT_STEPS = 20_000


class Found(NamedTuple):
    """Rules with their kinds."""

    rules: list[Rule]
    mixture: Mixture


def wanted(discovery: Discovery) -> bool:
    """Whether to look for kinds of people."""
    request = discovery.request
    task = discovery.task
    if request.people != "auto":
        return request.people != "same"
    follows_people = bool(task.schema.signature.history) and task.simulation is None
    return follows_people and request.discover and not request.reward


class KindSearch:
    """Looks for kinds among the training and validation groups, once the searches have ended.

    Args:
        discovery: The finished searches.
        same: The policy rules of all decisions, with weights that everyone shares.

    Attributes:
        untried: Whether `auto` saw signs that people differ, but too many rules to look further.
    """

    def __init__(self, discovery: Discovery, same: Weighted) -> None:
        self.discovery = discovery
        self.request = discovery.request
        self.same = same
        self.judge = Judge(discovery)
        self.untried = False

    def run(self) -> Found | None:
        """None if held-out groups do not favour kinds."""
        judge = self.judge
        request = self.request
        sizes = np.bincount(judge.data.group, judge.data.weight > 0)
        if not selection.enough_groups((sizes > 0).sum()) or sizes.max() < 2:
            return None
        plain = [rule for rule in self.same if judge.fixed(rule) or not self._stands_in(rule)]
        rules = judge.supported([], plain)
        sample = judge.sample(rules)
        fitted = fit(sample, Mixture.single(np.array([self.same[rule] for rule in rules])))
        policy = fitted.assignment.policies[0]
        differing = overdispersion(sample.choices, policy).max(initial=0) > _SUSPICIOUS
        if request.people == "auto" and len(self.same) > MOST_AUTO_RULES:
            self.untried = bool(differing)
            return None
        revision = Revision(self.discovery, judge)
        hidden = []
        if request.discover and not differing:
            unmerged = Choices.of(rules, judge.data).log_policies(fitted.mixture.weights)[0]
            hidden = revision.hidden(rules, np.exp(unmerged))
        rules += hidden
        if not rules or (request.people == "auto" and not differing and not hidden):
            return None
        weights = np.append(fitted.mixture.mean, np.zeros(len(hidden)))
        fitted = selection.provisional(judge.sample(rules), Mixture.single(weights))
        if request.discover:
            rules, fitted = revision.run(rules, fitted)
        count, likelihoods = selection.count_kinds(
            judge.sample(rules), fitted.mixture.mean, request.seed
        )
        if count == 1 or (request.people == "auto" and not self._beats(rules, likelihoods)):
            return None
        return self._final(rules, fitted.mixture, count)

    def _stands_in(self, rule: Rule) -> bool:
        """Whether it sums up earlier choices, which hides how people differ. It may come back."""
        outcomes = set(self.discovery.task.vocabulary.outcomes)
        terms = [t.quantity if isinstance(t, p.Compare) else t for t in rule.terms]
        sums = [t for t in terms if isinstance(t, p.Count | p.Share | p.Fading)]
        return any(outcomes.intersection(term.names) for term in sums)

    def _beats(self, rules: Sequence[Rule], likelihoods: Array) -> bool:
        """Whether kinds with these held-out likelihoods (G,) do better than `same`.

        Both sets of rules were chosen on these very groups, so each pays for its rules.
        """
        alike = self.judge.sample(list(self.same))
        weights = np.array([*self.same.values()])
        _, baseline = next(selection.held_out(alike, weights, self.request.seed))
        saved = sum(map(self.judge.cost, self.same)) - sum(map(self.judge.cost, rules))
        return bool(likelihoods.sum() + saved > baseline.sum())

    def _final(self, rules: list[Rule], mixture: Mixture, count: int) -> Found | None:
        sample = self.judge.sample(rules)
        start = mixture if len(mixture.shares) <= count else Mixture.single(mixture.mean)
        fitted = selection.grow(sample, start, count)
        if self.request.discover and count != len(mixture.shares):
            rules, fitted = self.judge.prune(rules, sample, fitted)
        sample = self.judge.sample(rules, self.discovery.task.seen)
        fitted = selection.share(sample, fit(sample, fitted.mixture))
        mixture = fit(sample, fitted.mixture, 1e-2).mixture
        return Found(rules, mixture) if mixture.spread.any() else None

    def sizes(self, rules: Sequence[Rule], mixture: Mixture) -> dict[Rule, float]:
        """The root mean square of each rule's surprise, under the mean weights."""
        scales = Encoding.of(Choices.of(rules, self.judge.data), mixture.mean).scales
        return dict(zip(rules, scales[1].tolist(), strict=True))

    def losses_without(
        self, rules: Sequence[Rule], mixture: Mixture, test: Demonstrations
    ) -> dict[Rule, float]:
        """How much the log loss of some steps rises when a rule goes and the rest are refitted."""
        few = whole_groups(self.judge.data, _REFIT_STEPS)
        tested = whole_groups(test, _REFIT_STEPS)
        losses = selection.losses_without(
            self.judge.sample(rules, few), mixture, Choices.of(rules, tested)
        )
        per_step = (losses / tested.weight.sum()).tolist()
        return {r: loss for r, loss in zip(rules, per_step, strict=True) if not r.is_intercept}
