"""Turns sampled trees and edits into a shortlist of moves."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from heapq import heappush, heappushpop
from itertools import permutations
from random import Random
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from lfir.choice.problem import Fit, Problem, Sums
from lfir.logic import formula as f
from lfir.logic.formula import Action, Formula, Literal, Ramp, Rule, Slope
from lfir.logic.packed import Array
from lfir.logic.predicates import Column, Compare, Past
from lfir.logic.terms import Term
from lfir.search.chance import some
from lfir.search.concepts import Concepts
from lfir.search.cost import Cost, is_main_effect
from lfir.search.edits import Mutator, merges, reductions, shifts
from lfir.search.scaling import ScaleScreen
from lfir.search.screen import Screen
from lfir.search.settings import SearchSettings

Gains = Callable[[Sums], Array]
_SCALED_CELLS = 3_000_000  # Steps times quantities that a round screens for slopes and ramps.
_PAIRED = 12
_SIMPLE = 128
_VARIANTS = 10

GENERATOR, REGROWN, EDIT = ORIGINS = ("generator", "regrown", "edit")


class Move(NamedTuple):
    """A rule to add, or to put in another's place, with its estimated gain net of cost."""

    gain: float
    rule: Rule
    replaces: Rule | None = None
    origin: str = EDIT


class Sampled(NamedTuple):
    """New rules, and for some current rules, forms of them with one part regrown."""

    fresh: Sequence[Rule] = ()
    regrown: Mapping[Rule, Sequence[Rule]] = MappingProxyType({})


