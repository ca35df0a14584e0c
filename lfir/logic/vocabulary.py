"""The predicates that the search may try, and the small steps from one to another."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Action, Formula, Junction, Literal, Quantified, Slope
from lfir.logic.terms import Predicate, Quantity, Term
from lfir.logic.thresholds import Thresholds

HALF_LIVES = (1.0, 3.0, 10.0, 30.0)
RATES = (0.1, 0.3, 1.0)
FORGETTINGS = (0.0, 0.03, 0.1, 0.3)
"""Coarse values, from which the fit of each goes on."""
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
        memories: The ways to remember the past; the plainest first.
        targets: What may be learned, each with the starts to try.
        taken: By head, the tests that its action, or else a rival, was taken at a step.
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
    memories: Sequence[p.Memory] = (p.EPISODE,)
    targets: Mapping[Quantity, tuple[float, ...]] = field(default_factory=dict)
    taken: Mapping[Action, Sequence[Formula]] = field(default_factory=dict)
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
        return bool(self.targets and self.taken) or any(term.looks_back for term in terms)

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
            others = [*self.remembered(test.quantity), *self.retested(test.quantity)]
            found += [replace(test, quantity=other) for other in others]
        if isinstance(test, p.Past) and self.spans:
            found.append(replace(test, unit="ever", span=0.0))
            units = ["steps"] if test.memory.across else self.spans
            found += [replace(test, unit=u, span=s) for u in units for s in self.spans.get(u, ())]
            found += [*self.remembered(test), *self.retested(test)]
        return (literal._replace(predicate=other) for other in found if other is not test)

    def learned(self, head: Action) -> list[p.Learned]:
        """The values that a rule about an action could rest on, one of each target and memory."""
        return [
            p.Learned(when, target, RATES[1], 0.0, starts[0], memory=memory)
            for when in self.taken.get(head, ())
            for target, starts in self.targets.items()
            for memory in self.memories
            if target.arity <= f.free(when).bit_count()
            and not (memory.across and isinstance(target, p.Next))
        ]

    def remembered(self, term: Term) -> list[Any]:
        """A term of the past with another memory: of other steps, or longer or shorter."""
        if not isinstance(term, p.Earlier):
            return []
        within = getattr(term, "unit", "") == "hours"
        within |= isinstance(term, p.Learned) and isinstance(term.target, p.Next)
        found: list[Term] = [
            replace(term, memory=x) for x in self.memories if not (x.across and within)
        ]
        if isinstance(term, p.Fading | p.Share):
            found.append(p.Share(term.test, memory=term.memory))
            found += [p.Fading(term.test, x, memory=term.memory) for x in HALF_LIVES]
        if isinstance(term, p.Learned):
            found += [replace(term, rate=x) for x in RATES]
            found += [replace(term, forgetting=x) for x in FORGETTINGS]
            found += [replace(term, start=x) for x in self.targets.get(term.target, ())]
            alike = [x for x in self.targets if x.names == term.target.names]
            found += [replace(term, target=x, start=0.0) for x in alike]
        return [other for other in found if other is not term and not self.is_roundabout(other)]

    def retested(self, term: Term) -> list[Any]:
        """A term of the past with a test that is a little wider or narrower."""
        if not isinstance(term, p.Past | p.Fading | p.Share | p.Count | p.Learned):
            return []
        parts = f.parts_of("and", term.test)
        tests = [f.join("and", [x for x in parts if x != part]) for part in parts]
        for part in parts:
            near = self.neighbours(part) if isinstance(part, Literal) else ()
            tests += [f.join("and", [new if x == part else x for x in parts]) for new in near]
        for event in self.events if len(parts) < _LONGEST_PAST_TEST else ():
            tests += [f.conjoin(*parts, event), f.conjoin(*parts, f.negate(event))]
        kept = [x for x in tests if x not in (f.TRUE, f.FALSE, term.test)]
        same = f.free_slots(term.test)
        found = (replace(term, test=x) for x in kept if p.over_past(x) == (x, same))
        return [other for other in found if not self.is_roundabout(other)]

    def sharpened(self, term: Term) -> list[Literal]:
        """For a running mean, the tests that what it counts has happened lately."""
        if not isinstance(term, p.Fading | p.Learned):
            return []
        tests = [term.test]
        if isinstance(term, p.Learned):
            events = [x for x in self.events if x.predicate.names == term.target.names]
            tests = [f.conjoin(term.test, x) for y in events for x in (y, f.negate(y))]
        looks = [("ever", 0.0), *(("steps", span) for span in self.spans.get("steps", ()))]
        return [p.past(test, *look, term.memory) for test in tests for look in looks]

    def is_roundabout(self, term: Term) -> bool:
        """Whether it says in its test what a learned value says in its target."""
        if not isinstance(term, p.Fading | p.Learned):
            return False
        tested = {name for x in f.literals(term.test) for name in x.predicate.names}
        if isinstance(term, p.Learned):
            return not tested.isdisjoint(term.target.names)
        parts = set(f.parts_of("and", term.test))
        chosen = any(test in parts for tests in self.taken.values() for test in tests)
        results = (x for x in self.targets if not isinstance(x, p.Next))
        return chosen and any(tested.issuperset(x.names) for x in results)

    def plain(self, formula: Formula) -> Formula:
        """With one `previously` around all that is said of the previous step, and symmetric
        relations read outward."""
        return _one_previously(self._outward(formula, 1))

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
            memories=[x for x in self.memories if not x.each or keep(x.each)],
            targets={target: x for target, x in self.targets.items() if keep(target)},
            taken={
                head: [x for x in tests if all(keep(y.predicate) for y in f.literals(x))]
                for head, tests in self.taken.items()
            },
        )

    def without(self, names: Collection[str]) -> Vocabulary:
        """Only what reads none of these facts and columns."""
        barred = set(names)
        return self.only(lambda term: barred.isdisjoint(term.names))

    def of_the_present(self) -> Vocabulary:
        """Only what one relational state can say in two variables."""
        present = self.only(lambda term: not term.looks_back)
        return replace(present, spans={}, events=(), taken={}, wide=(), joins=False, typed=False)

    def of_single_columns(self) -> Vocabulary:
        """Only what one column of a single row can say."""

        on_objects: set[Term] = {test for test, arity in self.arities.items() if arity}
        on_objects |= {scale.quantity for scale in self.scales if scale.args}

        def keep(term: Term) -> bool:
            return not term.looks_back and len(term.names) == 1 and term not in on_objects

        return replace(self.only(keep), spans={}, taken={})


def _one_previously(formula: Formula) -> Formula:
    """`previously(a) and not previously(b)` as `previously(a and not b)`, which means the same."""
    parts = f.parts_of("and", formula)
    tests = {}
    for part in parts:
        match part:
            case Literal(p.Past(_, "steps", 1, memory=p.EPISODE) as test, args, negated):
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
