"""Searches for rules against the personal policy, so that stand-ins for a person gain nothing."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from random import Random

import numpy as np

from lfir.discovery.judge import Judge
from lfir.discovery.rounds import Discovery
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.vocabulary import family
from lfir.people.choices import Choices, by_decision
from lfir.people.dispersion import overdispersion
from lfir.people.kinds import follow_kinds
from lfir.people.mixture import FIRST_SPREAD, Fitted, Mixture, fit
from lfir.search.finish import plainest
from lfir.search.proposals import some
from lfir.search.sampling import TreeSampler
from lfir.search.search import Search, Weighted

_STRIKING = 5.0  # The z-score of overdispersion at which a rule is tried whatever its mean weight.
_SCREENED = 120
_PASSES = 2
_ROUNDS = 5


class Revision:
    """Adds, simplifies and drops rules, given kinds of people."""

    def __init__(self, discovery: Discovery, judge: Judge) -> None:
        self.discovery = discovery
        self.judge = judge
        self.rng = Random(discovery.request.seed)

    def run(self, rules: list[Rule], fitted: Fitted) -> tuple[list[Rule], Fitted]:
        """Search against the personal policy, and keep what the mixture then needs."""
        data = self.judge.data
        unsettled = list(self.discovery.decisions)
        for _ in range(_PASSES):
            rules, fitted = self._simplify(rules, fitted)
            mixture = fitted.mixture
            choices = Choices.of(rules, data)
            personal = follow_kinds(mixture.shares, mixture.weights, choices, data).log_policy
            shared = by_decision(choices.features @ mixture.mean, data)
            mean = dict(zip(rules, mixture.mean.tolist(), strict=True))
            offered = self.hidden(rules, np.exp(np.concatenate(personal)))
            for decision in unsettled:
                offered += self._search_on(decision, mean, personal[decision] - shared[decision])
            before = rules
            offered = [rule for rule in dict.fromkeys(offered) if rule not in rules]
            rules = [*rules, *self.judge.supported(rules, offered)]
            sample = self.judge.sample(rules)
            added = len(rules) - len(before)
            spread = FIRST_SPREAD / sample.units * sample.may_differ
            start = Mixture(
                mixture.shares,
                np.pad(mixture.centre, (0, added)),
                np.pad(mixture.deviations, ((0, 0), (0, added))),
                np.append(mixture.spread, spread[len(before) :]),
            )
            rules, fitted = self.judge.prune(rules, sample, fit(sample, start))
            changed = [self.judge.search(rule) for rule in set(rules) ^ set(before)]
            unsettled = [d for d, search in enumerate(self.judge.searches) if search in changed]
            if not unsettled:
                break
        return rules, fitted

    def _simplify(self, rules: list[Rule], fitted: Fitted) -> tuple[list[Rule], Fitted]:
        """Drop the conditions that only picked out the people to whom a rule applies.

        A search could not: its offset holds the kinds' deviations on the rule as it stands.
        """
        for index in range(len(rules)):
            rule = rules[index]
            cost = self.judge.search(rule).cost
            parts = f.parts_of("and", rule.body)
            rests = [f.join("and", [x for x in parts if x != part]) for part in parts]
            if len(parts) + bool(rule.scale) < 2 or self.judge.fixed(rule):
                continue
            for body in rests:
                simpler = rule._replace(body=body)
                if simpler not in rules:
                    others = [*rules[:index], simpler, *rules[index + 1 :]]
                    trial = fit(self.judge.sample(others), fitted.mixture)
                    if trial.evidence - cost(simpler) > fitted.evidence - cost(rules[index]):
                        rules = others
                        fitted = trial
        return rules, fitted

    def _search_on(self, decision: int, mean: Weighted, offset: Array) -> list[Rule]:
        """The rules that a short search ends with, if each person's own leanings are given."""
        earlier = self.discovery.policy[decision].search
        search = self.discovery.policy_search(self.judge.data, decision, merging=False)
        problem = search.problem
        problem.offset = offset
        search.settings = replace(search.settings, patience=2)
        search.current = {r: w for r, w in mean.items() if r.action in problem.options.groundings}
        search.best = dict(search.current)
        search.archive = [r for r in [*earlier.best, *earlier.archive] if not r.is_intercept]
        nodes = search.settings.max_nodes
        sampler = TreeSampler(problem, search.vocabulary, problem.states.episode, nodes)
        draws = np.random.default_rng(self.rng.randrange(1 << 32))
        share = max(2 * _ROUNDS // len(self.discovery.decisions), 1)
        for _ in range(min(_ROUNDS, share, self.discovery.round)):
            if search.done:
                break
            search.begin(self.rng)
            trees = sampler.propose(None, search.fit, search.settings.proposals // 4, draws)
            search.select(search.propose(trees, self.rng), self.rng)
        self.judge.searches[decision] = search
        best = problem.fit(list(search.best), list(search.best.values()))
        return list(plainest(search, search.polish(best, [r for r in best.rules if r not in mean])))

    def hidden(self, rules: Sequence[Rule], policy: Array) -> list[Rule]:
        """The simple rule, if any, on which people differ most beyond what a policy (P,) says.

        Its mean weight may be 0, and then no search would find it.
        """
        offered = [rule for search in self.judge.searches for rule in _simple_rules(search)]
        offered = some([rule for rule in offered if rule not in rules], _SCREENED, self.rng)
        scores: dict[Rule, float] = {}
        for start in range(0, len(offered), 20):
            batch = offered[start : start + 20]
            choices = Choices.of(batch, self.judge.data)
            found = overdispersion(choices, policy)
            scores |= dict(zip(batch, found, strict=True))
        striking = [rule for rule in scores if scores[rule] > _STRIKING and self.judge.varies(rule)]
        return sorted(striking, key=lambda rule: -scores[rule])[:1]


def _is_repeat(literal: f.Literal, outcomes: Collection[str]) -> bool:
    """Whether it says that X was the previous choice. Some people repeat, and others alternate."""
    match literal:
        case f.Literal(p.Past(f.Literal() as test, "steps", 1), (0,)):
            return all(name in outcomes for name in test.predicate.names)
    return False


def _simple_rules(search: Search) -> list[Rule]:
    """For each action, one test or slope on each thing that a step records; and habit."""
    vocabulary = search.vocabulary
    slopes = [x for x in vocabulary.scales if isinstance(x.quantity, p.Column)]
    tests = {
        (family(x.predicate), x.args): x
        for x in vocabulary.in_scope[1]
        if _is_repeat(x, vocabulary.outcomes)
        or not (x.negated or x.predicate.looks_back or isinstance(x.predicate, p.Compare))
    }
    found = []
    for action in search.proposer.actions:
        found += [Rule(action, x) for x in tests.values() if not f.free(x) & ~f.scope_of(action)]
        usable = [x for x in slopes if search.settings.scaled and len(x.args) <= action.arity]
        found += [Rule(action, f.TRUE, slope) for slope in usable]
    return found
