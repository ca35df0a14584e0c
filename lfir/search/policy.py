"""One decision's final policy rules: chosen on all the steps that a fit may see, and weighted."""

from typing import NamedTuple

import numpy as np

from lfir.choice import estimation, laplace
from lfir.choice.intervals import clustered_errors, intervals
from lfir.choice.personal import PersonalProblem
from lfir.choice.problem import EXACT, Fit, Problem, observed
from lfir.choice.refits import NEARLY_FLAT, with_covariance
from lfir.choice.spreads import Spreads
from lfir.data.demonstrations import Demonstrations, whole_groups
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.parameters import parameters
from lfir.logic.parsing import Line
from lfir.search.discovery import Discovery
from lfir.search.finish import finish, sizes
from lfir.search.numbers import refined, with_intervals
from lfir.search.plainness import plainest
from lfir.search.search import Weighted, starting_rules

_TESTED_STEPS = 20_000


class Estimate(NamedTuple):
    """Mean weights, and how people differ from them."""

    rules: Weighted
    spreads: Spreads


class FinalPolicy:
    """The rules are always chosen with people's own weights in view, where people can have any.

    Otherwise a column that is fixed per person would be judged on the number of steps.

    Attributes:
        search: On the training and validation steps, with the model of people that was asked for.
        fit: The chosen rules under it.
        estimate: What is reported.
        lines: The user's rules, with the numbers that `fit` has.
        numbers: By rule, the fitted numbers inside it.
        path: Ever smaller rule sets, if everyone has the same weights.
    """

    def __init__(self, discovery: Discovery, decision: int) -> None:
        self.discovery = discovery
        self.decision = decision
        self.path: list[Weighted] = []
        request, seen = discovery.request, discovery.task.seen
        earlier = discovery.policy[decision].search
        rules, spreads = earlier.best, earlier.best_spreads
        personal = discovery.own or request.discover
        search = discovery.policy_search(seen, decision, personal, proposing=False)
        if request.discover:
            adding = bool(discovery.round and request.settings.edits)
            adding &= len(discovery.task.train) <= discovery.limit
            rules = plainest(search, finish(search, earlier, adding))
            spreads = search.problem.spreads
        if spreads.parts and not discovery.own:
            search = discovery.policy_search(seen, decision, personal=False, proposing=False)
            rules = search.selector.prune(search.problem.refit(rules, Spreads())).weighted
            spreads = Spreads()
        self.search = search
        self.fit, self.estimate, self.lines = self._estimated(rules, spreads, request.discover)
        self.numbers, self._errors = with_intervals(*self._unmerged(), self.lines, seen.group)
        if request.discover and not self.estimate.spreads.parts:
            self.path = [fit.weighted for fit in sizes(search, self.fit)]

    def _estimated(
        self, rules: Weighted, spreads: Spreads, settled: bool
    ) -> tuple[Fit, Estimate, list[Line]]:
        problem = self.search.problem
        fit = problem.refit(rules, spreads)
        if settle := self.discovery.own and not settled:
            fit = problem.settle(fit)
        fit, lines = refined(problem, fit, self.search.given, settle)
        fit = problem.converge(fit.rules, fit.weights, EXACT)
        weights, spreads = fit.weights, problem.spreads
        # The filter predicts best with its own estimates. A user's own model is for its weights.
        textbook = not self.discovery.request.discover
        if isinstance(problem, PersonalProblem) and textbook and laplace.applies(problem):
            weights, spreads = laplace.refined(problem, fit)
        rules = dict(zip(fit.rules, weights.tolist(), strict=True))
        # People can differ on the reference action, whose mean weight is 0.
        rules |= {part.rule: 0.0 for part in spreads.parts if part.rule not in rules}
        return fit, Estimate(rules, spreads), lines

    def _unmerged(self, always: bool = False) -> tuple[Problem, Fit]:
        """The fit on steps that each belong to one group, if it has numbers that need intervals."""
        found, seen = self.search.problem, self.discovery.task.seen
        if found.options.steps == len(seen) or not (always or parameters(self.fit.rules)):
            return found, self.fit
        problem = Problem(observed(seen, self.decision), found.actions, found.intercepts, found.l2)
        problem.pinned, problem.signs = found.pinned, found.signs
        return problem, problem.converge(self.fit.rules, self.fit.weights, EXACT)

    def given(self) -> Estimate:
        """The user's rules alone, fitted as the final ones are."""
        search = self.search
        own = [*starting_rules(search.problem, search.given), *(x.rule for x in search.given)]
        return self._estimated(dict.fromkeys(own, 0.0), Spreads(), settled=False)[1]

    def _on(self, data: Demonstrations, l2: float) -> PersonalProblem:
        problem = PersonalProblem(data, self.decision, l2)
        problem.pinned = set(self.fit.rules)
        problem.intercepts = self.search.problem.intercepts
        return problem

    def intervals(self, fresh: Demonstrations) -> tuple[Array, Array, Array]:
        """For `fit`'s weights, refitted on some groups: errors (K,), 95% intervals (K, 2), and the
        errors' correlations (K, K)."""
        check = self._on(fresh, min(self.search.problem.l2, NEARLY_FLAT))
        check.adopt(self.estimate.spreads)
        refit = with_covariance(check, self.fit.weighted, fresh.group)
        if fresh is self.discovery.task.seen:
            refit = refit.corrected(
                np.array([self.estimate.rules[rule] for rule in self.fit.rules])
            )
        errors = refit.errors
        correlations = refit.covariance / np.outer(errors, errors)
        if self._errors is not None and fresh is self.discovery.task.seen:
            errors = np.maximum(errors, self._errors)
        return errors, intervals(refit.weights, errors, len(np.unique(fresh.group))), correlations

    def possible_spreads(self) -> dict[Rule, float]:
        """As `estimation.possible_spreads`; none unless people may have weights of their own."""
        problem = self.search.problem
        if not (self.discovery.own and isinstance(problem, PersonalProblem)):
            return {}
        return estimation.possible_spreads(problem, self.fit)

    def beyond_chance(self) -> set[Rule]:
        """The rules that are too clear in the steps of the fit to be a lucky find of the search.

        A rule without an effect gains its code length and log 20 more, in half its squared z-score,
        at most once in 20 searches, however many are tried (Kraft's inequality).
        """
        problem, fit = self._unmerged(always=True)
        gains = (fit.weights / clustered_errors(problem, fit, self.discovery.task.seen.group)) ** 2
        pairs = zip(fit.rules, gains / 2, strict=True)
        return {rule for rule, gain in pairs if gain > self.search.cost(rule) + np.log(20)}

    def losses_without(self, test: Demonstrations) -> dict[Rule, float]:
        """How much the log loss of some steps rises when a rule goes and the rest are refitted."""
        problem = self.search.problem
        tested = self._on(whole_groups(test, _TESTED_STEPS), 0.0)

        def loss(fit: Fit) -> float:
            spreads = problem.spreads
            if isinstance(problem, PersonalProblem):
                spreads = problem.spreads_for(fit.rules)
            log_policy = tested.run(fit.rules, fit.weights, spreads).log_policy
            return -float(tested.distribution.value(log_policy) / tested.counts.sum())

        whole = loss(self.fit)
        return {
            rule: loss(self.search.selector.without(self.fit, index)) - whole
            for index, rule in enumerate(self.fit.rules)
            if not rule.is_intercept
        }
