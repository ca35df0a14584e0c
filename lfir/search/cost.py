"""The evidence, in nats, that a rule must bring: about the length of its description."""

import math
from functools import lru_cache

from lfir.logic.formula import (
    CACHED,
    CLOSURES,
    COMPARISONS,
    Formula,
    Junction,
    Literal,
    Rule,
    literals,
)
from lfir.logic.vocabulary import Vocabulary, family

# These small extras break ties toward what reads most easily.
_NEGATION, _CLOSURE, _CHOICE, _FURTHER = 0.02, 0.3, 1.0, 2.0


class Cost:
    """Prices rules by the number of alternatives among which each part was chosen."""

    def __init__(self, vocabulary: Vocabulary, steps: float, penalty: float) -> None:
        self.vocabulary, self.penalty = vocabulary, penalty
        general = [x for x in vocabulary.in_scope[3] if not any(x.places)]
        families = {(family(x.predicate), x.args) for x in general}
        simple = sum(p.when == "now" and not p.change for p, _ in families)
        self._simple = math.log(2 * max(simple, 2))
        self._any = math.log(2 * max(len(families), 2)) + 0.1
        self._rows = not vocabulary.relational
        self._weight = math.log(max(steps, 2)) / 2
        # On few states most formulas coincide, so a body was chosen among fewer alternatives.
        self._share = 0.5 if vocabulary.few_states else 1.0
        self.formula = lru_cache(CACHED)(self._formula)

    def __call__(self, rule: Rule) -> float:
        if rule.is_intercept:
            return 0.0
        scale = self._simple + _CHOICE if rule.scale else 0.0
        # On a row, several short rules read better than one long one that fits about as well.
        further = max(len(literals(rule.body)) - 1, 0) if self._rows else 0
        full = self._weight + self.formula(rule.body) + scale + _FURTHER * further
        # A low penalty admits more rules, but does not make their further conditions cheaper.
        return full + (self.penalty - 1) * (self._weight + self._simple)

    def _formula(self, formula: Formula) -> float:
        if isinstance(formula, Literal):
            return self._share * self._literal(formula)
        if isinstance(formula, Junction):
            return sum(map(self.formula, formula.parts))
        return self._share * _CHOICE + self.formula(formula.body)

    def _literal(self, literal: Literal) -> float:
        p = literal.predicate
        cost = self._simple if p.when == "now" and not p.change else self._any
        cost += _NEGATION * literal.negated + _CLOSURE * (p.test in CLOSURES)
        cost += _CHOICE * (p.when == "hours" or p.span > 1)
        cost += _CHOICE * sum(map(bool, literal.places))
        cuts = self.vocabulary.thresholds.get((p.name, p.change))
        if cuts and p.test in COMPARISONS and not (p.change and p.value == 0):
            cost += _CHOICE + cuts.precision(float(p.value)) / 2
        return cost
