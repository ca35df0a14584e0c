"""The evidence, in nats, that a rule must bring: about the length of its description.

A weight costs half the logarithm of the number of steps, as in Schwarz's criterion. Each test
costs the logarithm of the number of tests that could have stood in its place.

Main effects, the rules on a single recorded value, are cheaper. There are few of them, and where
k are in use already the odds that another one matters are about k + 1 times as high. So data in
which many things matter a little gets many gentle rules, and data in which nothing does gets none.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from lfir.data.demonstrations import Options
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import CACHED, Formula, Junction, Literal, Ramp, Rule, Scale
from lfir.logic.packed import Array
from lfir.logic.terms import Term
from lfir.logic.vocabulary import Vocabulary, family
from lfir.search.dependence import Dependence

# These small extras break ties toward what reads most easily.
_NEGATION = 0.02
_CLOSURE = 0.3
_CHOICE = 1.0
_FURTHER = 2.0
_RAMP = 1.25
_STEP = 1.5
_FEW_VALUES = 3
_BARRED = 1e9
_MAIN_EFFECT = 1.5  # Schwarz's price is for a weight that could be anything; these are moderate.


@lru_cache(CACHED)
def _tier(term: Term) -> int:
    """0 for what a step records, 1 for its past and its changes, 2 for sums and pairs.

    A test is priced among those of its own tier and below, so that the many elaborate ones do not
    make the plain ones dearer.
    """
    match term:
        case p.Past(Literal(p.Fact()), unit, span) if unit == "ever" or (unit, span) == (
            "steps",
            1,
        ):
            return 0  # That something has happened is as plain as a value.
    inner = term.quantity if isinstance(term, p.Compare) else term
    if isinstance(inner, p.Pair | p.Count | p.Share | p.Fading | p.Since):
        return 2
    return int(inner.looks_back)


def is_main_effect(rule: Rule) -> bool:
    """Whether a rule is one test, slope or ramp on a value that the step records."""
    return len(rule.terms) == 1 and _tier(rule.terms[0]) == 0


def _intricacy(rule: Rule) -> float:
    """How many conditions a reader must hold in mind beyond the first."""
    terms = [t.quantity if isinstance(t, p.Compare) else t for t in rule.terms]
    inner = sum(max(len(t.parts) - 1, 0) for t in terms if isinstance(t, p.OfPast | p.Pair))
    either = sum(isinstance(x, Junction) and x.op == "or" for x in f.walk(rule.body))
    conditional = bool(rule.scale) and rule.body != f.TRUE
    sums = sum(_tier(t) == 2 for t in terms) if len(terms) > 1 else 0
    return len(terms) - 1 + inner / 3 + either / 2 + conditional + sums


def _at_any_time(rule: Rule) -> Rule:
    """A yes/no decision's rule, less the condition that the answer has never been yes."""
    first_time = f.negate(p.past(Literal(p.Fact(rule.action.name)), "ever", 0.0))
    parts = f.parts_of("and", rule.body)
    if first_time not in parts:
        return rule
    return rule._replace(body=f.join("and", [part for part in parts if part != first_time]))


def informative_steps(options: Options, counts: Array) -> float:
    """All the steps; but where one plain action is the rule, twice the exceptions.

    A weight is estimated from the rarer outcome, so a rare action's rules need less evidence.
    """
    taken = np.bincount(options.kind, counts, len(options.actions))
    if any(action.arity for action in options.actions):
        return float(taken.sum())
    return float(min(taken.sum(), 2 * (taken.sum() - taken.max())))


