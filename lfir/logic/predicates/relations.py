"""Facts about objects, and which object is which."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lfir.logic.clauses import Verb
from lfir.logic.packed import Array, closure, mark, pack
from lfir.logic.printing import Printer, call_text, name_text
from lfir.logic.terms import Outline, Predicate, term

if TYPE_CHECKING:
    from lfir.logic.signature import Signature
    from lfir.logic.states import States

ANYTHING = "_"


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

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.closure or "holds")

    def about(self, *objects: str) -> Fact:
        """The same fact with named objects as its arguments, except where "" is given."""
        return replace(self, objects=objects) if any(objects) else self

    def places(self, variables: int) -> list[str]:
        return list(self.objects) or [""] * variables

    def evaluate(self, states: States) -> Array:
        if self.objects:
            return self._of_named_objects(states)
        if self.name in states.tests:
            return states.named_test(self.name)
        if self.name not in states.facts:
            return pack(states.numbers(self.name) == 1)
        truth = states.facts[self.name]
        return closure(truth, self.closure == "*") if self.closure else truth

    def _of_named_objects(self, states: States) -> Array:
        truth = states.truth(replace(self, objects=()))
        for axis, name in reversed(list(enumerate(self.objects))):
            if name:
                named = np.moveaxis(truth, axis, -2) & states.truth(Identity(name))
                truth = np.bitwise_or.reduce(named, -2)
        return truth

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        if not given:
            return printer.name(self.name, ())
        return call_text(name_text(self.name) + self.closure, given)

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        if self.closure:
            links = "one or more" if self.closure == "+" else "zero or more"
            leads = "does not lead" if verb.negated else "leads"
            return f"{given[0]} {leads} to {given[-1]} by {links} {self.name} links"
        if given:
            return f"{call_text(self.name, given)} {verb.hold}"
        return f"{self.name} {verb.be} true"

    def fault(self, signature: Signature) -> str | None:
        name = self.name
        if name in signature.numbers:
            return f"{name!r} is numeric. Compare it, as in {name} > 1."
        if name in signature.categories:
            return f'{name!r} is a category. Test it as in {name} = "value".'
        if self.closure and signature.facts[name] != 2:
            return f"only a relation between two objects can take {self.closure!r}."
        return None

    def directions(self, column: str) -> set[int]:
        return {1}


@term
class Projection(Predicate):
    """A fact of three or four arguments. `link(X, _, Y)` holds if it does for any object at `_`.

    With over two variables it is too large to evaluate whole; see `States.among`.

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

    def evaluate(self, states: States) -> Array:
        rows = states.tuples[self.name]
        shape = (*[states.objects] * sum(self.kept), states.words)
        return mark(shape, rows[:, 0], rows[:, 1:][:, self.kept].T)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return call_text(name_text(self.name), self.spread(given))

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        return f"{call_text(self.name, self.spread(given))} {Verb(verb.negated).hold}"


@term
class Identity(Predicate):
    """`X = "a"`: true of the named object alone."""

    name: str

    outline = Outline("=")

    def places(self, variables: int) -> list[str]:
        return ["", self.name]

    def evaluate(self, states: States) -> Array:
        codes = np.broadcast_to(states.identity.codes, (states.objects, states.steps))
        return pack(codes == states.identity.code(self.name))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return " = ".join(given)

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        return f"{given[0]} {verb.be} {given[1]}"
