"""From the rules that fit everyone alike to kinds of people, and the rules that those need."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from random import Random
from typing import NamedTuple

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.discovery.rounds import Discovery
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.vocabulary import family
from lfir.people import selection
from lfir.people.choices import Choices, by_decision
from lfir.people.dispersion import overdispersion, varies_within
from lfir.people.episodes import Encoding
from lfir.people.kinds import follow_kinds
from lfir.people.mixture import FIRST_SPREAD, Fitted, Mixture, Sample, fit
from lfir.search.finish import plainest
from lfir.search.proposals import some
from lfir.search.sampling import TreeSampler
from lfir.search.search import Search, Weighted

_SUSPICIOUS = 3.0  # The z-score of overdispersion at which `auto` tries kinds.
_STRIKING = 5.0  # That at which a rule is tried although its mean weight may be 0.
_SCREENED = 120
_PASSES = 2
_ROUNDS = 5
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
    """

    def __init__(self, discovery: Discovery, same: Weighted) -> None:
        self.discovery = discovery
        self.request = discovery.request
        self.same = same
        self.data = _whole_groups(discovery.task.seen, discovery.limit)
        self.searches = [guided.search for guided in discovery.policy]
        self.groups = len(np.unique(self.data.group))
        self.rng = Random(self.request.seed)
        self._varies = cache(partial(varies_within, data=self.data))

    def run(self) -> Found | None:
        """None if held-out groups do not favour kinds."""
        seed = self.request.seed
        sizes = np.bincount(self.data.group, self.data.weight > 0)
        if not selection.enough_groups((sizes > 0).sum()) or sizes.max() < 2:
            return None
        rules = [rule for rule in self.same if self._fixed(rule) or not self._stands_in(rule)]
        rules = self._supported([], rules)
        sample = self.sample(rules, self.data)
        fitted = fit(sample, Mixture.single(np.array([self.same[rule] for rule in rules])))
        policy = fitted.assignment.policies[0]
        differing = overdispersion(sample.choices, policy).max(initial=0) > _SUSPICIOUS
        hidden = [] if differing else self._hidden(rules, policy)
        if self.request.people == "auto" and not differing and not hidden:
            return None
        rules += hidden
        sample = self.sample(rules, self.data)
        weights = np.append(fitted.mixture.mean, np.zeros(len(hidden)))
        fitted = selection.provisional(sample, Mixture.single(weights))
        if self.request.discover:
            rules, fitted = self._revise(rules, fitted)
            sample = self.sample(rules, self.data)
        count, likelihoods = selection.count_kinds(sample, fitted.mixture.mean, seed)
        if count == 1 or (self.request.people == "auto" and not self._beats(rules, likelihoods)):
            return None
        return self._final(rules, fitted.mixture, count)

    def _beats(self, rules: Sequence[Rule], likelihoods: Array) -> bool:
        """Whether kinds with these held-out likelihoods (G,) do better than `same`.

        Both sets of rules were chosen on these very groups, so each pays for its rules.
        """
        alike = self.sample(list(self.same), self.data)
        weights = np.array([*self.same.values()])
        _, baseline = next(selection.held_out(alike, weights, self.request.seed))
        saved = sum(map(self._cost, self.same)) - sum(map(self._cost, rules))
        return bool(likelihoods.sum() + saved > baseline.sum())

    def sizes(self, rules: Sequence[Rule], mixture: Mixture) -> dict[Rule, float]:
        """The root mean square of each rule's surprise, under the mean weights."""
        scales = Encoding.of(Choices.of(rules, self.data), mixture.mean).scales
        return dict(zip(rules, scales[1].tolist(), strict=True))

    def losses_without(
        self, rules: Sequence[Rule], mixture: Mixture, test: Demonstrations
    ) -> dict[Rule, float]:
        """How much the log loss of some steps rises when a rule goes and the rest are refitted."""
        few = _whole_groups(self.data, _REFIT_STEPS)
        tested = _whole_groups(test, _REFIT_STEPS)
        losses = selection.losses_without(
            self.sample(rules, few), mixture, Choices.of(rules, tested)
        )
        per_step = (losses / tested.weight.sum()).tolist()
        return {r: loss for r, loss in zip(rules, per_step, strict=True) if not r.is_intercept}

    def _cost(self, rule: Rule) -> float:
        """The search's price, and more: a rule also sways which kind each group seems to be of.

        The addition is Schwarz's price for two parameters, with the groups as the observations.
        """
        further = self.request.settings.penalty * np.log(self.groups)
        return self._search(rule).cost(rule) + further

    def sample(self, rules: Sequence[Rule], data: Demonstrations) -> Sample:
        """Some steps under some rules, with the ridge and the signs that the searches have."""
        owners = [(self._search(rule).problem, rule) for rule in rules]
        signs = np.array([problem.signs.get(rule, 0) for problem, rule in owners])
        return Sample(
            Choices.of(rules, data),
            np.array([problem.units([rule])[0] for problem, rule in owners]),
            np.array([problem.ridge([rule])[0] for problem, rule in owners]),
            signs,
            (signs == 0) & [self._varies(rule) for rule in rules],
        )

    def _search(self, rule: Rule) -> Search:
        return next(s for s in self.searches if rule.action in s.problem.options.groundings)

    def _fixed(self, rule: Rule) -> bool:
        return rule.is_intercept or rule in self._search(rule).selector.pinned

    def _stands_in(self, rule: Rule) -> bool:
        """Whether it sums up earlier choices, which hides how people differ. It may come back."""
        outcomes = set(self.discovery.task.vocabulary.outcomes)
        terms = [t.quantity if isinstance(t, p.Compare) else t for t in rule.terms]
        sums = [t for t in terms if isinstance(t, p.Count | p.Share | p.Fading)]
        return any(outcomes.intersection(term.names) for term in sums)

    def _supported(self, settled: list[Rule], offered: list[Rule]) -> list[Rule]:
        """The offered rules, without those about who is deciding that groups do not support."""
        doubted = [not self._fixed(rule) and not self._varies(rule) for rule in offered]
        sample = self.sample([*settled, *offered], self.data)
        kept = selection.between_groups(sample, np.array([False] * len(settled) + doubted, bool))
        return list(compress(offered, kept[len(settled) :]))

    def _revise(self, rules: list[Rule], fitted: Fitted) -> tuple[list[Rule], Fitted]:
        """Search against the personal policy, and keep what the mixture then needs."""
        for _ in range(_PASSES):
            rules, fitted = self._simplify(rules, fitted)
            mixture = fitted.mixture
            choices = Choices.of(rules, self.data)
            personal = follow_kinds(mixture.shares, mixture.weights, choices, self.data).log_policy
            shared = by_decision(choices.features @ mixture.mean, self.data)
            mean = dict(zip(rules, mixture.mean.tolist(), strict=True))
            offered = self._hidden(rules, np.exp(np.concatenate(personal)))
            for decision in self.discovery.decisions:
                offered += self._search_on(decision, mean, personal[decision] - shared[decision])
            before = rules
            offered = [rule for rule in dict.fromkeys(offered) if rule not in rules]
            rules = [*rules, *self._supported(rules, offered)]
            sample = self.sample(rules, self.data)
            added = len(rules) - len(before)
            spread = FIRST_SPREAD / sample.units * sample.may_differ
            start = Mixture(
                mixture.shares,
                np.pad(mixture.centre, (0, added)),
                np.pad(mixture.deviations, ((0, 0), (0, added))),
                np.append(mixture.spread, spread[len(before) :]),
            )
            rules, fitted = self._prune(rules, sample, fit(sample, start))
            if rules == before:
                break
        return rules, fitted

    def _simplify(self, rules: list[Rule], fitted: Fitted) -> tuple[list[Rule], Fitted]:
        """Drop the conditions that only picked out the people to whom a rule applies.

        A search could not: its offset holds the kinds' deviations on the rule as it stands.
        """
        for index in range(len(rules)):
            rule = rules[index]
            cost = self._search(rule).cost
            parts = f.parts_of("and", rule.body)
            rests = [f.join("and", [x for x in parts if x != part]) for part in parts]
            for body in (
                rests if len(parts) + bool(rule.scale) > 1 and not self._fixed(rule) else ()
            ):
                simpler = rule._replace(body=body)
                if simpler not in rules:
                    others = [*rules[:index], simpler, *rules[index + 1 :]]
                    trial = fit(self.sample(others, self.data), fitted.mixture)
                    if trial.evidence - cost(simpler) > fitted.evidence - cost(rules[index]):
                        rules = others
                        fitted = trial
        return rules, fitted

    def _search_on(self, decision: int, mean: Weighted, offset: Array) -> list[Rule]:
        """The rules that a short search ends with, if each person's own leanings are given."""
        earlier = self.discovery.policy[decision].search
        search = self.discovery.policy_search(self.data, decision, merging=False)
        problem = search.problem
        problem.offset = offset
        search.settings = replace(search.settings, patience=2)
        search.current = {r: w for r, w in mean.items() if r.action in problem.options.groundings}
        search.best = dict(search.current)
        search.archive = [r for r in [*earlier.best, *earlier.archive] if not r.is_intercept]
        nodes = search.settings.max_nodes
        sampler = TreeSampler(problem, search.vocabulary, problem.states.episode, nodes)
        draws = np.random.default_rng(self.rng.randrange(1 << 32))
        for _ in range(min(_ROUNDS, self.discovery.round)):
            if search.done:
                break
            search.begin(self.rng)
            trees = sampler.propose(None, search.fit, search.settings.proposals // 4, draws)
            search.select(search.propose(trees, self.rng), self.rng)
        self.searches[decision] = search
        best = problem.fit(list(search.best), list(search.best.values()))
        return list(plainest(search, search.polish(best, [r for r in best.rules if r not in mean])))

    def _prune(
        self, rules: list[Rule], sample: Sample, fitted: Fitted
    ) -> tuple[list[Rule], Fitted]:
        """The rules that are worth their cost."""
        costs = [-np.inf if self._fixed(r) else self._cost(r) for r in rules]
        most = sum(search.selector.limit for search in self.searches)
        kept, fitted = selection.prune(sample, fitted, np.array(costs), most)
        return [rules[index] for index in kept], fitted

    def _hidden(self, rules: Sequence[Rule], policy: Array) -> list[Rule]:
        """The simple rule, if any, on which people differ most beyond what a policy (P,) says.

        Its mean weight may be 0, and then no search would find it.
        """
        if not self.request.discover:
            return []
        offered = [rule for search in self.searches for rule in _simple_rules(search)]
        offered = some([rule for rule in offered if rule not in rules], _SCREENED, self.rng)
        scores: dict[Rule, float] = {}
        for start in range(0, len(offered), 20):
            batch = offered[start : start + 20]
            choices = Choices.of(batch, self.data)
            found = overdispersion(choices, policy)
            scores |= dict(zip(batch, found, strict=True))
        striking = [rule for rule in scores if scores[rule] > _STRIKING and self._varies(rule)]
        return sorted(striking, key=lambda rule: -scores[rule])[:1]

    def _final(self, rules: list[Rule], mixture: Mixture, count: int) -> Found | None:
        sample = self.sample(rules, self.data)
        start = mixture if len(mixture.shares) <= count else Mixture.single(mixture.mean)
        fitted = selection.grow(sample, start, count)
        if self.request.discover and count != len(mixture.shares):
            rules, fitted = self._prune(rules, sample, fitted)
        sample = self.sample(rules, self.discovery.task.seen)
        mixture = fit(
            sample, selection.share(sample, fit(sample, fitted.mixture)).mixture, 1e-2
        ).mixture
        return Found(rules, mixture) if mixture.spread.any() else None


def _simple_rules(search: Search) -> list[Rule]:
    """For each action, one test or slope on each thing that a step records."""
    vocabulary = search.vocabulary
    slopes = [x for x in vocabulary.scales if isinstance(x.quantity, p.Column)]
    tests = {
        (family(x.predicate), x.args): x
        for x in vocabulary.in_scope[1]
        if not (x.negated or x.predicate.looks_back or isinstance(x.predicate, p.Compare))
    }
    found = []
    for action in search.proposer.actions:
        found += [Rule(action, x) for x in tests.values() if not f.free(x) & ~f.scope_of(action)]
        usable = [x for x in slopes if search.settings.scaled and len(x.args) <= action.arity]
        found += [Rule(action, f.TRUE, slope) for slope in usable]
    return found


def _whole_groups(data: Demonstrations, limit: int) -> Demonstrations:
    """At most `limit` steps, of groups drawn at random; but never just a few long groups."""
    if len(data) <= limit:
        return data
    order = np.lexsort((data.clock, data.group))
    groups, first, number = np.unique(data.group[order], return_index=True, return_inverse=True)
    early = np.arange(len(data)) - first[number] < max(limit // min(len(groups), 100), 2)
    rank = np.random.default_rng(0).permutation(len(groups))[number[early]]
    return data.take(np.sort(order[early][np.argsort(rank, kind="stable")[:limit]]))
