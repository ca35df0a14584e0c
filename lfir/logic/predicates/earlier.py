"""Terms on the earlier steps of an episode. `lfir.logic.history` does their arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lfir.logic import formula as f
from lfir.logic.clauses import Verb, earlier_clause
from lfir.logic.formula import Formula, Literal
from lfir.logic.packed import Array, pack
from lfir.logic.predicates.recorded import OfColumn
from lfir.logic.printing import Printer, number_text
from lfir.logic.terms import Outline, Predicate, Quantity, Term, term

if TYPE_CHECKING:
    from lfir.logic.signature import Signature
    from lfir.logic.states import States


class Last(OfColumn, Quantity):
    """`last(x)`: the latest value recorded at an earlier step."""

    looks_back = True
    present_names = ()

    def evaluate(self, states: States) -> Array:
        return states.timeline(self.arity).last(states.values(self.column))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"last({self.column.text(printer, given)})"

    def phrase(self, given: Sequence[str]) -> str:
        return f"the last recorded {self.column.phrase(given)}"


class Change(OfColumn, Quantity):
    """`change(x)`: the present value less `last(x)`."""

    looks_back = True

    def evaluate(self, states: States) -> Array:
        return states.values(self.column) - Last(self.column).evaluate(states)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"change({self.column.text(printer, given)})"

    def phrase(self, given: Sequence[str]) -> str:
        return f"the change in {self.column.phrase(given)}"

    def directions(self, column: str) -> set[int]:
        return {1}


@term
class OfPast(Term):
    """Reads a test at the earlier steps of the episode. Build it through `over_past`.

    Of an object, it reads the steps at which that object was present.
    """

    test: Formula

    looks_back = True
    present_names = ()

    @property
    def parts(self) -> tuple[Term, ...]:
        return tuple(literal.predicate for literal in f.literals(self.test))

    @cached_property
    def arity(self) -> int:
        return f.free(self.test).bit_count()


class Count(OfPast, Quantity):
    """`count(t)`: at how many earlier steps the test held."""

    def evaluate(self, states: States) -> Array:
        return states.timeline(self.arity).count(states.unpacked(self.test))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"count({printer.inner(self.test, given)})"

    def phrase(self, given: Sequence[str]) -> str:
        return f"the number of earlier steps at which {earlier_clause(self.test, given)}"


class Share(OfPast, Quantity):
    """`share(t)`: at what share of the earlier steps; missing at the first."""

    is_share = True

    def evaluate(self, states: States) -> Array:
        return states.timeline(self.arity).share(states.unpacked(self.test))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"share({printer.inner(self.test, given)})"

    def phrase(self, given: Sequence[str]) -> str:
        return f"the share of earlier steps at which {earlier_clause(self.test, given)}"


@term
class Fading(OfPast, Quantity):
    """`fading(3 steps, t)`: a mean from 0 to 1, in which a step's weight halves with that age."""

    half_life: float

    is_share = True

    def evaluate(self, states: States) -> Array:
        return states.timeline(self.arity).fading(states.unpacked(self.test), self.half_life)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"fading({number_text(self.half_life)} steps, {printer.inner(self.test, given)})"

    def phrase(self, given: Sequence[str]) -> str:
        memory = f"half-life {number_text(self.half_life)} steps"
        return f"the share of recent steps ({memory}) at which {earlier_clause(self.test, given)}"


@term
class Since(OfPast, Quantity):
    """`steps_since(t)`, `hours_since(t)`: since the test last held; missing if it never did."""

    unit: str

    def evaluate(self, states: States) -> Array:
        series = states.timeline(self.arity)
        if self.unit == "hours" and states.hours is not None:
            return series.since(states.unpacked(self.test), states.hours).round(6)
        return series.since(states.unpacked(self.test), np.arange(states.steps))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"{self.unit}_since({printer.inner(self.test, given)})"

    def phrase(self, given: Sequence[str]) -> str:
        return f"the number of {self.unit} since {earlier_clause(self.test, given)}"

    def fault(self, signature: Signature) -> str | None:
        if self.unit in signature.history or self.unit == "steps":
            return None
        return "looking back in hours needs a time column of dates."


@term
class Past(OfPast, Predicate):
    """The test held at an earlier step: `ever`, or within `span` `steps` or `hours`."""

    unit: str = "steps"
    span: float = 1.0

    @property
    def _since(self) -> Since:
        return Since(self.test, "hours" if self.unit == "hours" else "steps")

    @property
    def _is_previous(self) -> bool:
        return self.unit == "steps" and self.span == 1

    @cached_property
    def outline(self) -> Outline:
        first = next((x.predicate.outline for x in f.literals(self.test)), Outline())
        return first._replace(when=self.unit)

    def evaluate(self, states: States) -> Array:
        since = states.values(self._since)
        return pack(~np.isnan(since) if self.unit == "ever" else since <= self.span)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        test = printer.inner(self.test, given)
        if self.unit == "ever":
            return f"ever({test})"
        if self._is_previous:
            return f"previously({test})"
        return f"within({number_text(self.span)} {self.unit}, {test})"

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        if self._is_previous and not verb.negated:
            return f"{earlier_clause(self.test, given)} at the previous step"
        if self._is_previous and isinstance(self.test, Literal):
            return f"{earlier_clause(f.negate(self.test), given)} at the previous step, if any"
        lately = f"in the last {number_text(self.span)} {self.unit}"
        when = "earlier" if self.unit == "ever" else lately
        some = "no" if verb.negated else "some"
        return f"{earlier_clause(self.test, given)} at {some} point {when}"

    def fault(self, signature: Signature) -> str | None:
        return self._since.fault(signature)


def over_past(test: Formula) -> tuple[Formula, tuple[int, ...]]:
    """The one form in which `OfPast` holds a test, and the slots that it is then applied to."""
    slots = f.free_slots(test)
    test = f.compact(test)
    if len(slots) == 2 and repr(f.swap(test)) < repr(test):
        return f.swap(test), slots[::-1]
    return test, slots


def past(test: Formula, unit: str = "steps", span: float = 1.0) -> Literal:
    """`previously(test)`, `ever(test)` or `within(span unit, test)`."""
    inner, args = over_past(test)
    return Literal(Past(inner, unit, span), args)


def applied(of_past: OfPast, args: tuple[int, ...]) -> Formula:
    """The inverse of `over_past`."""
    return f.rename(of_past.test, args)
