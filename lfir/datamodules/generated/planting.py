"""Random rules, and choices that follow them."""

from dataclasses import replace
from random import Random

import numpy as np

from lfir.data.demonstrations import Decision, Demonstrations, feature, logits
from lfir.logic import formula as f
from lfir.logic.formula import Action, Formula, Literal, Rule
from lfir.logic.predicates import Fact
from lfir.logic.vocabulary import Vocabulary

_TRIES = 12
_MATTERS = 0.08  # A part of a rule must change this share of the options on which it fires.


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
        options = len(self.options.groundings[action].where)
        for _ in range(_TRIES):
            rule = Rule(action, self._formula(f.scope_of(action), None, depth, branching))
            if rule.body in (f.TRUE, f.FALSE) or f.size(rule.body) > 11:
                continue
            fires = self._fires(rule)
            rarer = min(fires.sum(), options - fires.sum())
            if rarer < 0.08 * min(options, 4 * len(self.data)):
                continue
            changes = ((self._fires(x) != fires).sum() for x in _without_a_literal(rule))
            if all(change > _MATTERS * rarer for change in changes):
                return rule
        return None

    def _fires(self, rule: Rule) -> np.ndarray:
        return feature(rule, self.data.states, self.options).dense(len(self.options)) > 0

    def _formula(self, scope: int, newest: int | None, depth: int, branching: float) -> Formula:
        """One with `depth` nested quantifiers, about the slot that was bound last, if any."""
        rng = self.rng
        if rng.random() < branching:
            depths = depth, rng.choice([0, 0, rng.randint(0, depth)])
            parts = [self._formula(scope, newest, x, branching / 2) for x in depths]
            return f.join("and" if rng.random() < 0.75 else "or", parts)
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


def follow(
    data: Demonstrations, rules: dict[Rule, float], lapses: float, rng: np.random.Generator
) -> Demonstrations:
    """The same steps with choices drawn from the rules, and in a share `lapses` at random."""
    options = data.decisions[0].options
    scores = logits(list(rules), list(rules.values()), data.states, options)
    scores *= (rng.random(options.steps) >= lapses)[options.step]
    chosen = options.best(scores + rng.gumbel(size=len(options)))
    return replace(data, decisions=(Decision(options, chosen),))
