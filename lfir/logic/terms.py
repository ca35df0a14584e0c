"""What every predicate and quantity, the leaves of a formula, must do. See `predicates`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

if TYPE_CHECKING:
    from lfir.logic.clauses import Verb
    from lfir.logic.packed import Array
    from lfir.logic.printing import Printer
    from lfir.logic.reading import Call
    from lfir.logic.signature import Signature
    from lfir.logic.states import States

T = TypeVar("T")
EITHER_WAY = {1, -1}
FREE = math.inf
"""Stands where a user wrote `?` for a number that is to be fitted."""
FUNCTIONS: dict[str, type[Term]] = {}
"""By each function of the rule language, the class that lists it among its `words`."""
_INSTANCES: dict[tuple[Any, ...], Any] = {}


class _Interned(type):
    """Makes one object per value. The search hashes terms millions of times, and can then do so
    by identity."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        made = super().__call__(*args, **kwargs)
        return _INSTANCES.setdefault((cls, *vars(made).values()), made)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def term(cls: type[T]) -> type[T]:
    """Declares the fields of a predicate or quantity, as `dataclass` does."""
    return dataclass(frozen=True, eq=False, repr=False)(cls)


@term
class Term(metaclass=_Interned):
    """Something that can be read off a step and the steps before it.

    Attributes:
        words: The functions by which a rule writes it.
        usage: An example for errors, if they take more than one argument.
    """

    words: ClassVar[tuple[str, ...]] = ()
    usage: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        FUNCTIONS.update(dict.fromkeys(vars(cls).get("words", ()), cls))

    @classmethod
    def read(cls, call: Call) -> Term:
        """The term that a call of one of its `words` stands for."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **{x.name: getattr(self, x.name) for x in fields(self)}), ()

    def __repr__(self) -> str:
        """Without keyword fields at their defaults. Stored fingerprints rest on this text."""
        shown = (x for x in fields(self) if not x.kw_only or getattr(self, x.name) != x.default)
        inside = ", ".join(f"{x.name}={getattr(self, x.name)!r}" for x in shown)
        return f"{type(self).__name__}({inside})"

    @property
    def inner(self) -> Mapping[str, str]:
        """Its fields that can be fitted, each with its kind; see `lfir.logic.parameters`."""
        return {}

    @property
    def parts(self) -> tuple[Term, ...]:
        """The terms that this one is made of."""
        return ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The facts and columns that it reads."""
        return tuple(dict.fromkeys(name for part in self.parts for name in part.names))

    @cached_property
    def present_names(self) -> tuple[str, ...]:
        """Those of them that it reads at the present step."""
        if not self.parts:
            return self.names
        return tuple(name for part in self.parts for name in part.present_names)

    @cached_property
    def looks_back(self) -> bool:
        """Whether it reads earlier steps."""
        return any(part.looks_back for part in self.parts)

    @cached_property
    def outline(self) -> Outline:
        return Outline(when="ever" if self.looks_back else "now")

    def evaluate(self, states: States) -> Array:
        """What `States.truth` or `States.values` gives. Ask those, as they keep the result."""
        raise NotImplementedError

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        """As it is written in a rule. `given` are its arguments, as they are written."""
        raise NotImplementedError

    def fault(self, signature: Signature) -> str | None:
        """Why it does not fit some data although its parts do, and the fix."""
        return None

    def directions(self, column: str) -> set[int]:
        """Whether it can rise (1) and fall (-1) as a column among its `present_names` rises."""
        return EITHER_WAY


def with_parts(terms: Iterable[Term]) -> Iterator[Term]:
    """Some terms, and all that they are made of, however deep."""
    for one in terms:
        yield one
        yield from with_parts(one.parts)


class Outline(NamedTuple):
    """What the generator is told of a term, beside its names.

    Attributes:
        test: "holds", "missing", "=", a comparison, or the sign of a closure.
        when: "now", or the unit in which it looks back.
        derived: Whether it tests a number that is computed rather than recorded.
    """

    test: str = "holds"
    when: str = "now"
    derived: bool = False


class Predicate(Term):
    """True or false at each step, of none, one or two objects."""

    @property
    def shown(self) -> Quantity | None:
        """The quantity whose value an explanation gives beside the test."""
        return None

    def places(self, variables: int) -> list[str]:
        """Its arguments as written: an object's name, or "" for the next variable."""
        return [""] * variables

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        """In English, as in `age is above 60`."""
        raise NotImplementedError


class Quantity(Term):
    """A number at each step, about `arity` objects. It may be missing.

    Attributes:
        derived: Whether it is computed rather than recorded.
        is_share: Whether it runs from none (0) to all (1).
        takes_ramps: Whether the search tries ramps on it, beside a slope.
        infix: Whether its text has an operator, and so needs brackets after `per`.
    """

    derived: ClassVar[bool] = True
    is_share: ClassVar[bool] = False
    takes_ramps: ClassVar[bool] = True
    infix: ClassVar[bool] = False

    @cached_property
    def arity(self) -> int:
        return max(part.arity for part in self.parts if isinstance(part, Quantity))

    def phrase(self, given: Sequence[str]) -> str:
        """In English, as in `the change in pressure`."""
        raise NotImplementedError