class Proposer:
    """Scores candidates against a fit. `scored` counts the whole trees that it has evaluated."""

    def __init__(
        self,
        problem: Problem,
        concepts: Concepts,
        cost: Cost,
        settings: SearchSettings,
        threads: int,
    ) -> None:
        self.problem = problem
        self.concepts = concepts
        self.cost = cost
        self.settings = settings
        self.vocabulary = cost.vocabulary
        self.screen = Screen(problem, threads)
        self.scale_screen = ScaleScreen(problem, cost)
        # Without anything to say about X, a rule about any alternative would say nothing.
        about_x = self.vocabulary.literals[1] or not problem.options.alternatives
        self.actions = [a for a in problem.actions if about_x or a != f.ANY_ACTION]
        self.scored = 0

    def allowed(self, body: Formula) -> bool:
        if body in (f.TRUE, f.FALSE) or f.size(body) > self.settings.max_nodes:
            return False
        forbidden = self.settings.forbid
        return not forbidden or not any(
            name in forbidden for x in f.literals(body) for name in x.predicate.names
        )

    def shifts(self, body: Formula) -> Iterator[Formula]:
        """The bodies that differ from one in a single literal."""
        return shifts(body, self.vocabulary)

    def mutator(self, donors: Sequence[Rule], rng: Random) -> Callable[[Rule], Formula]:
        """Edits rules at random. It may reuse parts of the donors."""
        return Mutator(self.concepts, donors, rng)

    def _bears(self, rule: Rule) -> bool:
        """Whether it could favour one option over another, unlike `choose(X) <- raining`."""
        shared = rule.action == f.ANY_ACTION and self.problem.options.alternatives
        return not shared or bool(f.free(rule.body) or (rule.scale and rule.scale.args))

    def score(self, gains: Gains, rules: Iterable[Rule], most: int) -> list[Move]:
        """The best of some rules. Of those that gain exactly alike, the cheapest stands for all."""
        by_action: dict[Action, dict[Formula, None]] = {}
        for rule in rules:
            if self.allowed(rule.body) and self._bears(rule):
                by_action.setdefault(rule.action, {})[rule.body] = None
        scored: list[tuple[float, Rule]] = []
        for action, bodies in by_action.items():
            self.scored += len(bodies)
            found = gains(self.screen.of_bodies(action, list(bodies)))
            scored += zip(found.tolist(), (Rule(action, body) for body in bodies), strict=True)
        best: dict[tuple[Action, float], Move] = {}
        leaders: list[float] = []  # A heap of the highest net gains. Pricing is the slow part.
        for gain, rule in sorted(scored, key=lambda entry: -entry[0]):
            if len(leaders) == most and gain < leaders[0]:
                break
            move = Move(gain - self.cost(rule), rule)
            if (rule.action, gain) not in best:
                (heappush if len(leaders) < most else heappushpop)(leaders, move.gain)
            elif move.gain <= best[rule.action, gain].gain:
                continue
            best[rule.action, gain] = move
        return top(best.values(), most)

    def extend(self, gains: Gains, parent: Rule, most: int, scaled: bool = False) -> list[Move]:
        """The best conjunctions of a rule with any cached concept. It is `scaled` afterwards."""
        moves = []
        for mask in (0, 1, 2, 3):
            stored = 1 if mask == 2 else mask
            if mask & ~f.scope_of(parent.action) or stored not in self.concepts.stacks:
                continue
            if mask == 0 and not scaled and not self._bears(parent):
                continue
            raw = gains(self.screen.of_extensions(parent, mask, self.concepts.stacks[stored]))
            net = raw - np.repeat(self.concepts.costs[stored], 2)
            order = np.argsort(-net, kind="stable")[: 8 * most]
            distinct = np.sort(np.unique(raw[order].round(3), return_index=True)[1])
            for row in order[distinct[:most]]:
                body = f.conjoin(parent.body, self.concepts.signed(mask, row))
                if body != parent.body and self.allowed(body):
                    rule = Rule(parent.action, body)
                    moves.append(Move(raw[row] - self.cost(rule), rule))
        return top(moves, most)

    def additions(self, fit: Fit, elites: Sequence[Rule], rng: Random) -> list[Move]:
        """Edits of the current and the most promising rules, and conjunctions built greedily."""
        gains = self.problem.addition_gains(fit)
        actions = self.actions
        current = [Rule(r.action, r.body) for r in fit.rules if r.body != f.TRUE]
        current = [rule for rule in current if rule.action in actions]
        known = [*current, *elites]
        edited = list(elites)
        mutate = self.mutator(known, rng)
        for _ in range(self.settings.edits // 2 if known else 0):
            rule = rng.choice(current if current and rng.random() < 0.5 else known)
            edited.append(Rule(rule.action, mutate(rule)))
        for rule in current:
            edited += [Rule(rule.action, body) for body in reductions(rule.body)]
            wider = list(self.shifts(rule.body)) if self.vocabulary.events else []
            edited += [Rule(rule.action, body) for body in some(wider, 12, rng)]
            takers = [other for other in actions if not f.free(rule.body) & ~f.scope_of(other)]
            edited += [Rule(other, rule.body) for other in some(takers, 8, rng)]
        pairs = [(a, b) for a, b in permutations(current, 2) if a.action == b.action]
        for first, second in some(pairs, 60, rng):
            edited += [Rule(first.action, body) for body in merges(first.body, second.body)]
        moves = self.score(gains, edited, 50)
        wide = 1 if self.vocabulary.relational else 3  # Tables are far cheaper to extend.
        parents = [*map(Rule, self._some_actions(30, rng)), *some(current, 2 * wide, rng)]
        for _ in range(3):
            found = [
                self.extend(gains, parent, 6 * self.problem.thoroughness) for parent in parents
            ]
            moves += top([move for level in found for move in level], 20 * wide)
            leaders = top([move for level in found for move in level[:3]], 6 * wide)
            parents = [move.rule for move in leaders[:wide] + some(leaders[wide:], 2 * wide, rng)]
        return moves

    def pairings(self, fit: Fit) -> list[Rule]:
        """Conjunctions of two concepts, neither of which need gain anything alone.

        "X is a step up, and the target is above" is one. The first concept is therefore chosen for
        its curvature: it tells apart the options that the policy is torn between.
        """
        if 1 not in self.concepts.stacks:
            return []
        splitting: dict[float, tuple[float, Rule]] = {}
        costs = np.repeat(self.concepts.costs[1], 2)
        for action in self.actions:
            for mask in (1, 2)[: action.arity]:
                sums = self.screen.of_extensions(Rule(action), mask, self.concepts.stacks[1])
                _, mass, squares, _ = sums(fit.point.policy, 0.0).T
                worth = (mass - squares) / costs
                for row in np.argsort(-worth, kind="stable")[: 4 * _PAIRED]:
                    rule = Rule(action, self.concepts.signed(mask, row))
                    splitting.setdefault(round(mass[row], 2), (worth[row], rule))
        gains = self.problem.addition_gains(fit)
        parents = sorted(splitting.values(), key=lambda entry: -entry[0])[:_PAIRED]
        return [move.rule for _, rule in parents for move in self.extend(gains, rule, 4)]

    def _some_actions(self, most: int, rng: Random) -> list[Action]:
        """A sample of the heads, always with the last, which may be the one for any alternative."""
        return [*some(self.actions[:-1], most - 1, rng), *self.actions[-1:]]

    def _slopes(self, parent: Rule, slopes: Iterable[Slope]) -> list[Slope]:
        """Those that can scale a rule, in each slot that it has for them."""
        slots = range(parent.action.arity)
        fitting = [x for x in slopes if len(x.args) <= len(slots)]
        placed = fitting + [
            x._replace(args=args)
            for x in fitting
            for args in list(permutations(slots, len(x.args)))[1:]
        ]
        return [x for x in placed if self._bears(parent._replace(scale=x))]

    def shaped(self, fit: Fit, rules: Iterable[Rule]) -> list[Move]:
        """The best of some rules with slopes, each with the slope or ramp that suits it."""
        slopes: dict[Rule, list[Slope]] = {}
        for rule in dict.fromkeys(rules):
            if (rule.body == f.TRUE or self.allowed(rule.body)) and self._bears(rule):
                assert isinstance(rule.scale, Slope)
                slopes.setdefault(rule._replace(scale=None), []).append(rule.scale)
                self.scored += 1
        if not self.problem.direct:  # No screen applies, so they go straight to the shortlist.
            return [Move(0.0, x._replace(scale=y)) for x, own in slopes.items() for y in own]
        found = (x for pair in slopes.items() for x in self.scale_screen.best(fit, *pair))
        return top((Move(*entry) for entry in found), 30)

    def scalings(self, fit: Fit, rng: Random) -> list[Move]:
        """Slopes and ramps, alone and under the conditions of current rules."""
        slopes = self.vocabulary.scales if self.settings.scaled else ()
        heads = [Rule(action) for action in self._some_actions(30, rng)]
        bodies = list(dict.fromkeys(Rule(r.action, r.body) for r in fit.rules if r.body != f.TRUE))
        if not slopes:
            return []
        if not self.problem.direct:  # No screen applies, so they go straight to the shortlist.
            plain = [rule._replace(scale=slope) for rule in heads for slope in slopes]
            bodied = [rule._replace(scale=slope) for rule in bodies for slope in slopes]
            return [Move(0.0, rule) for rule in some(plain, 150, rng) + some(bodied, 30, rng)]
        work = self.problem.options.steps + len(fit.rules) ** 2 // 40  # For each quantity.
        effort = max(_SCALED_CELLS // (work * len(heads)), 4)
        found = []
        for parent in heads:
            sample = some(self._slopes(parent, slopes), effort, rng)
            found += self.scale_screen.best(fit, parent, sample)
        for parent in some(bodies, 3, rng):
            sample = some(self._slopes(parent, slopes), min(effort, 20), rng)
            found += self.scale_screen.best(fit, parent, sample)
        return top((Move(*entry) for entry in found), 30) + self._conditioned(fit, rng)

    def main_effects(self, fit: Fit, most: int) -> list[Rule]:
        """The most promising single tests, slopes and ramps on recorded values."""
        tests = [Rule(f.ANY_ACTION, x) for x in self.vocabulary.in_scope[1]]
        tests = [rule for rule in tests if is_main_effect(rule)]
        slopes = [x for x in self.vocabulary.scales if isinstance(x.quantity, Column)]
        moves = []
        for action in self.actions[-30:]:
            fitting = [r.body for r in tests if not f.free(r.body) & ~f.scope_of(action)]
            rules = [Rule(action, body) for body in fitting]
            moves += self.score(self.problem.addition_gains(fit), rules, 40)
            offered = self._slopes(Rule(action), slopes if self.settings.scaled else ())
            moves += [Move(*entry) for entry in self.scale_screen.best(fit, Rule(action), offered)]
        return [move.rule for move in top(moves, most)]

    def simple_rules(self) -> list[Rule]:
        """For each head, a test or slope on each recorded value, and on the previous choice."""
        outcomes = set(self.vocabulary.outcomes)

        def simple(test: Term) -> bool:
            if isinstance(test, Past):
                return (test.unit, test.span) == ("steps", 1) and outcomes.issuperset(test.names)
            return not (test.looks_back or isinstance(test, Compare))

        tests = [x for x in self.vocabulary.in_scope[1] if simple(x.predicate)]
        slopes = [x for x in self.vocabulary.scales if isinstance(x.quantity, Column)]
        found = []
        for head in map(Rule, self.actions[::-1] if self.settings.edits else ()):
            scales = self._slopes(head, slopes if self.settings.scaled else ())
            found += [head._replace(scale=scale) for scale in scales]
            scope = f.scope_of(head.action)
            found += [head._replace(body=x) for x in tests if not f.free(x) & ~scope]
        return [rule for rule in found if self._bears(rule)][:_SIMPLE]

    def _conditioned(self, fit: Fit, rng: Random) -> list[Move]:
        """Current slopes and ramps, each with a further weight under a yes/no condition."""
        moves = []
        for rule in some([r for r in fit.rules if r.scale and r.body == f.TRUE], 3, rng):
            gains = self.problem.interaction_gains(fit, rule)
            for move in self.extend(gains, Rule(rule.action), 2, scaled=True):
                moves.append(Move(move.gain, move.rule._replace(scale=rule.scale)))
        return moves

    def _reshaped(self, fit: Fit, index: int, rng: Random | None) -> list[Move]:
        """Slopes and ramps in the place of a threshold, or of another slope or ramp."""
        old = fit.rules[index]
        if not self.settings.scaled or not self.problem.direct:
            return []
        known = {slope.quantity: slope for slope in self.vocabulary.scales}
        found = []
        if old.scale:
            most = _VARIANTS // 2 if rng else 2 * _VARIANTS
            quantities, chance = [old.scale.quantity], rng or Random(0)
            for others in (self.vocabulary.remembered, self.vocabulary.retested):
                quantities += some(others(old.scale.quantity), most, chance)
            slopes = [known.get(q, Slope(q))._replace(args=old.scale.args) for q in quantities]
            found += self.scale_screen.best(fit, old._replace(scale=None), slopes, index)
        parts = f.parts_of("and", old.body)
        for part in () if old.scale else parts:
            match part:
                case Literal(Compare(quantity), args) if quantity in known:
                    rest = Rule(old.action, f.join("and", [x for x in parts if x != part]))
                    slope = known[quantity]._replace(args=args)
                    found += self.scale_screen.best(fit, rest, [slope], index)
        return top((Move(gain, rule, old) for gain, rule in found if rule != old), 2)

    def _rescoped(self, old: Rule) -> list[Move]:
        """A scaled rule under fewer or other conditions, or unscaled. No screen applies."""
        bodies = [*reductions(old.body), f.TRUE, *list(self.shifts(old.body))[::9]]
        rules = [old._replace(body=body) for body in dict.fromkeys(bodies) if body != old.body][:4]
        rules += [old._replace(scale=None)] * (old.body != f.TRUE)
        return [Move(-1.0, rule, old) for rule in rules]

    def _sharpened(self, fit: Fit, index: int) -> list[Move]:
        """The best test in the place of a ramp, or of a running mean."""
        old = fit.rules[index]
        assert old.scale
        quantity, args, *_ = old.scale
        tests = [f.rename(test, args) for test in self.vocabulary.sharpened(quantity)]
        if isinstance(old.scale, Ramp) and quantity in self.vocabulary.thresholds:
            cuts = self.vocabulary.thresholds[quantity].between(*old.scale[2:])
            op = ">" if old.scale.end > old.scale.start else "<="
            tests += [Literal(Compare(quantity, op, cut), args) for cut in cuts]
        if not tests:
            return []
        steps = [Rule(old.action, f.conjoin(old.body, test)) for test in tests]
        best = self.score(self.problem.replacement_gains(fit, index), steps, 1)
        return [Move(-1.0, move.rule, old) for move in best]

    def replacements(self, fit: Fit, index: int, rng: Random | None) -> list[Move]:
        """Better forms of one rule. Without `rng`, only reductions and shifts are tried."""
        old = fit.rules[index]
        if old.scale:
            return (
                self._reshaped(fit, index, rng) + self._rescoped(old) + self._sharpened(fit, index)
            )
        gains = self.problem.replacement_gains(fit, index)
        bodies = [*reductions(old.body), *self.shifts(old.body)]
        moves = []
        if rng:
            mutate = self.mutator(fit.rules, rng)
            bodies += [mutate(old) for _ in range(self.settings.edits // 6)]
            parts = f.parts_of("and", old.body)
            rests = [f.join("and", [p for p in parts if p != part]) for part in parts]
            for body in [old.body, *some(rests, 3, rng)]:
                moves += self.extend(gains, Rule(old.action, body), 2)
        bodies += [move.rule.body for move in moves]
        return self.in_place_of(fit, index, bodies) + self._reshaped(fit, index, rng)

    def in_place_of(self, fit: Fit, index: int, bodies: Iterable[Formula]) -> list[Move]:
        """The best few of some other bodies for a rule."""
        old = fit.rules[index]
        gains = self.problem.replacement_gains(fit, index)
        moves = self.score(gains, [Rule(old.action, x) for x in bodies if x != old.body], 4)
        level = gains(self.screen.of_bodies(old.action, [old.body]))[0] - self.cost(old)
        return [Move(move.gain - level, move.rule, old) for move in moves]


def top(moves: Iterable[Move], most: int) -> list[Move]:
    unique: dict[tuple[Rule, Rule | None], Move] = {}
    for move in sorted(moves, key=lambda move: -move.gain):
        unique.setdefault((move.rule, move.replaces), move)
    return list(unique.values())[:most]
