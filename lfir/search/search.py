"""One decision's search: rounds of propose, score and select, with restarts."""

from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import Any

from lfir.choice.problem import Fit, Problem
from lfir.choice.spreads import Part, Spreads
from lfir.data.amounts import CENTRE, NOISE, NONE
from lfir.data.demonstrations import Options
from lfir.errors import InputError
from lfir.logic.formula import ANY_ACTION, OTHERS, Action, Literal, Rule, is_narrow, negate
from lfir.logic.parameters import form
from lfir.logic.parsing import Line, parse_rule
from lfir.logic.printing import stored_text
from lfir.logic.vocabulary import Vocabulary
from lfir.search.chance import some
from lfir.search.concepts import Concepts
from lfir.search.cost import Cost, count_tests, is_plain
from lfir.search.differences import Differences
from lfir.search.joins import proposer_for
from lfir.search.monotone import Monotone
from lfir.search.proposals import EDIT, GENERATOR, REGROWN, Move, Sampled, top
from lfir.search.regrouping import bends, generalisations, mergers, splits
from lfir.search.selection import Selector
from lfir.search.settings import SearchSettings

Weighted = dict[Rule, float]
PATIENCE = 8
MOST_ROUNDS = 30
_PROGRESS = 1.0, 0.001  # Nats, and nats per step. A smaller gain is kept, but is no progress.
_HOPELESS_ROUNDS = 2
_ELITES = 64
_ARCHIVE = 80
_FOCUS = 6
_DECIDED = ("current", "best", "spreads", "best_spreads", "elites", "archive", "barred", "accepted")
_COUNTERS = ("best_score", "idle", "hopeless", "since_sampled")
_CONCEPT = Action("concept", 1)


