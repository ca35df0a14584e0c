"""The moves that matter only where people have weights of their own."""

from collections.abc import Mapping, Sequence

from lfir.choice.problem import Fit
from lfir.choice.spreads import Spreads
from lfir.data.amounts import NOISE
from lfir.logic.formula import TRUE, Rule, negate
from lfir.logic.predicates import past
from lfir.search.proposals import Proposer
from lfir.search.selection import Selector

_BETWEEN = 30
_UNDERRATED = 3  # The factor by which spreads may gain more than they promise.


class Differences:
    """Finds what the screens cannot see, and exchanges rules for spreads."""

    def __init__(self, selector: Selector, proposer: Proposer) -> None:
        self.selector = selector
        self.proposer = proposer
        self.problem = selector.problem

    def between_people(self, fit: Fit) -> list[Rule]:
        """Main effects that people's own weights would hide from the screens.

        The filter soon learns what a column that is fixed or slow says about a person, and leaves
        little surprise. So these are screened as if all were alike, and then ranked exactly.
        """
        if not (self.problem.spreads.parts and self.proposer.settings.edits):
            return []
        return self.proposer.main_effects(self.problem.alike(fit), _BETWEEN)

    def with_further_rule(self, fit: Fit, offered: Sequence[Rule]) -> Fit:
        """A settled fit, with a further rule if that pays once people may differ on it.

        Its mean weight may be 0, and then no screen would find it. So simple rules are tried too.
        """
        if not self.problem.personal:
            return fit
        rules = dict.fromkeys([*offered, *self.proposer.simple_rules()])
        if not (new := [rule for rule in rules if rule not in fit.rules]):
            return fit
        gains = self.selector.rank(fit, new) + self.problem.differing(fit, new)
        if gains.max() <= 0:
            return fit
        rule = new[int(gains.argmax())]
        return self._reconsidered(fit, fit.weighted | {rule: 0.0})

    def _reconsidered(
        self, fit: Fit, rules: Mapping[Rule, float], offered: Sequence[Rule] = ()
    ) -> Fit:
        """A settled fit or, if they score higher with spreads of their own, that of other rules.

        Once those have their spreads, they may gain any of the `offered` rules, and lose others.
        """
        score, spreads = self.selector.settled_score(fit), self.problem.spreads
        trial = self.problem.converge(list(rules), list(rules.values()))
        within_reach = _UNDERRATED * self.problem.unsettled(trial)
        if self.selector.settled_score(trial) + within_reach < score:
            return self.problem.refit(fit.weighted, spreads)
        trial = self.problem.settle(trial)
        if (changed := self.selector.prune(self.selector.add(trial, offered))) is not trial:
            trial = self.problem.settle(changed)
        better = self.selector.settled_score(trial) > score and not self.selector.crowded(trial)
        return trial if better else self.problem.refit(fit.weighted, spreads)

    def with_first_noise(self, fit: Fit) -> Fit:
        """Try the spreads afresh beside a rule that a first amount is harder to predict.

        Rules on the last amount say nothing there, and a wide spread can stand in for that.
        """
        amount, spreads = self.problem.options.amount, self.problem.spreads
        if not (amount and self.proposer.vocabulary.spans):
            return fit
        score = self.selector.settled_score(fit)
        first = Rule(amount.heads[NOISE], negate(past(TRUE)))
        trial = self.problem.settle(self.problem.refit(fit.weighted | {first: 0.0}, Spreads()))
        if (pruned := self.selector.prune(trial)) is not trial:
            trial = self.problem.settle(pruned)
        better = self.selector.settled_score(trial) > score
        return trial if better else self.problem.refit(fit.weighted, spreads)

    def without_stand_ins(self, fit: Fit) -> Fit:
        """Try the spreads afresh without the rules on earlier choices, and without the weakest.

        A rule can stand in for a way in which people differ, as a habit does for a drifting base
        rate. Neither is then worth much beside the other, so they must be exchanged in one move.
        """
        if not self.problem.personal:
            return fit
        outcomes = set(self.proposer.vocabulary.outcomes)
        movable = [fit.rules[index] for index in self.selector.movable(fit)]
        habits = [x for x in movable if any(outcomes.intersection(term.names) for term in x.terms)]
        weakest = [[fit.rules[index]] for _, index in self.selector.weakest(fit)[:2]]
        for dropped in [habits, *(alone for alone in weakest if alone != habits)]:
            if dropped and set(dropped) <= set(fit.rules):
                kept = {rule: w for rule, w in fit.weighted.items() if rule not in dropped}
                fit = self._reconsidered(fit, kept, dropped if dropped is habits else ())
        return fit
