"""Proposes rules for wide actions, and rules that join relations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from random import Random

import numpy as np

from lfir.choice.problem import Problem
from lfir.logic import formula as f
from lfir.logic.formula import Action, Formula, Junction, Literal, Quantified, Rule
from lfir.logic.packed import Array
from lfir.logic.vocabulary import Vocabulary
from lfir.search.concepts import Concepts
from lfir.search.conditions import Conditions, Placed
from lfir.search.cost import Cost
from lfir.search.edits import shifts
from lfir.search.options import MixedScreen, OptionScreen
from lfir.search.proposals import Gains, Move, Proposer, top
from lfir.search.settings import SearchSettings

Ranges = Mapping[int, Array]
"""For each slot in scope, (N, W) the objects that can stand there."""

_LARGEST_ASIDE = 4  # Nodes in a condition that says nothing of the action's objects.


@lru_cache(f.CACHED)
def _is_plain(body: Formula) -> bool:
    """Whether it is made of literals, `and`, `exists` and `not exists` alone.

    Among so many formulas, some roundabout one fits any accident of the data. So each variable
    must be brought in by a fact that holds of it, and an `or` must be written as two rules.
    """
    if isinstance(body, Literal):
        return True
    if isinstance(body, Junction):
        denials = sum(isinstance(x, Quantified) and x.op == "forall" for x in body.parts)
        disguised = denials == len(body.parts)  # "Neither ... nor" is an `or` with its sign turned.
        return body.op == "and" and not disguised and all(map(_is_plain, body.parts))
    inner = body.body if body.op == "exists" else f.negate(body.body)
    parts = f.parts_of("and", inner)
    affirmed = [x for x in parts if not (x.negated if isinstance(x, Literal) else x.op == "forall")]
    if f.free(body):
        return any(f.free(part) & f.free(body) for part in affirmed) and _is_plain(inner)
    return bool(affirmed) and f.size(body) <= _LARGEST_ASIDE and _is_plain(inner)


class TypedProposer(Proposer):
    """Builds and edits rules from typed `Conditions`, and scores them option by option."""

    screen: OptionScreen

    def __init__(
        self,
        problem: Problem,
        concepts: Concepts,
        cost: Cost,
        settings: SearchSettings,
        threads: int,
    ) -> None:
        super().__init__(problem, concepts, cost, settings, threads)
        self.screen = OptionScreen(problem, threads)
        self.conditions = Conditions(self.screen, cost)

    def allowed(self, body: Formula) -> bool:
        return super().allowed(body) and f.is_evaluable(body) and _is_plain(body)

    def extend(self, gains: Gains, parent: Rule, most: int, scaled: bool = False) -> list[Move]:
        return self.conjoined(gains, parent, most, self.conditions.on(parent.action))

    def conjoined(self, gains: Gains, parent: Rule, most: int, offered: Placed) -> list[Move]:
        """The best conjunctions of a rule with some conditions, or with their negations."""
        conditions, truths, costs = offered
        raw = gains(self.screen.of_truths(parent.action, parent.body, truths, negations=True))
        order = np.argsort(np.repeat(costs, 2) - raw, kind="stable")[: 8 * most]
        distinct = np.sort(np.unique(raw[order].round(3), return_index=True)[1])
        moves = []
        for row in order[distinct[:most]]:
            condition = conditions[row // 2]
            body = f.conjoin(parent.body, f.negate(condition) if row % 2 else condition)
            if body != parent.body and self.allowed(body):
                rule = Rule(parent.action, body)
                moves.append(Move(raw[row] - self.cost(rule), rule))
        return top(moves, most)

    def shifts(self, body: Formula) -> Iterator[Formula]:
        """Thresholds and spans move as ever. A literal gives way only to one on like objects."""
        conditions = self.conditions

        def others(literal: Literal) -> list[Formula]:
            if not 0 < len(literal.args) == len(set(literal.args)) <= 2:
                return []
            ranges = [conditions.range(literal._replace(negated=False), x) for x in literal.args]
            if len(ranges) == 2:
                found = conditions.leading(conditions.links, *ranges)
            else:
                literals = self.vocabulary.literals[1]
                found = [x for x in literals if (conditions.range(x) & ranges[0]).any()]
            renamed = [f.rename(other, literal.args) for other in found]
            return [f.negate(other) if literal.negated else other for other in renamed]

        return shifts(body, self.vocabulary, others)

    def mutator(self, donors: Sequence[Rule], rng: Random) -> Callable[[Rule], Formula]:
        refine = Refiner(self.conditions, rng)

        def mutate(rule: Rule) -> Formula:
            ranges = dict(enumerate(self.screen.cells(rule.action).ranges))
            return refine(rule.body, ranges) if ranges else rule.body

        return mutate


class JoinProposer(Proposer):
    """Proposes as the two-variable search does, and also joins an action's two objects."""

    def __init__(
        self,
        problem: Problem,
        concepts: Concepts,
        cost: Cost,
        settings: SearchSettings,
        threads: int,
    ) -> None:
        super().__init__(problem, concepts, cost, settings, threads)
        self.typed = TypedProposer(problem, concepts, cost, settings, threads)
        self.screen = MixedScreen(self.typed.screen)

    def allowed(self, body: Formula) -> bool:
        return super().allowed(body) and f.is_evaluable(body)

    def extend(self, gains: Gains, parent: Rule, most: int, scaled: bool = False) -> list[Move]:
        moves = super().extend(gains, parent, most, scaled)
        if parent.action.arity == 2:
            offered = self.typed.conditions.joins_on(parent.action)
            joins = self.typed.conjoined(gains, parent, most, offered)
            # A join is harder to read, so it must do better than all that is plainer.
            bar = max([0.0, *(move.gain for move in moves)])
            moves += [move for move in joins if move.gain > bar]
        return top(moves, most)

    def shifts(self, body: Formula) -> Iterator[Formula]:
        return super().shifts(body) if f.is_narrow(body) else self.typed.shifts(body)

    def mutator(self, donors: Sequence[Rule], rng: Random) -> Callable[[Rule], Formula]:
        narrow = super().mutator([rule for rule in donors if f.is_narrow(rule.body)], rng)
        typed = self.typed.mutator(donors, rng)
        return lambda rule: narrow(rule) if f.is_narrow(rule.body) else typed(rule)


