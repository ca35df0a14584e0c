"""Terms on earlier steps. `lfir.logic.history` does their arithmetic."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from lfir.errors import InputError
from lfir.logic import formula as f
from lfir.logic.clauses import Verb, earlier_clause
from lfir.logic.formula import Formula, Literal
from lfir.logic.packed import Array, pack
from lfir.logic.predicates.recorded import Column, OfColumn
from lfir.logic.printing import Printer, number_text
from lfir.logic.terms import EITHER_WAY, Outline, Predicate, Quantity, Term, term

if TYPE_CHECKING:
    from lfir.logic.history import Timeline
    from lfir.logic.reading import Call
    from lfir.logic.signature import Signature
    from lfir.logic.states import States


class Memory(NamedTuple):
    """Which earlier steps count. By default, all those of the episode.

    Attributes:
        each: Only those at which this column had its present value.
        across: Those of the person's earlier episodes too.
    """

    each: Column | None = None
    across: bool = False

    def written(self, printer: Printer) -> list[str]:
        """As the last arguments of a function."""
        each = [f"for each {self.each.text(printer, ())}"] if self.each else []
        return each + ["across episodes"] * self.across

    @property
    def phrase(self) -> str:
        same = f" with the same {self.each.name}" if self.each else ""
        return same + " (in this episode or an earlier one)" * self.across


EPISODE = Memory()


@term
class Earlier(Term):
    """Reads the steps that its memory holds. Of an object, those at which it was present."""

    memory: Memory = field(default=EPISODE, kw_only=True)

    looks_back = True

    @property
    def _keys(self) -> tuple[Term, ...]:
        return (self.memory.each,) if self.memory.each else ()

    @cached_property
    def present_names(self) -> tuple[str, ...]:
        return tuple(name for key in self._keys for name in key.names)

    def series(self, states: States, arity: int) -> Timeline:
        return states.timeline(arity, self.memory)

    def call(self, printer: Printer, function: str, *arguments: str) -> str:
        return f"{function}({', '.join([*arguments, *self.memory.written(printer)])})"


@term
class Last(OfColumn, Earlier, Quantity):
    """`last(x)`: the latest value recorded at an earlier step."""

    words = ("last",)

    @classmethod
    def read(cls, call: Call) -> Term:
        return cls(call.column(earlier=True), memory=call.memory())

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.column, *self._keys

    def evaluate(self, states: States) -> Array:
        return self.series(states, self.arity).last(states.values(self.column))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return self.call(printer, "last", self.column.text(printer, given))

    def phrase(self, given: Sequence[str]) -> str:
        return f"the last recorded {self.column.phrase(given)}{self.memory.phrase}"


@term
class Change(OfColumn, Earlier, Quantity):
    """`change(x)`: the present value less `last(x)`."""

    words = ("change",)

    @classmethod
    def read(cls, call: Call) -> Change:
        return cls(call.column(), memory=call.memory())

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.column, *self._keys

    @cached_property
    def present_names(self) -> tuple[str, ...]:
        return self.names

    @property
    def since(self) -> str:
        """In English, the step that it compares with, unless that goes without saying."""
        return "" if self.memory == EPISODE else f" since the last step{self.memory.phrase}"

    def evaluate(self, states: States) -> Array:
        return states.values(self.column) - Last(self.column, memory=self.memory).evaluate(states)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return self.call(printer, "change", self.column.text(printer, given))

    def phrase(self, given: Sequence[str]) -> str:
        return f"the change in {self.column.phrase(given)}{self.since}"

    def directions(self, column: str) -> set[int]:
        return EITHER_WAY if self.memory.each and self.memory.each.name == column else {1}


@term
class OfPast(Earlier):
    """Reads a test at earlier steps. Build it through `over_past`.

    Attributes:
        cuts: If given, every table's vocabulary has it as a scale, with thresholds at these
            quantiles.
    """

    test: Formula

    cuts: ClassVar[tuple[float, ...] | None] = None

    @classmethod
    def read(cls, call: Call) -> Term:
        return cls(call.test(), memory=call.memory())

    @classmethod
    def offered(cls, test: Formula, unit: str, memory: Memory) -> OfPast:
        """The form in which a vocabulary has it, where time is measured in some unit."""
        return cls(test, memory=memory)

    @property
    def parts(self) -> tuple[Term, ...]:
        return *(literal.predicate for literal in f.literals(self.test)), *self._keys

    @cached_property
    def arity(self) -> int:
        return f.free(self.test).bit_count()

    @property
    def pace(self) -> float:
        """About what share of its value the latest step makes up. A count never forgets."""
        return 0.01

    def influence(self, states: States, residual: Array) -> Array:
        """About how much each step, by being counted, adds to `sum(residual * value)`.

        That is the residual of the later steps, pushed back to it.
        """
        later = self.series(states, self.arity).to_come(residual, self.pace)
        return later * states.unpacked(self.test)

    def _at_which(self, given: Sequence[str]) -> str:
        return f"{self.memory.phrase} at which {earlier_clause(self.test, given)}"


class Count(OfPast, Quantity):
    """`count(t)`: at how many earlier steps the test held."""

    words = ("count",)
    cuts = (0.5, 0.8)

    def evaluate(self, states: States) -> Array:
        return self.series(states, self.arity).count(states.unpacked(self.test))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return self.call(printer, "count", printer.inner(self.test, given))

    def phrase(self, given: Sequence[str]) -> str:
        return f"the number of earlier steps{self._at_which(given)}"


class Share(OfPast, Quantity):
    """`share(t)`: at what share of the earlier steps; missing at the first."""

    words = ("share",)
    cuts = (0.2, 0.8)
    is_share = True
    takes_ramps = False

    def evaluate(self, states: States) -> Array:
        return self.series(states, self.arity).share(states.unpacked(self.test))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return self.call(printer, "share", printer.inner(self.test, given))

    def phrase(self, given: Sequence[str]) -> str:
        return f"the share of earlier steps{self._at_which(given)}"


@term
class Fading(OfPast, Quantity):
    """`fading(3 steps, t)`: a mean from 0 to 1, in which a step's weight halves with that age."""

    half_life: float

    words = ("fading",)
    usage = "fading(3 steps, fever)"
    cuts = ()
    is_share = True
    takes_ramps = False

    @classmethod
    def read(cls, call: Call) -> Term:
        half_life = call.span("steps", fitted=True)[1]
        return cls(call.test(), half_life, memory=call.memory())

    @classmethod
    def offered(cls, test: Formula, unit: str, memory: Memory) -> OfPast:
        return cls(test, 3.0, memory=memory)

    @property
    def inner(self) -> Mapping[str, str]:
        return {"half_life": "half-life"}

    @property
    def pace(self) -> float:
        return 1 - 0.5 ** (1 / self.half_life)

    def evaluate(self, states: States) -> Array:
        return self.series(states, self.arity).learned(1.0 * states.unpacked(self.test), self.pace)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        span = f"{number_text(self.half_life)} steps"
        return self.call(printer, "fading", span, printer.inner(self.test, given))

    def phrase(self, given: Sequence[str]) -> str:
        memory = f"half-life {number_text(self.half_life)} steps"
        return f"the share of recent steps ({memory}){self._at_which(given)}"


