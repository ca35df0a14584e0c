"""The search for reward rules about states.

Such a rule bears on a choice through the states that the options lead to, which neither the kernel
nor the generator's evidence can see. So each candidate gets a score test of its own. They are the
cached concepts, the parts of the policy rules, and edits and conjunctions of the best so far.
"""

from collections.abc import Iterable, Sequence
from random import Random

import numpy as np

from lfir.choice.problem import Fit
from lfir.irl.goals import plain_concepts
from lfir.irl.reward import RewardProblem
from lfir.irl.soft import agreement
from lfir.logic import formula as f
from lfir.logic.formula import GAIN, REACH, Formula, Rule
from lfir.logic.parsing import Line
from lfir.logic.state_rules import about_states, state_rule
from lfir.search.chance import some
from lfir.search.concepts import Concepts
from lfir.search.cost import Cost
from lfir.search.edits import merges, reductions
from lfir.search.proposals import Move, Sampled, top
from lfir.search.search import Search
from lfir.search.settings import SearchSettings

_MOST_RULES = 6  # Beside the actions' costs and the user's own.
_LEVEL = 0.005  # Shares of steps that differ by less count as equal.
_BATCH = 200
_LEADERS = 6
_PATIENCE = 4


class StateSearch(Search):
    """Selects and restarts as any search does, with proposals of its own.

    Args:
        problem: Its decision process has `arrivals`.
        settings: Limits and effort.
        given: The user's rules, and the bonus at the goal.
        policy: The policy rules, whose parts tend to say what a good state is.
    """

    def __init__(
        self,
        problem: RewardProblem,
        settings: SearchSettings,
        given: Sequence[Line],
        policy: Iterable[Rule],
    ) -> None:
        mdp = self._mdp = problem.mdp
        assert mdp.arrivals
        super().__init__(problem, mdp.vocabulary, settings, given, 1, False, patience=_PATIENCE)
        cost = Cost(self.vocabulary, (), settings.penalty, direct=False)  # No action is named.
        self.cost = self.selector.cost = cost
        self.concepts = self.proposer.concepts = Concepts(
            self.vocabulary, mdp.arrivals.states, cost
        )
        self.selector.limit = min(self.selector.limit, len(self.current) + _MOST_RULES)
        self._head = GAIN if self.vocabulary.relational else REACH
        parts = [f.compact(node) for rule in policy for node in f.walk(rule.body)]
        self._parts = [x for x in dict.fromkeys(parts) if self._allowed(x)]
        self._plain = plain_concepts(self.vocabulary)

    def _allowed(self, body: Formula) -> bool:
        if f.free(body) > 1 or not f.is_narrow(body) or not self.proposer.allowed(body):
            return False
        return not self._mdp.sees_beyond_state(state_rule(self._head, body))

    def _ranked(self, fit: Fit, rules: Iterable[Rule]) -> list[Move]:
        """Best first. Of rules that score exactly alike, the cheapest stands for all."""
        fresh = sorted(
            (rule for rule in dict.fromkeys(rules) if rule not in fit.rules), key=self.cost
        )
        self.proposer.scored += len(fresh)
        moves: dict[float, Move] = {}
        for start in range(0, len(fresh), _BATCH):
            batch = fresh[start : start + _BATCH]
            for net, rule in zip(self.selector.rank(fit, batch).tolist(), batch, strict=True):
                moves.setdefault(round(net + self.cost(rule), 7), Move(net, rule))
        return top(moves.values(), len(moves))

    def _rules(self, bodies: Iterable[Formula]) -> list[Rule]:
        return [state_rule(self._head, body) for body in bodies if self._allowed(body)]

    def propose(self, trees: Sampled, rng: Random) -> list[Move]:
        fit = self.fit
        edits = self.settings.edits
        current = [rule for rule in fit.rules if about_states(rule) and rule.body != f.TRUE]
        cached = [*self.concepts.formulas[0], *self.concepts.formulas[1]]
        offered = self._rules([*self._parts, *self.vocabulary.in_scope[1]])
        offered += self._rules([*some(self._plain, edits, rng), *some(cached, edits, rng)])
        for slope in self.vocabulary.scales if self.settings.scaled else ():
            offered.append(Rule(f.Action(self._head, len(slope.args)), f.TRUE, slope))
        moves = self._ranked(fit, [*offered, *self.elites])
        for _ in range(2 if edits else 0):
            leaders = [x.rule for x in moves[:_LEADERS] if not x.rule.scale]
            parents = [*current, *leaders]
            useful = [*self._parts, *cached[:40], *(x.rule.body for x in moves[:40])]
            bodies = self._variations(parents, useful, rng)
            moves = top([*moves, *self._ranked(fit, self._rules(bodies))], 150)
        return moves[:150]

    def _variations(
        self, parents: Sequence[Rule], useful: Sequence[Formula], rng: Random
    ) -> list[Formula]:
        """Each parent combined with other formulas, said of a related object, and edited."""
        mutate = self.proposer.mutator(parents, rng)
        edits = self.settings.edits
        forms = [form for rule in parents for form in (rule.body, f.negate(rule.body))]
        combined = [body for form in forms for other in useful for body in merges(form, other)]
        related = [
            f.guarded("exists", 1, guard, f.swap(form))
            for form in forms
            for relation in self.vocabulary.literals[3]
            for guard in (relation, f.negate(relation))
        ]
        edited = [mutate(rule) for rule in parents for _ in range(edits // 2 // len(parents))]
        shorter = [body for rule in parents for body in reductions(rule.body)]
        return [*some(combined, edits, rng), *some(related, edits // 2, rng), *edited, *shorter]

    def _regroup(self, fit: Fit, rng: Random) -> Fit:
        return fit

    def _polished(self, fit: Fit, rule: Rule) -> Fit:
        bodies = [*reductions(rule.body), *self.proposer.shifts(rule.body)]
        moves = [x._replace(replaces=rule) for x in self._ranked(fit, self._rules(bodies))]
        return self.selector.replace(fit, moves[:4], slack=5)

    def shortest(self, sets: Sequence[Fit]) -> Fit:
        """Of ever smaller rule sets the first; for a measure of progress, the last that serves.

        Further rules would only tune the odds among moves that are already in the right order.
        """
        if not self._mdp.measures_progress:
            return sets[0]
        counts = self.problem.counts
        paid = (self.problem.features(fit.rules) @ fit.weights for fit in sets)
        shares = [agreement(self.problem.options, counts, values) for values in paid]
        return [x for x, share in zip(sets, shares, strict=True) if share >= shares[0] - _LEVEL][-1]

    def plainest(self, rule: Rule, weight: float) -> Rule:
        """The rule or, where that pays the same with the other sign, its opposite.

        The form with a positive weight is taken, so that the rule says what is wanted.
        """
        rule = rule._replace(body=self.vocabulary.plain(rule.body))
        opposite = rule._replace(body=self.vocabulary.plain(f.negate(rule.body)))
        if weight > 0 or rule.scale or rule.action.name != GAIN:
            return rule
        own, other = (
            self.problem.fires(x).dense(len(self.problem.options)) for x in (rule, opposite)
        )
        return opposite if np.allclose(own, -other) else rule