def proposer_for(
    vocabulary: Vocabulary, actions: Sequence[Action], given: Sequence[Rule]
) -> type[Proposer]:
    """The quickest proposer that can handle a search's rules."""
    if vocabulary.typed:
        return TypedProposer
    joins = vocabulary.joins and any(action.arity == 2 for action in actions)
    return JoinProposer if joins or not all(f.is_narrow(x.body) for x in given) else Proposer


class Refiner:
    """Random edits that keep to the variables' types.

    Most of them say more about one variable: that a concept holds of it, or that a relation ties
    it to another. Tying a quantified variable to a second argument makes a join.
    """

    def __init__(self, conditions: Conditions, rng: Random) -> None:
        self.conditions = conditions
        self.rng = rng

    def __call__(self, node: Formula, ranges: Ranges, focus: int | None = None) -> Formula:
        """Edit a formula or one of its parts. `focus` is the slot that was bound last, if any."""
        rng = self.rng
        roll = rng.random()
        if isinstance(node, Quantified) and node.op == "forall":
            return f.negate(self(f.negate(node), ranges, focus))
        if isinstance(node, Junction) and node.parts and roll < 0.7:
            (part,) = rng.choices(node.parts, [f.size(part) for part in node.parts])
            rest = [other for other in node.parts if other != part]
            return f.join(node.op, [*rest, self(part, ranges, focus)])
        if isinstance(node, Quantified) and roll < 0.75:
            slot = max(ranges) + 1
            body = f.moved(node.body, node.var, slot)
            inner = self(body, {**ranges, slot: self._range(body, slot)}, slot)
            return f.quantify("exists", slot, inner)
        slots = f.free_slots(node) or tuple(ranges)
        slot = rng.choice(slots) if focus is None or focus not in slots else focus
        roll = rng.random()
        if roll < 0.2 and f.free(node):
            return self._one_step_away(node, ranges, rng.choice(slots))
        fresh = self._about(slot, ranges)
        if roll < 0.35:
            return fresh
        return f.conjoin(node, fresh)

    def _range(self, body: Formula, slot: int) -> Array:
        objects = self.conditions.present
        for part in f.parts_of("and", body):
            if isinstance(part, Literal) and slot in part.args and not part.negated:
                objects = objects & self.conditions.range(part, slot)
        return objects

    def _pick(self, formulas: Sequence[Formula]) -> Formula:
        """One of them, the cheap ones more often."""
        return formulas[int(len(formulas) * self.rng.random() ** 2)] if formulas else f.TRUE

    def _about(self, slot: int, ranges: Ranges) -> Formula:
        """A concept of one variable, or a relation from it to another; or the denial of either."""
        conditions = self.conditions
        others = [other for other in ranges if other != slot]
        plain = self.rng.random() < 0.6
        if others and self.rng.random() < 0.45:
            other = self.rng.choice(others)
            pool = conditions.links if plain else conditions.relations
            if fitting := conditions.leading(pool, ranges[slot], ranges[other]):
                relation = f.rename(self._pick(fitting), (slot, other))
                return f.negate(relation) if self.rng.random() < 0.2 else relation
        pool = conditions.simple if plain else conditions.concepts
        concept = f.rename(self._pick(conditions.splitting(pool, ranges[slot])), (slot,))
        return f.negate(concept) if self.rng.random() < 0.5 else concept

    def _one_step_away(self, node: Formula, ranges: Ranges, slot: int) -> Formula:
        """Say the same of an object that is related to this variable, or to another."""
        conditions = self.conditions
        anchor = slot if self.rng.random() < 0.7 else self.rng.choice(list(ranges))
        new = max(ranges) + 1
        link = self._pick(conditions.leading(conditions.links, ranges[anchor], ranges[slot]))
        op = "exists" if self.rng.random() < 0.7 else "forall"
        return f.guarded(op, new, f.rename(link, (anchor, new)), f.moved(node, slot, new))
