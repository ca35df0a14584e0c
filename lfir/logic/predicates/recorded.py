"""Terms on the values that were recorded at the present step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lfir.errors import nearest
from lfir.logic.clauses import Verb
from lfir.logic.packed import Array, Labels, pack, unpack
from lfir.logic.printing import Printer, call_text, quoted
from lfir.logic.terms import Outline, Predicate, Quantity, Term, term

if TYPE_CHECKING:
    from lfir.logic.reading import Call
    from lfir.logic.signature import Signature
    from lfir.logic.states import States


@term
class Column(Quantity):
    """A recorded value: `age`, or on each object, `cost(X)`."""

    name: str
    per_object: bool = False

    derived = False

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @cached_property
    def arity(self) -> int:
        return int(self.per_object)

    def evaluate(self, states: States) -> Array:
        return states.numbers(self.name)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return printer.name(self.name, given[: self.arity])

    def phrase(self, given: Sequence[str]) -> str:
        return call_text(self.name, given[: self.arity])

    def directions(self, column: str) -> set[int]:
        return {1}


@term
class OfColumn(Term):
    """Reads one column."""

    column: Column

    @property
    def parts(self) -> tuple[Term, ...]:
        return (self.column,)


@term
class Pair(Quantity):
    """Two quantities. With `apart`, the first is about one object and the second about another."""

    first: Quantity
    second: Quantity
    apart: bool = False

    infix = True
    sign: ClassVar[str]
    word: ClassVar[str]

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.first, self.second

    @cached_property
    def arity(self) -> int:
        return max(self.first.arity, self.second.arity) + self.apart

    def sides(self, given: Sequence[str]) -> list[tuple[Quantity, Sequence[str]]]:
        """Each of the two, with the arguments that it is about."""
        return [(self.first, given), (self.second, given[self.apart :])]

    def _operands(self, states: States) -> tuple[Array, Array]:
        first = states.values(self.first)
        return first[:, None] if self.apart else first, states.values(self.second)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f" {self.sign} ".join(side.text(printer, own) for side, own in self.sides(given))

    def phrase(self, given: Sequence[str]) -> str:
        return f" {self.word} ".join(side.phrase(own) for side, own in self.sides(given))


class Difference(Pair):
    """`a - b`. Compared with 0, it is written `a < b`."""

    sign = "-"
    word = "less"

    def evaluate(self, states: States) -> Array:
        first, second = self._operands(states)
        return first - second

    def directions(self, column: str) -> set[int]:
        sides = ((1, self.first), (-1, self.second))
        reading = [(sign, side) for sign, side in sides if column in side.present_names]
        return {sign * way for sign, side in reading for way in side.directions(column)}


class Ratio(Pair):
    """`a / b`, missing where `b` is 0."""

    sign = "/"
    word = "divided by"

    def evaluate(self, states: States) -> Array:
        first, second = self._operands(states)
        return first / np.where(second == 0, np.nan, second)


class Distance(Pair):
    """`distance(a, b)`: how far apart they are, either way."""

    words = ("distance",)
    usage = "distance(target, last(dose))"
    infix = False

    @classmethod
    def read(cls, call: Call) -> Term:
        return call.pair(cls)

    def evaluate(self, states: States) -> Array:
        first, second = self._operands(states)
        return abs(first - second)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return call_text("distance", (side.text(printer, own) for side, own in self.sides(given)))

    def phrase(self, given: Sequence[str]) -> str:
        first, second = (side.phrase(own) for side, own in self.sides(given))
        return f"the distance between {first} and {second}"


class _OfLabels(OfColumn, Predicate):
    """Tests a categorical column."""

    outline = Outline("=")

    def _labels(self, states: States) -> Labels:
        cells = states.labels(self.column)
        assert cells, f"{self.column.name} is no category"
        return cells

    def fault(self, signature: Signature) -> str | None:
        name = self.column.name
        if name in signature.categories:
            return None
        if name in signature.numbers:
            return f"{name!r} is numeric. Compare it, as in {name} > 1."
        return f"{name!r} is true or false. Write its name alone, or after 'not'."


@term
class Category(_OfLabels):
    """`ward = "icu"`."""

    value: str

    @property
    def shown(self) -> Quantity:
        return self.column

    def evaluate(self, states: States) -> Array:
        cells = self._labels(states)
        return pack(cells.codes == cells.code(self.value))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"{self.column.text(printer, given)} = {quoted(self.value)}"

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        return f'{self.column.phrase(given)} {verb.be} "{self.value}"'

    def fault(self, signature: Signature) -> str | None:
        seen = signature.categories.get(self.column.name)
        if seen is None or self.value in seen:
            return super().fault(signature)
        return f"{self.column.name!r} is never {self.value!r}. {nearest(self.value, seen)}"


class Names(_OfLabels):
    """`choice = X`: the column holds the name of this alternative."""

    def evaluate(self, states: States) -> Array:
        cells = self._labels(states)
        as_object = np.array([*map(states.identity.code, cells.names), -2])
        return pack(states.identity.codes == as_object[cells.codes])

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"{self.column.text(printer, given)} = {given[0]}"

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        return f"{self.column.name} {verb.be} {given[0]}"


class Missing(OfColumn, Predicate):
    """`missing(x)`: the cell is empty."""

    words = ("missing",)
    outline = Outline("missing")

    @classmethod
    def read(cls, call: Call) -> Term:
        return cls(call.column(numeric=False))

    def evaluate(self, states: States) -> Array:
        if self.column.name in states.tests:
            return np.zeros(states.words, np.uint64)
        return pack(np.isnan(states.values(self.column)))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"missing({self.column.text(printer, given)})"

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        return f"{self.column.phrase(given)} {verb.opposite.be} recorded"

    def fault(self, signature: Signature) -> str | None:
        if self.column.name in signature.relations:
            return "only a column or a number can be missing."
        return None

    def directions(self, column: str) -> set[int]:
        return set()


@term
class Extreme(OfColumn, Predicate):
    """`least(cost(X))` or `greatest(cost(X))`, among the step's objects. Ties all count."""

    end: str

    words = ("least", "greatest")

    @classmethod
    def read(cls, call: Call) -> Term:
        return cls(call.column(), str(call.token))

    @property
    def shown(self) -> Quantity:
        return self.column

    @cached_property
    def outline(self) -> Outline:
        return Outline("<=" if self.end == "least" else ">=", derived=True)

    def evaluate(self, states: States) -> Array:
        values = np.where(unpack(states.present, states.steps), states.values(self.column), np.nan)
        return pack(values == (np.fmin if self.end == "least" else np.fmax).reduce(values))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"{self.end}({self.column.text(printer, given)})"

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        return f"{self.column.phrase(given)} {verb.be} the {self.end} on offer"

    def fault(self, signature: Signature) -> str | None:
        if self.column.per_object:
            return None
        return f"{self.column.name!r} is the same for all alternatives. Name one that is not."

    def directions(self, column: str) -> set[int]:
        return {-1 if self.end == "least" else 1}