@term
class Since(OfPast, Quantity):
    """`steps_since(t)`, `hours_since(t)`: since the test last held; missing if it never did."""

    unit: str

    words = ("steps_since", "hours_since")
    cuts = (0.7,)
    pace = 0.5

    @classmethod
    def read(cls, call: Call) -> Term:
        return cls(call.test(), call.token.removesuffix("_since"), memory=call.memory())

    @classmethod
    def offered(cls, test: Formula, unit: str, memory: Memory) -> OfPast:
        return cls(test, unit, memory=memory)

    def influence(self, states: States, residual: Array) -> Array:
        return -super().influence(states, residual)

    def evaluate(self, states: States) -> Array:
        series = self.series(states, self.arity)
        if self.unit != "hours" or states.hours is None:
            return series.since(states.unpacked(self.test), series.turn)
        dated = states.clock is None or np.array_equal(states.clock, states.hours)
        if self.memory.across and not dated:
            raise InputError("Hours across episodes need a time column of dates. Count steps.")
        return series.since(states.unpacked(self.test), states.hours).round(6)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return self.call(printer, f"{self.unit}_since", printer.inner(self.test, given))

    def phrase(self, given: Sequence[str]) -> str:
        since = earlier_clause(self.test, given)
        return f"the number of {self.unit} since {since}{self.memory.phrase}"

    def fault(self, signature: Signature) -> str | None:
        if self.unit in signature.history or self.unit == "steps":
            return None
        return "looking back in hours needs a time column of dates."


@term
class Past(OfPast, Predicate):
    """The test held at an earlier step: `ever`, or within `span` `steps` or `hours`."""

    unit: str = "steps"
    span: float = 1.0

    words = ("previously", "ever", "within")
    usage = "within(3 steps, fever)"

    @classmethod
    def read(cls, call: Call) -> Term:
        reach = {"previously": ("steps", 1.0), "ever": ("ever", 0.0)}.get(call.token)
        unit, span = reach or call.span("steps", "hours")
        return cls(call.test(), unit, span, memory=call.memory())

    @property
    def _since(self) -> Since:
        return Since(self.test, "hours" if self.unit == "hours" else "steps", memory=self.memory)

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
        if self.unit == "ever" or self._is_previous:
            return self.call(printer, "previously" if self._is_previous else "ever", test)
        return self.call(printer, "within", f"{number_text(self.span)} {self.unit}", test)

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        previous = f"at the previous step{self.memory.phrase}"
        if self.test == f.TRUE:
            return f"the step {verb.opposite.be} the first{self.memory.phrase}"
        if self._is_previous and not verb.negated:
            return f"{earlier_clause(self.test, given)} {previous}"
        if self._is_previous and isinstance(self.test, Literal):
            return f"{earlier_clause(f.negate(self.test), given)} {previous}, if any"
        lately = f"in the last {number_text(self.span)} {self.unit}"
        when = "earlier" if self.unit == "ever" else lately
        some = "no" if verb.negated else "some"
        return f"{earlier_clause(self.test, given)} at {some} point {when}{self.memory.phrase}"

    def fault(self, signature: Signature) -> str | None:
        return self._since.fault(signature)


def over_past(test: Formula) -> tuple[Formula, tuple[int, ...]]:
    """The one form in which `OfPast` holds a test, and the slots that it is then applied to."""
    slots = f.free_slots(test)
    test = f.compact(test)
    if len(slots) == 2 and repr(f.swap(test)) < repr(test):
        return f.swap(test), slots[::-1]
    return test, slots


def past(
    test: Formula, unit: str = "steps", span: float = 1.0, memory: Memory = EPISODE
) -> Literal:
    """`previously(test)`, `ever(test)` or `within(span unit, test)`."""
    inner, args = over_past(test)
    return Literal(Past(inner, unit, span, memory=memory), args)


def applied(of_past: OfPast, args: tuple[int, ...]) -> Formula:
    """The inverse of `over_past`."""
    return f.rename(of_past.test, args)
