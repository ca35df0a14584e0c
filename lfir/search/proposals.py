"""Turns sampled trees and edits into a shortlist of moves."""

from collections.abc import Callable, Iterable, Sequence
from itertools import permutations
from random import Random
from typing import NamedTuple, TypeVar

import numpy as np

from lfir.irl.problem import Fit, Problem, Sums
from lfir.logic import formula as f
from lfir.logic.formula import Action, Formula, Rule
from lfir.logic.packed import Array
from lfir.search.concepts import Concepts
from lfir.search.cost import Cost
from lfir.search.edits import Mutator, merges, reductions, shifts
from lfir.search.screen import Screen
from lfir.search.settings import SearchSettings

T = TypeVar("T")
Gains = Callable[[Sums], Array]


class Move(NamedTuple):
    """A rule to add, or to put in another's place, with its estimated gain net of cost."""

    gain: float
    rule: Rule
    replaces: Rule | None = None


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
        self.problem, self.concepts, self.cost, self.settings = problem, concepts, cost, settings
        self.vocabulary, self.screen = cost.vocabulary, Screen(problem, threads)
        self.scored = 0

    def allowed(self, body: Formula) -> bool:
        if body in (f.TRUE, f.FALSE) or f.size(body) > self.settings.max_nodes:
            return False
        forbidden = self.settings.forbid
        return not forbidden or all(x.predicate.name not in forbidden for x in f.literals(body))

    def score(self, gains: Gains, rules: Iterable[Rule], most: int) -> list[Move]:
        """The best of some rules. Of those that gain exactly alike, the cheapest stands for all."""
        by_action: dict[Action, dict[Formula, None]] = {}
        for rule in rules:
            if self.allowed(rule.body):
                by_action.setdefault(rule.action, {})[rule.body] = None
        best: dict[tuple[Action, float], Move] = {}
        for action, bodies in by_action.items():
            self.scored += len(bodies)
            found = gains(self.screen.of_bodies(action, list(bodies)))
            for body, gain in zip(bodies, found.tolist(), strict=True):
                move = Move(gain - self.cost(Rule(action, body)), Rule(action, body))
                if (action, gain) not in best or move.gain > best[action, gain].gain:
                    best[action, gain] = move
        return top(best.values(), most)

    def extend(self, gains: Gains, parent: Rule, most: int) -> list[Move]:
        """The best conjunctions of a rule with any cached concept."""
        moves = []
        for mask in (0, 1, 2, 3):
            stored = 1 if mask == 2 else mask
            if mask & ~f.scope_of(parent.action) or stored not in self.concepts.stacks:
                continue
            raw = gains(self.screen.of_extensions(parent, mask, self.concepts.stacks[stored]))
            net = raw - np.repeat(self.concepts.costs[stored], 2)
            order = np.argsort(-net, kind="stable")[: 8 * most]
            distinct = np.sort(np.unique(raw[order].round(3), return_index=True)[1])
            for row in order[distinct[:most]]:
                concept = self.concepts.formulas[stored][row // 2]
                concept = f.swap(concept) if mask == 2 else concept
                body = f.conjoin(parent.body, f.negate(concept) if row % 2 else concept)
                if body != parent.body and self.allowed(body):
                    rule = Rule(parent.action, body)
                    moves.append(Move(raw[row] - self.cost(rule), rule))
        return top(moves, most)

    def additions(self, fit: Fit, elites: Sequence[Rule], rng: Random) -> list[Move]:
        """Edits of the current and the most promising rules, and conjunctions built greedily."""
        gains, actions = self.problem.addition_gains(fit), self.problem.actions
        current = [Rule(r.action, r.body) for r in fit.rules if r.body != f.TRUE]
        current = [rule for rule in current if rule.action in actions]
        known, edited = [*current, *elites], list(elites)
        mutate = Mutator(self.concepts, known, rng)
        for _ in range(self.settings.edits // 2 if known else 0):
            rule = rng.choice(current if current and rng.random() < 0.5 else known)
            edited.append(Rule(rule.action, mutate(rule)))
        for rule in current:
            edited += [Rule(rule.action, body) for body in reductions(rule.body)]
            takers = [other for other in actions if not f.free(rule.body) & ~f.scope_of(other)]
            edited += [Rule(other, rule.body) for other in some(takers, 8, rng)]
        pairs = [(a, b) for a, b in permutations(current, 2) if a.action == b.action]
        for first, second in some(pairs, 60, rng):
            edited += [Rule(first.action, body) for body in merges(first.body, second.body)]
        moves = self.score(gains, edited, 50)
        wide = 1 if self.vocabulary.relational else 3  # Tables are far cheaper to extend.
        parents = [*map(Rule, some(actions, 30, rng)), *some(current, 2 * wide, rng)]
        for _ in range(3):
            found = [
                self.extend(gains, parent, 6 * self.problem.thoroughness) for parent in parents
            ]
            moves += top([move for level in found for move in level], 20 * wide)
            leaders = top([move for level in found for move in level[:3]], 6 * wide)
            parents = [move.rule for move in leaders[:wide] + some(leaders[wide:], 2 * wide, rng)]
        return moves

    def scalings(self, fit: Fit, rng: Random) -> list[Move]:
        """Scaled rules. The kernel cannot screen them, so they go straight to the shortlist."""
        scales = self.vocabulary.scales if self.settings.scaled else ()
        plain = [Rule(action, f.TRUE, scale) for action in self.problem.actions for scale in scales]
        bodied = [r._replace(scale=s) for r in fit.rules if r.body != f.TRUE for s in scales]
        return [Move(0.0, rule) for rule in some(plain, 150, rng) + some(bodied, 30, rng)]

    def replacements(self, fit: Fit, index: int, rng: Random | None) -> list[Move]:
        """Better bodies for one rule. Without `rng`, only reductions and shifts are tried."""
        old = fit.rules[index]
        if old.scale:
            bodies = [*reductions(old.body), f.TRUE, *list(shifts(old.body, self.vocabulary))[::9]]
            return [Move(-1.0, old._replace(body=b), old) for b in bodies[:6] if b != old.body]
        gains = self.problem.replacement_gains(fit, index)
        bodies = [*reductions(old.body), *shifts(old.body, self.vocabulary)]
        moves = []
        if rng:
            mutate = Mutator(self.concepts, fit.rules, rng)
            bodies += [mutate(old) for _ in range(self.settings.edits // 6)]
            parts = f.parts_of("and", old.body)
            rests = [f.join("and", [p for p in parts if p != part]) for part in parts]
            for body in [old.body, *some(rests, 3, rng)]:
                moves += self.extend(gains, Rule(old.action, body), 2)
        moves += self.score(gains, [Rule(old.action, body) for body in bodies], 4)
        level = gains(self.screen.of_bodies(old.action, [old.body]))[0] - self.cost(old)
        better = top([move for move in moves if move.rule != old], 4)
        return [Move(move.gain - level, move.rule, old) for move in better]


def top(moves: Iterable[Move], most: int) -> list[Move]:
    unique: dict[tuple[Rule, Rule | None], Move] = {}
    for move in sorted(moves, key=lambda move: -move.gain):
        unique.setdefault((move.rule, move.replaces), move)
    return list(unique.values())[:most]


def some(items: Sequence[T], most: int, rng: Random) -> list[T]:
    return list(items) if len(items) <= most else rng.sample(items, most)
