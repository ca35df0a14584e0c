"""The base classes of predicates and quantities, the leaves of a formula."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")
_INSTANCES: dict[tuple[Any, ...], Any] = {}


class _Interned(type):
    """Makes one object per value. The search hashes terms millions of times, and can then do so
    by identity."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        made = super().__call__(*args, **kwargs)
        return _INSTANCES.setdefault((cls, *vars(made).values()), made)


@dataclass_transform(frozen_default=True, eq_default=False)
def term(cls: type[T]) -> type[T]:
    """Declares the fields of a predicate or quantity, as `dataclass` does."""
    return dataclass(frozen=True, eq=False)(cls)


@term
class Term(metaclass=_Interned):
    """Something that can be read off a step and the steps before it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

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


class Predicate(Term):
    """True or false at each step, of none, one or two objects."""

    def places(self, variables: int) -> list[str]:
        """Its arguments as written: an object's name, or "" for the next variable."""
        return [""] * variables


class Quantity(Term):
    """A number at each step, about `arity` objects. It may be missing."""

    @cached_property
    def arity(self) -> int:
        return max(part.arity for part in self.parts if isinstance(part, Quantity))
