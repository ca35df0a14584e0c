"""Random rules, and choices that follow them."""

from collections.abc import Collection
from dataclasses import replace
from random import Random
from string import ascii_lowercase

import numpy as np

from lfir.data.demonstrations import Demonstrations, feature
from lfir.logic import formula as f
from lfir.logic.formula import Action, Formula, Literal, Ramp, Rule, Slope
from lfir.logic.packed import Array
from lfir.logic.predicates import Fact, Fading, Learned, OfPast
from lfir.logic.tokens import join_of, narrowed, scales_of
from lfir.logic.vocabulary import Vocabulary

_TRIES = 12
_LARGEST = 11  # Nodes.
_MATTERS = 0.08  # A part of a rule must change this share of the options on which it fires.


def random_name(rng: np.random.Generator) -> str:
    return "".join(rng.choice(list(ascii_lowercase + "_"), rng.integers(5, 13)))


class Planter:
    """Draws rules that fire neither too seldom nor too often, and have no idle part."""

    def __init__(self, data: Demonstrations, vocabulary: Vocabulary, rng: Random) -> None:
        self.data = data
        self.vocabulary = vocabulary
        self.rng = rng
        self.options = data.decisions[0].options
        self.closures = rng.choice([0.0, 0.1, 0.4])

    def rule(self, action: Action) -> Rule | None:
        """None if no try gave a good one."""
        depth = self.rng.choice([0, 1, 1, 2, 2, 3, 3]) * self.vocabulary.relational
        branching = self.rng.choice([0.1, 0.4, 0.7])
        return self._good(action, depth, branching, range(1, _LARGEST + 1))

    def chain(self, action: Action, depth: int) -> Rule | None:
        """As `rule`, with exactly so many nested quantifiers around one test."""
        return self._good(action, depth, 0.0, [3 * depth + 1])

    def _good(
        self, action: Action, depth: int, branching: float, sizes: Collection[int]
    ) -> Rule | None:
        options = len(self.options.groundings[action].where)
        for _ in range(_TRIES):
            rule = Rule(action, self._formula(f.scope_of(action), None, depth, branching))
            plain = rule.body in (f.TRUE, f.FALSE)
            if plain or f.size(rule.body) not in sizes or not self._bears(rule):
                continue
            fires = self._fires(rule)
            rarer = min(fires.sum(), options - fires.sum())
            if rarer < 0.08 * min(options, 4 * len(self.data)):
                continue
            changes = ((self._fires(x) != fires).sum() for x in _without_a_literal(rule))
            if all(change > _MATTERS * rarer for change in changes):
                return rule
        return None

    def scaled(self, action: Action) -> Rule | None:
        """A slope or a ramp; sometimes under a condition, or on a narrower past."""
        rng = self.rng
        slopes = [x for x in scales_of(self.vocabulary, [action]) if len(x.args) == action.arity]
        if not slopes:
            return None
        forms = [type(x.quantity) for x in slopes]
        form = rng.choice(forms if rng.random() < 0.5 else [*dict.fromkeys(forms)])
        slope = rng.choice([x for x in slopes if type(x.quantity) is form])
        if isinstance(slope.quantity, OfPast) and rng.random() < 0.3:
            event = rng.choice(self.vocabulary.events)
            test = f.negate(event) if rng.random() < 0.4 else event
            slope = narrowed(slope, test, self.vocabulary)
        body = self._formula(0, None, 0, 0) if rng.random() < 0.2 else f.TRUE
        rule = Rule(action, body, self._renumbered(slope))
        return rule if self.spread(rule) > 1e-3 else None

    def _renumbered(self, slope: Slope) -> Slope | Ramp:
        """With other rates than the grammar's coarse ones, or as a ramp."""
        rng, quantity = self.rng, slope.quantity
        if isinstance(quantity, Learned):
            return slope._replace(
                quantity=replace(quantity, rate=quantity.rate * rng.uniform(0.4, 1))
            )
        if isinstance(quantity, Fading):
            return slope._replace(quantity=replace(quantity, half_life=rng.uniform(1, 6)))
        values = self.data.states.values(quantity)
        if quantity.takes_ramps and rng.random() < 0.4 and np.isfinite(values).any():
            low, high = np.nanquantile(values, sorted([rng.random(), rng.random()]))
            return Ramp(quantity, slope.args, low, high) if low < high else slope
        return slope

    def spread(self, rule: Rule) -> float:
        """The standard deviation of a rule's value among a step's options, where that matters."""
        options = self.options
        values = feature(rule, self.data.states, options).dense(len(options))
        if not rule.scale:
            return 1.0 if rule.action not in options.graded else float(values.std()) + 1e-9
        basis = feature(Rule(rule.action), self.data.states, options).dense(len(options))
        values, basis = (
            x - (options.per_step(x) / np.diff(options.starts))[options.step]
            for x in (values, basis)
        )
        return float(np.std(values - basis * (values @ basis) / (basis @ basis + 1e-9)))

    def _bears(self, rule: Rule) -> bool:
        return rule.action != f.ANY_ACTION or bool(f.free(rule.body))

    def _fires(self, rule: Rule) -> Array:
        fires = np.zeros(len(self.options), bool)
        fires[feature(rule, self.data.states, self.options).where] = True
        return fires

    def _formula(self, scope: int, newest: int | None, depth: int, branching: float) -> Formula:
        """One with `depth` nested quantifiers, about the slot that was bound last, if any."""
        rng = self.rng
        if rng.random() < branching:
            depths = depth, rng.choice([0, 0, rng.randint(0, depth)])
            parts = [self._formula(scope, newest, x, branching / 2) for x in depths]
            return f.join("and" if rng.random() < 0.75 else "or", parts)
        if scope == 3 and newest is None and self.vocabulary.joins and rng.random() < 0.2:
            return join_of(self._literal(3), self._literal(3))
        if not depth:
            masks = [m for m in range(4) if not m & ~scope and self.vocabulary.literals[m]]
            masks = [m for m in masks if newest is None or m >> newest & 1]
            literal = self._literal(rng.choice(masks))
            return f.negate(literal) if rng.random() < 0.4 else literal
        op = "exists" if rng.random() < 0.65 else "forall"
        if not scope or (newest is None and rng.random() < 0.04):
            return f.guarded(op, 0, self._literal(1), self._formula(1, 0, depth - 1, branching))
        kept = newest if newest is not None else rng.randrange(scope.bit_length())
        bare = depth == 1 and rng.random() < 0.12
        rest = self._formula(3, 1 - kept, depth - 1, branching / 2)
        rest = (f.TRUE if op == "exists" else f.FALSE) if bare else rest
        return f.guarded(op, 1 - kept, self._literal(3), rest)

    def _literal(self, mask: int) -> Literal:
        offered = self.vocabulary.literals[mask]
        plain = [x for x in offered if isinstance(x.predicate, Fact) and not x.predicate.closure]
        wanted = self.vocabulary.relational and self.rng.random() > self.closures
        return self.rng.choice(plain if plain and wanted else offered)


def _without_a_literal(rule: Rule) -> list[Rule]:
    """The rule with each literal in turn made true, and made false."""
    places = [i for i, node in enumerate(f.walk(rule.body)) if isinstance(node, Literal)]
    bodies = [f.replace_at(rule.body, i, value) for i in places for value in (f.TRUE, f.FALSE)]
    return [rule._replace(body=body) for body in bodies]


def choices(
    data: Demonstrations, rules: dict[Rule, Array], attentive: Array, noise: Array
) -> Array:
    """(S,) the options chosen under rules with a weight for each step (S,), and Gumbel noise (P,).

    Where a step is not `attentive` (S,), the noise alone decides.
    """
    options = data.decisions[0].options
    scores = noise.copy()
    for rule, weights in rules.items():
        where, values = feature(rule, data.states, options)
        scores[where] += (weights * attentive)[options.step[where]] * values
    return options.best(scores)
