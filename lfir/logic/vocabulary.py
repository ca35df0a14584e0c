"""The predicates that the search may try, and the small steps from one to another."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Formula, Junction, Literal, Quantified, Slope
from lfir.logic.terms import Predicate, Quantity, Term
from lfir.logic.thresholds import Thresholds

HALF_LIVES = (1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0)
_OPPOSITE = {"<=": ">", ">": "<=", "<": ">=", ">=": "<"}
_LONGEST_PAST_TEST = 3


@lru_cache(f.CACHED)
def family(predicate: Predicate) -> Predicate:
    """What a predicate tests, apart from its threshold and how far it looks back."""
    if isinstance(predicate, p.Compare) and predicate.op != "=":
        return replace(predicate, op=">", value=0.0)
    if isinstance(predicate, p.Past):
        test = f.map_literals(predicate.test, lambda x: x._replace(predicate=family(x.predicate)))
        return replace(predicate, test=test, span=0.0)
    return predicate


@dataclass(frozen=True)
class Vocabulary:
    """Building blocks for rules, made from the training steps alone.

    Attributes:
        arities: The predicates to propose.
        symmetric: Relations that hold both ways, so that their converse adds nothing.
        thresholds: Where each quantity can be cut.
        scales: The quantities that may scale a rule, each as its plainest slope.
        complete: Quantities that are never missing in training.
        spans: How far rules may look back, by unit.
        events: Literals that may join a test of the past. Outcomes are among them.
        outcomes: The names of the decision and of what follows it.
        alternatives: Whether the objects are a table's alternatives. Nothing quantifies over those.
        wide: Facts that are offered on three or four of an action's arguments.
        joins: Whether to propose joins of two relations beside the two-variable formulas.
        typed: Whether to build all rules from conditions that fit their objects' types. This
            includes joins, and reaches any of a wide action's arguments.
    """

    arities: Mapping[Predicate, int]
    symmetric: Collection[str] = ()
    thresholds: Mapping[Quantity, Thresholds] = field(default_factory=dict)
    scales: Sequence[Slope] = ()
    complete: Collection[Quantity] = ()
    spans: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    events: Sequence[Literal] = ()
    outcomes: Collection[str] = ()
    alternatives: bool = False
    wide: Sequence[p.Projection] = ()
    joins: bool = False
    typed: bool = False

    @cached_property
    def literals(self) -> dict[int, list[Literal]]:
        """Positive literals by the mask of slots that they use."""
        found: dict[int, list[Literal]] = {0: [], 1: [], 2: [], 3: []}
        for predicate, arity in self.arities.items():
            if arity == 0:
                found[0].append(Literal(predicate))
            elif arity == 1:
                found[1].append(Literal(predicate, (0,)))
                found[2] += [] if self.alternatives else [Literal(predicate, (1,))]
            else:
                found[3].append(Literal(predicate, (0, 1)))
                if not self._is_symmetric(predicate):
                    found[3].append(Literal(predicate, (1, 0)))
        return found

    @cached_property
    def in_scope(self) -> dict[int, list[Literal]]:
        """Positive literals that use no slot outside a mask."""
        return {
            scope: [x for mask, some in self.literals.items() if not mask & ~scope for x in some]
            for scope in range(4)
        }

    @cached_property
    def relational(self) -> bool:
        """Whether rules may quantify over objects."""
        return bool(self.literals[1] or self.literals[3]) and not self.alternatives

    @cached_property
    def looks_back(self) -> bool:
        """Whether any rule built from this could read an earlier step."""
        terms = [*self.arities, *(scale.quantity for scale in self.scales)]
        return any(term.looks_back for term in terms)

    def _is_symmetric(self, predicate: Predicate) -> bool:
        return isinstance(predicate, p.Fact) and predicate.name in self.symmetric

    def neighbours(self, literal: Literal) -> Iterator[Literal]:
        """The same test at nearby thresholds, over other stretches of the past, or of a past test
        that is a little wider or narrower."""
        test = literal.predicate
        found: list[Predicate] = []
        if isinstance(test, p.Compare):
            if test.quantity in self.thresholds and test.op != "=":
                op = ">" if ">" in test.op else "<="
                cuts = self.thresholds[test.quantity].near(test.value)
                found += [replace(test, op=op, value=cut) for cut in cuts]
            found += [replace(test, quantity=other) for other in self.variants(test.quantity)]
        if isinstance(test, p.Past) and self.spans:
            found.append(replace(test, unit="ever", span=0.0))
            found += [replace(test, unit=u, span=s) for u in self.spans for s in self.spans[u]]
            found += self._retested(test)
        return (literal._replace(predicate=other) for other in found if other is not test)

    def variants(self, quantity: Quantity) -> list[Quantity]:
        """A count or mean over the past with another memory, or of a wider or narrower test."""
        if not isinstance(quantity, p.Fading | p.Share | p.Count):
            return []
        found = self._retested(quantity)
        if isinstance(quantity, p.Fading | p.Share):
            found += [p.Share(quantity.test), *(p.Fading(quantity.test, h) for h in HALF_LIVES)]
        return [other for other in found if other is not quantity]

    def _retested(self, of_past: p.OfPast) -> list[Any]:
        parts = f.parts_of("and", of_past.test)
        tests = [f.join("and", [x for x in parts if x != part]) for part in parts]
        for part in parts:
            near = self.neighbours(part) if isinstance(part, Literal) else ()
            tests += [f.join("and", [new if x == part else x for x in parts]) for new in near]
        for event in self.events if len(parts) < _LONGEST_PAST_TEST else ():
            tests += [f.conjoin(*parts, event), f.conjoin(*parts, f.negate(event))]
        kept = [x for x in tests if x not in (f.TRUE, f.FALSE, of_past.test)]
        same = (0, 1)[: of_past.arity]
        return [replace(of_past, test=x) for x in kept if p.over_past(x) == (x, same)]

    def plain(self, formula: Formula) -> Formula:
        """The form that reads best: `x > 4` for `not x <= 4` where `x` is never missing, and one
        `previously` around all that is said of the previous step."""

        def turn(literal: Literal) -> Literal:
            match literal:
                case Literal(p.Compare(quantity, op, value), args, True) if op in _OPPOSITE:
                    if quantity in self.complete:
                        return Literal(p.Compare(quantity, _OPPOSITE[op], value), args)
            return literal

        return _one_previously(self._outward(f.map_literals(formula, turn), 1))

    def _outward(self, formula: Formula, newest: int) -> Formula:
        """Symmetric relations with the variable that was bound last in second place."""
        if isinstance(formula, Quantified):
            return f.quantify(formula.op, formula.var, self._outward(formula.body, formula.var))
        if isinstance(formula, Junction):
            return f.join(formula.op, [self._outward(part, newest) for part in formula.parts])
        if self._is_symmetric(formula.predicate) and len(set(formula.args)) == 2:
            return formula._replace(
                args=tuple(sorted(formula.args, key=lambda x: (x == newest, x)))
            )
        return formula

    def only(self, keep: Callable[[Term], bool]) -> Vocabulary:
        """Without the terms that are not to be kept."""
        return replace(
            self,
            arities={test: arity for test, arity in self.arities.items() if keep(test)},
            scales=[scale for scale in self.scales if keep(scale.quantity)],
            wide=[fact for fact in self.wide if keep(fact)],
            events=[event for event in self.events if keep(event.predicate)],
        )

    def without(self, names: Collection[str]) -> Vocabulary:
        """Only what reads none of these facts and columns."""
        barred = set(names)
        return self.only(lambda term: barred.isdisjoint(term.names))

    def of_the_present(self) -> Vocabulary:
        """Only what one relational state can say in two variables."""
        present = self.only(lambda term: not term.looks_back)
        return replace(present, spans={}, events=(), wide=(), joins=False, typed=False)

    def of_single_columns(self) -> Vocabulary:
        """Only what one column of a single row can say."""

        on_objects: set[Term] = {test for test, arity in self.arities.items() if arity}
        on_objects |= {scale.quantity for scale in self.scales if scale.args}

        def keep(term: Term) -> bool:
            return not term.looks_back and len(term.names) == 1 and term not in on_objects

        return replace(self.only(keep), spans={})


def _one_previously(formula: Formula) -> Formula:
    """`previously(a) and not previously(b)` as `previously(a and not b)`, which means the same."""
    parts = f.parts_of("and", formula)
    tests = {}
    for part in parts:
        match part:
            case Literal(p.Past(_, "steps", 1) as test, args, negated):
                inner = p.applied(test, args)
                tests[part] = f.negate(inner) if negated else inner
    # An object has a past only where it was present, so each slot needs a positive part.
    affirmed = f.join("and", [part for part in tests if not part.negated])
    together = f.join("and", tests.values())
    if len(tests) < 2 or affirmed == f.TRUE or f.free(affirmed) != f.free(together):
        return formula
    if not f.is_pairwise(together):
        return formula
    return f.conjoin(p.past(together), *(part for part in parts if part not in tests))