class Cost:
    """Prices rules.

    Args:
        vocabulary: The tests among which the search chooses.
        steps: How many steps carry information; see `informative_steps`.
        penalty: Multiplies the price of the simplest rule.
        dependence: If given, a test pays more the more it merely tells groups apart.
        direct: False for reward rules. Their effects on behaviour overlap so much that favouring
            main effects or slopes would let several wrong rules stand in for one right one.

    Attributes:
        formula: Prices a body.
        plain: Prices it as if the steps were independent. Unlike `formula`, it never changes.
        bars: Tells the rules that no evidence can pay for.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        steps: float,
        penalty: float,
        dependence: Dependence | None = None,
        direct: bool = True,
    ) -> None:
        self.vocabulary = vocabulary
        self.penalty = penalty
        self.bars: Callable[[Rule], bool] | None = None
        self.dependence = dependence
        general = [x for x in vocabulary.in_scope[3] if not any(x.places)]
        families = {(family(x.predicate), x.args) for x in general}
        self._values = Counter(x.column for x, _ in families if isinstance(x, p.Category))
        # A category with many values counts as three tests, and each of its values costs more.
        tiers = Counter(_tier(test) for test, _ in families)
        tiers[0] -= sum(max(count - _FEW_VALUES, 0) for count in self._values.values())
        totals = [sum(tiers[lower] for lower in range(tier + 1)) for tier in range(3)]
        self._names = [math.log(2 * max(n, 2)) + 0.1 * tier for tier, n in enumerate(totals)]
        self._rows = not vocabulary.relational
        self._weight = math.log(max(steps, 2)) / 2
        self._direct = direct
        self._further = max(_FURTHER, math.sqrt(steps) / 10)
        self._main_effects = 0
        self._forget()
        self.plain = (
            Cost(vocabulary, steps, penalty, None, direct).formula if dependence else self.formula
        )

    def adapt(self, rules: Sequence[Rule], policy: Array) -> bool:
        """Take account of the best rules so far and their policy. Returns whether prices moved."""
        count = sum(map(is_main_effect, rules)) if self._rows else 0
        moved = bool(self.dependence and self.dependence.update(policy))
        if moved := moved or count != self._main_effects:
            self._main_effects = count
            self._forget()
        return moved

    def _forget(self) -> None:
        self.formula = lru_cache(CACHED)(self._formula)
        self._rule = lru_cache(CACHED)(self._price)

    def __call__(self, rule: Rule) -> float:
        return self._rule(rule)

    def _price(self, rule: Rule) -> float:
        if rule.is_intercept:
            return 0.0
        if self.bars and self.bars(rule):
            return _BARRED
        rest = _at_any_time(rule)
        if rest != rule and not rest.is_intercept:
            # Many things are done only once, so this test was not picked from among them all.
            return self(rest) + _FURTHER
        full = self._weight + self.formula(rule.body)
        if rule.scale:
            plain = self._term(rule.scale.quantity) + self.shape(rule.scale)
            full += self._for_groups(rule.scale.quantity, plain)
        if self._rows and not self._direct:
            full += _FURTHER * max(len(f.literals(rule.body)) - 1, 0)
        elif self._rows:
            # Several short rules read better than one long one that fits about as well.
            intricacy = _intricacy(rule)
            full += self._further * intricacy * (3 + intricacy) / 4
            if is_main_effect(rule):
                common = min(math.log(1 + self._main_effects), self._names[0] - _CHOICE)
                full -= self.design_effect(rule) * (min(_MAIN_EFFECT, self._weight / 2) + common)
        # A low penalty admits more rules, but does not make their further conditions cheaper.
        return max(
            full + (self.penalty - 1) * (self._weight + self._names[0]),
            full * min(self.penalty, 1) / 2,
        )

    def design_effect(self, rule: Rule) -> float:
        """By what factor the rule's chance gains exceed those of independent steps."""
        found = map(self.dependence.design_effect, rule.terms) if self.dependence else ()
        return max(found, default=1.0)

    def shape(self, scale: Scale) -> float:
        """What it costs to say where a ramp starts and ends, or that it is a slope."""
        if not isinstance(scale, Ramp):
            return _CHOICE
        known = self.vocabulary.thresholds.get(scale.quantity)
        fine = sum(known.precision(end) for end in (scale.start, scale.end)) if known else 0.0
        return _RAMP + fine / 4 + _NEGATION * (scale.start > scale.end)

    def _formula(self, formula: Formula) -> float:
        if isinstance(formula, Literal):
            return self._for_groups(formula.predicate, self._literal(formula))
        if isinstance(formula, Junction):
            return sum(map(self.formula, formula.parts))
        return _CHOICE + self.formula(formula.body)

    def _for_groups(self, term: Term, cost: float) -> float:
        """Chance gains are larger by the design effect, so the evidence has to be too."""
        effect = self.dependence.design_effect(term) if self.dependence else 1.0
        if effect == 1:
            return cost
        assert self.dependence
        return cost + (effect - 1) * (cost + math.log(self.dependence.groups) / 2)

    def _literal(self, literal: Literal) -> float:
        named = _CHOICE * sum(map(bool, literal.places))
        return self._term(literal.predicate) + _NEGATION * literal.negated + named

    def _term(self, term: Term) -> float:
        return self._names[_tier(term)] + self._detail(term)

    def _detail(self, term: Term) -> float:
        """Beyond which test it is: its threshold, its span, and any further tests in its past."""
        match term:
            case p.Fact(_, closure):
                return _CLOSURE * bool(closure)
            case p.Category(column):
                return math.log(max(self._values[column] / _FEW_VALUES, 1))
            case p.Compare(quantity, op, value):
                natural = value == 0 and isinstance(quantity, p.Change | p.Difference)
                known = self.vocabulary.thresholds.get(quantity)
                cut = _CHOICE + (known.precision(value) / 2 if known else _CHOICE)
                # A step can be put just where luck wants it, which a ramp cannot.
                cut += _STEP * bool(self._direct and known and known.spread > 3 * known.resolution)
                return self._detail(quantity) + (0.0 if natural or op == "=" else cut)
            case p.OfPast(test):
                inner = f.literals(test)
                cost = sum(self._detail(x.predicate) + _NEGATION * x.negated for x in inner)
                cost += math.log(2 * len(self.vocabulary.events) + 2) * (len(inner) - 1)
                far = isinstance(term, p.Past) and (term.unit == "hours" or term.span > 1)
                return cost + _CHOICE * (far or isinstance(term, p.Fading))
        return 0.0
