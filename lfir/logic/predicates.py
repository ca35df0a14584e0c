"""A type for each kind of test and of quantity. `states` evaluates them, `printing` spells them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from lfir.logic import formula as f
from lfir.logic.formula import Formula, Literal
from lfir.logic.terms import Predicate, Quantity, Term, term

COMPARISONS = ("<=", ">", "<", ">=")
ANYTHING = "_"


@term
class Column(Quantity):
    """A recorded value: `age`, or on each object, `cost(X)`."""

    name: str
    per_object: bool = False

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @cached_property
    def arity(self) -> int:
        return int(self.per_object)


@term
class _OfColumn(Term):
    column: Column

    @property
    def parts(self) -> tuple[Term, ...]:
        return (self.column,)


@term
class Last(_OfColumn, Quantity):
    """`last(x)`: the latest value recorded at an earlier step."""

    looks_back = True
    present_names = ()


@term
class Change(_OfColumn, Quantity):
    """`change(x)`: the present value less `last(x)`."""

    looks_back = True


@term
class Pair(Quantity):
    """Two columns. With `apart`, the first is about one object and the second about another."""

    first: Column
    second: Column
    apart: bool = False

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.first, self.second

    @cached_property
    def arity(self) -> int:
        return max(self.first.arity, self.second.arity) + self.apart


class Difference(Pair):
    """`a - b`. Compared with 0, it is written `a < b`."""


class Ratio(Pair):
    """`a / b`, missing where `b` is 0."""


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


class Share(OfPast, Quantity):
    """`share(t)`: at what share of the earlier steps; missing at the first."""


@term
class Fading(OfPast, Quantity):
    """`fading(3 steps, t)`: a mean from 0 to 1, in which a step's weight halves with that age."""

    half_life: float


@term
class Since(OfPast, Quantity):
    """`steps_since(t)`, `hours_since(t)`: since the test last held; missing if it never did."""

    unit: str


@term
class Past(OfPast, Predicate):
    """The test held at an earlier step: `ever`, or within `span` `steps` or `hours`."""

    unit: str = "steps"
    span: float = 1.0


@term
class Fact(Predicate):
    """A relational fact, a yes/no column or a named test.

    Attributes:
        name: Its name.
        closure: "+" or "*" for a chain of one or more, or of zero or more, links.
        objects: A named object, or "" for a variable, in each place. Empty if it names none.
    """

    name: str
    closure: str = ""
    objects: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def about(self, *objects: str) -> Fact:
        """The same fact with named objects as its arguments, except where "" is given."""
        return replace(self, objects=objects) if any(objects) else self

    def places(self, variables: int) -> list[str]:
        return list(self.objects) or [""] * variables


@term
class Projection(Predicate):
    """A fact of three or four arguments. `link(X, _, Y)` holds if it does for any object at `_`.

    Attributes:
        name: Its name.
        kept: For each place, whether a variable stands there.
    """

    name: str
    kept: tuple[bool, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def spread(self, given: Iterable[str]) -> list[str]:
        """Its arguments as written, from those in the kept places."""
        rest = iter(given)
        return [next(rest) if kept else ANYTHING for kept in self.kept]


@term
class Identity(Predicate):
    """`X = "a"`: true of the named object alone."""

    name: str

    def places(self, variables: int) -> list[str]:
        return ["", self.name]


@term
class Compare(Predicate):
    """`x > 4`, with one of `COMPARISONS` or "=". False where the quantity is missing."""

    quantity: Quantity
    op: str
    value: float

    @property
    def parts(self) -> tuple[Term, ...]:
        return (self.quantity,)


@term
class Category(_OfColumn, Predicate):
    """`ward = "icu"`."""

    value: str


class Names(_OfColumn, Predicate):
    """`choice = X`: the column holds the name of this alternative."""


class Missing(_OfColumn, Predicate):
    """`missing(x)`: the cell is empty."""


@term
class Extreme(_OfColumn, Predicate):
    """`least(cost(X))` or `greatest(cost(X))`, among the step's objects. Ties all count."""

    end: str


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