class Search:
    """Iterated local search.

    `current` improves round by round. When it stalls, some or all of the best set's rules are
    knocked out and barred for a round, so that others can take root; the rules of every earlier
    optimum stay on offer, which lets good ones from different optima meet.
    Unless the user sets a patience, it ends once a restart has led back to the best rules, and no
    proposal gains as much as its code length: what is left to explain then looks like noise. It
    also ends once a restart has led to rules that fill the cap and are as good as the best.

    Attributes:
        fit: The current rules, as fitted by `begin`.
        spreads: How people differ on them.
        best: The best rule set so far, which has `best_spreads` and `best_score`.
        elites: The most promising rules that are not in it, with their origins.
        offered: Rules from elsewhere, which every round may take.
        accepted: The new rules that the last round took, before it simplified them, by origin.
        best_gain: What that round's best proposal promised, net of its cost.
        hopeless: The rounds in a row that began at the best rules and saw no promising proposal.
        since_sampled: The rounds since one of the generator's trees was accepted.
    """

    def __init__(
        self,
        problem: Problem,
        vocabulary: Vocabulary,
        settings: SearchSettings,
        given: Sequence[Line] = (),
        threads: int = 1,
        proposing: bool = True,
        patience: int = PATIENCE,
    ) -> None:
        self.patience = patience
        self.problem = problem
        self.settings = settings
        self.given = given
        self.progress = max(_PROGRESS[0], _PROGRESS[1] * problem.counts.sum())
        self.vocabulary = vocabulary.without(settings.forbid)
        self.cost = Cost(self.vocabulary, problem.actions, settings.penalty, problem.direct)
        pool = self.vocabulary if proposing and not vocabulary.typed else Vocabulary({})
        self.concepts = Concepts(pool, problem.states, self.cost)
        proposer = proposer_for(vocabulary, problem.actions, [line.rule for line in given])
        self.proposer = proposer(problem, self.concepts, self.cost, settings, threads)
        problem.signs = {line.rule: line.sign for line in given}
        wishes = settings.wishes({action.name for action in problem.options.groundings})
        if wishes and problem.direct:
            problem.signs = monotone = Monotone(
                wishes, problem.states.tests, problem.signs, _broad(problem.options)
            )
            self.cost.bars.append(monotone.bars)
            for rule in filter(monotone.bars, (line.rule for line in given)):
                raise InputError(
                    f"--model.rules, {stored_text(rule)}: it goes against --model.search.rising or "
                    "falling. Change one of the two."
                )
        if problem.direct and not vocabulary.relational:
            own = {line.rule for line in given}
            self.cost.bars.append(lambda x: count_tests(x) > settings.max_tests and x not in own)
            if amount := problem.options.amount:  # Rules on the noise are an aside, and stay short.
                noise = amount.heads[NOISE]
                self.cost.bars.append(lambda x: x.action == noise and not (is_plain(x) or x in own))
        problem.pinned = pinned = {line.rule for line in given if line.pinned or line.sign}
        limit = _readable(problem, self.vocabulary, len(pinned))
        if settings.max_rules:  # An amount's intercepts count as one.
            limit = settings.max_rules + (len(problem.intercepts) - 1) * bool(
                problem.options.amount
            )
        self.selector = Selector(
            problem, self.cost, limit, pinned, settings.max_total_nodes, not settings.max_rules
        )
        self.differences = Differences(self.selector, self.proposer)
        self.current: Weighted = dict.fromkeys(starting_rules(problem, given), 0.0)
        self.current |= {line.rule: line.weight for line in given}
        self.best = dict(self.current)
        self.spreads = self.best_spreads = Spreads()
        self.best_score = -float("inf")
        self.elites: dict[Rule, str] = {}
        self.archive: list[Rule] = []
        self.offered: Sequence[Rule] = ()
        self.barred: list[Rule] = []
        self.idle = 0
        self.accepted: dict[Rule, str] = {}
        self.best_gain = 0.0
        self.hopeless = 0
        self.since_sampled = 0
        self._opening = False

    @property
    def done(self) -> bool:
        if self.settings.patience is None and self.hopeless >= _HOPELESS_ROUNDS:
            return True
        return self.idle >= (self.settings.patience or self.patience) or not self.problem.actions

    @property
    def proposals(self) -> int:
        """How many trees to sample: fewer while only edits are accepted."""
        share = 1 + min(self.since_sampled, 2) * bool(self.settings.edits)
        return -(-self.settings.proposals // share)

    def run(self, rounds: int, rng: Random, trees: Callable[[], Sampled] = Sampled) -> None:
        """Some rounds in one process, or fewer if the search is done sooner."""
        for _ in range(rounds):
            if not self.done:
                self.begin(rng)
                self.select(self.propose(trees(), rng), rng)

    def begin(self, shared: Random) -> None:
        """Start a round. `shared` must be in the same state in every process."""
        self.fit = self.problem.refit(self.current, self.spreads)
        if self.problem.personal and self.best_score == -float("inf"):
            # A drift would take up all that people learn, so the rules have the first turn.
            self.fit = self.problem.settle(self.fit, drift=False)
        if self.settings.edits:
            seeds = [rule.body for rule in [*self.current, *list(self.elites)[:4]]]
            self.concepts.grow([*filter(is_narrow, seeds)], self.settings.edits, shared)

    def propose(self, trees: Sampled, rng: Random) -> list[Move]:
        """Score sampled trees and edits. Processes do this independently."""
        proposer = self.proposer
        fit = self.problem.for_screens(self.fit)
        gains = self.problem.addition_gains(fit)
        moves = proposer.score(gains, [*(x for x in trees.fresh if not x.scale), *self.elites], 40)
        origins = self.elites | dict.fromkeys(trees.fresh, GENERATOR)
        moves = [move._replace(origin=origins.get(move.rule, EDIT)) for move in moves]
        shaped = proposer.shaped(fit, [rule for rule in trees.fresh if rule.scale])
        for index in self.selector.movable(fit):
            if regrown := trees.regrown.get(fit.rules[index]):
                found = proposer.in_place_of(fit, index, [rule.body for rule in regrown])
                moves += [move._replace(origin=REGROWN) for move in found]
        if self.settings.edits:
            promising = [move.rule for move in moves if not move.replaces][:24]
            moves += proposer.additions(fit, promising, rng) + proposer.scalings(fit, rng)
            if self.idle and self.vocabulary.relational and (paired := proposer.pairings(fit)):
                # The screen underrates them, since current rules already stand in for them.
                moves += map(Move, self.selector.rank(self.fit, paired).tolist(), paired)
            focus = _FOCUS if self.vocabulary.relational else 3 * _FOCUS
            for index in some(self.selector.movable(fit), focus, rng):
                moves += proposer.replacements(fit, index, rng)
        return [*(move._replace(origin=GENERATOR) for move in shaped), *moves]

    def select(self, moves: Sequence[Move], shared: Random) -> None:
        """Finish the round with the moves of all processes."""
        selector = self.selector
        before = self.fit
        barred = _forms(self.barred)
        moves = [move for move in moves if form(move.rule) not in barred]
        self._opening = self.problem.personal and not self.vocabulary.relational
        self._opening &= not selector.movable(before)
        self._opening &= any(is_plain(move.rule) and move.gain > 0 for move in moves)
        moves = self._admitted(moves)
        new = top([move for move in moves if not move.replaces and not move.rule.scale], 150)
        swaps = top([move for move in moves if move.replaces], 40)
        scaled = [move for move in moves if move.rule.scale and not move.replaces]
        offered = [move.rule for move in [*new, *swaps, *scaled]]
        others = [*self.archive, *self.offered, *self.differences.between_people(before)]
        others = (
            [*filter(is_plain, others), *self.proposer.simple_rules()] if self._opening else others
        )
        offered += [rule for rule in others if form(rule) not in barred | _forms(before.rules)]
        fit = selector.replace(before, swaps, slack=10)
        fit = selector.add(fit, list(dict.fromkeys(map(self._affirmed, offered))))
        origins = {self._key(move.rule): move.origin for move in reversed(moves)}
        fresh = _new(fit, before)
        self.accepted = {r: origins.get(self._key(r), EDIT) for r in fresh if r not in self.archive}
        self.best_gain = max((move.gain for move in [*new, *scaled]), default=0.0)
        sampled = set(self.accepted.values()) - {EDIT}
        self.since_sampled = 0 if sampled else self.since_sampled + 1
        at_best = _forms(before.rules) == _forms(self.best)
        fit = self._regroup(selector.prune(self.polish(fit, fresh), None, 4), shared)
        stalled = selector.score(fit) < selector.score(before) + self.progress
        if set(fit.rules) != set(before.rules) or not self.problem.spreads.parts:
            fit = self.problem.settle(fit)
        if stalled or self._opening:
            leaders = [move.rule for some in (new, scaled, swaps) for move in top(some, 10)]
            unchanged, fit = fit, self.differences.with_further_rule(fit, leaders)
            stalled = stalled and fit.rules == unchanged.rules
        self._opening = False
        self.current = fit.weighted
        self.spreads = self.problem.spreads
        self.barred = []
        left = [move.rule for move in new if move.rule not in self.current]
        self.elites = {rule: origins[self._key(rule)] for rule in left[:_ELITES]}
        score = selector.settled_score(fit)
        self.idle = 0 if score > self.best_score + self.progress else self.idle + 1
        if score > self.best_score:
            self.best = dict(self.current)
            self.best_spreads = self.spreads
            self.best_score = score
        # At the cap some proposal always promises more, and many sets are about equally good.
        capped = selector.room(fit) <= 0 and score > self.best_score - self.progress
        hopeless = stalled and self.settings.edits and (capped or (at_best and self.best_gain < 0))
        hopeless = hopeless and bool(self.archive or not selector.movable(fit))
        self.hopeless = self.hopeless + 1 if hopeless else 0
        if stalled and (self.settings.patience or not hopeless):
            self._escape(shared)

    def _key(self, rule: Rule) -> Rule:
        """What a proposal still is once it has been taken, and its rates fitted."""
        return form(self._affirmed(rule))

    def _admitted(self, moves: Sequence[Move]) -> list[Move]:
        """A round that starts without rules takes only plain ones.

        Until it is known how people differ, a conjunction can gain much just by picking some out.
        """
        return [move for move in moves if not self._opening or is_plain(move.rule)]

    def _affirmed(self, rule: Rule) -> Rule:
        """`a` for `not a`. The intercepts make up for that, but not for how people differ on it."""
        denies = isinstance(rule.body, Literal) and rule.body.negated and not rule.scale
        turned = denies and self.problem.personal and not self.vocabulary.relational
        return rule._replace(body=negate(rule.body)) if turned else rule

    def _regroup(self, fit: Fit, rng: Random) -> Fit:
        for moves, most in (
            ((mergers, 4), (splits, 2), (generalisations, 2)) if self.settings.edits else ()
        ):
            found = list(moves(self.selector, fit))
            for dropped, added in some(found, most * self.problem.thoroughness, rng):
                if all(rule.scale or self.proposer.allowed(rule.body) for rule in added):
                    fit = self.selector.regroup(fit, dropped, added)
        return self.untangle(fit)

    def untangle(self, fit: Fit) -> Fit:
        """Redraw the curves that several rules on one quantity make."""
        if self.settings.edits and self.settings.scaled and self.problem.direct:
            for dropped, added in list(bends(self.selector, self.proposer.scale_screen, fit)):
                fit = self.selector.regroup(fit, dropped, added)
        return fit

    def polish(self, fit: Fit, rules: Sequence[Rule]) -> Fit:
        """Simplify some rules and move their thresholds, until neither helps."""
        waiting = list(map(form, rules)) if self.settings.edits else []
        while waiting:
            movable = {form(fit.rules[i]): fit.rules[i] for i in self.selector.movable(fit)}
            if rule := movable.get(waiting.pop()):
                before = fit
                fit = self._polished(fit, rule)
                waiting += map(form, _new(fit, before))
        return fit

    def _polished(self, fit: Fit, rule: Rule) -> Fit:
        """The fit with a close variant in one rule's place, if that is better."""
        moves = self.proposer.replacements(
            self.problem.for_screens(fit), fit.rules.index(rule), None
        )
        return self.selector.replace(fit, self._admitted(moves), slack=2 if rule.scale else 0)

    def _escape(self, rng: Random) -> None:
        def movable(rules: Weighted) -> list[Rule]:
            return [r for r in rules if not r.is_intercept and r not in self.selector.pinned]

        afresh = rng.random() < 0.3 or not self.archive
        remembered = [*movable(self.best), *movable(self.current), *self.archive]
        self.archive = list(dict.fromkeys(remembered))[:_ARCHIVE]
        candidates = movable(self.best)
        count = len(candidates) if afresh else (len(candidates) + 1) // 2
        self.barred = rng.sample(candidates, min(count, 8))
        self.current = {r: w for r, w in self.best.items() if r not in self.barred}
        self.spreads = self.best_spreads

    def outcome(self) -> dict[str, Any]:
        """What `select` decided, for other processes to `adopt`."""
        return {name: getattr(self, name) for name in _DECIDED + _COUNTERS}

    def adopt(self, outcome: dict[str, Any]) -> None:
        vars(self).update(outcome)

    def state(self) -> dict[str, Any]:
        """Everything that one round hands to the next, as plain data."""
        concepts = [Rule(_CONCEPT, body) for body in self.concepts.grown]
        lists = {"elites": list(self.elites), "archive": self.archive, "barred": self.barred}
        return {
            "current": {stored_text(rule): weight for rule, weight in self.current.items()},
            "best": {stored_text(rule): weight for rule, weight in self.best.items()},
            "spreads": [_stored(spreads) for spreads in (self.spreads, self.best_spreads)],
            "origins": list(self.elites.values()),
            "scored": self.proposer.scored,
            "concepts": [stored_text(rule) for rule in concepts],
            "counters": {name: getattr(self, name) for name in _COUNTERS},
        } | {key: [stored_text(rule) for rule in rules] for key, rules in lists.items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.current, self.best = (
            {parse_rule(text): weight for text, weight in state[key].items()}
            for key in ("current", "best")
        )
        elites, self.archive, self.barred = (
            [parse_rule(text) for text in state[key]] for key in ("elites", "archive", "barred")
        )
        self.elites = dict(zip(elites, state["origins"], strict=True))
        self.spreads, self.best_spreads = map(_restored, state["spreads"])
        vars(self).update({name: state["counters"][name] for name in _COUNTERS})
        self.proposer.scored = state["scored"]
        self.concepts.restore(parse_rule(text).body for text in state["concepts"])


def _forms(rules: Iterable[Rule]) -> set[Rule]:
    return set(map(form, rules))


def _new(fit: Fit, before: Fit) -> list[Rule]:
    """The rules that differ from all earlier ones in more than their rates."""
    known = _forms(before.rules)
    return [rule for rule in fit.rules if form(rule) not in known]


def _readable(problem: Problem, vocabulary: Vocabulary, pinned: int) -> int:
    """The default cap on rules, intercepts included."""
    actions = len(set(problem.actions) - {ANY_ACTION, OTHERS, *problem.options.graded})
    if vocabulary.relational or not problem.direct:
        return max(40, 2 * actions)
    single = min(len(problem.intercepts), actions)  # An amount's heads count as one.
    return len(problem.intercepts) + pinned + max(10, 4 * single)


def _broad(options: Options) -> set[str]:
    """The heads whose rules raise some actions or amounts and lower others."""
    amount = options.amount
    one_way = [x for x in options.actions if amount and amount.role(x) in (CENTRE, NONE)]
    return {head.name for head in [ANY_ACTION, *options.graded] if head not in one_way}


def _stored(spreads: Spreads) -> list[Any]:
    return [[[stored_text(rule), *rest] for rule, *rest in spreads.parts], spreads.half_life]


def _restored(stored: list[Any]) -> Spreads:
    return Spreads(tuple(Part(parse_rule(text), *rest) for text, *rest in stored[0]), stored[1])


def starting_rules(problem: Problem, given: Sequence[Line]) -> list[Rule]:
    """The intercepts, less one for each that the user gave on the action that needs none."""
    own = [line.rule for line in given if line.rule.is_intercept]
    extra = sum(rule not in problem.intercepts for rule in own)
    return [*own, *[rule for rule in problem.intercepts if rule not in own][extra:]]
