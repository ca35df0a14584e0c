"""A value that is learned by the delta rule, and the things that it can learn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lfir.logic import formula as f
from lfir.logic.clauses import earlier_clause
from lfir.logic.formula import Formula, Literal
from lfir.logic.packed import Array
from lfir.logic.predicates.earlier import OfPast
from lfir.logic.predicates.recorded import Column, OfColumn
from lfir.logic.predicates.relations import Fact
from lfir.logic.printing import Printer, number_text
from lfir.logic.terms import Quantity, Term, term

if TYPE_CHECKING:
    from lfir.logic.reading import Call
    from lfir.logic.signature import Signature
    from lfir.logic.states import States


class Sign(OfColumn, Quantity):
    """`sign(x)`: 1 for a gain, -1 for a loss, and 0 for neither."""

    def evaluate(self, states: States) -> Array:
        return np.sign(states.values(self.column))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"sign({self.column.text(printer, given)})"

    def phrase(self, given: Sequence[str]) -> str:
        return f"the sign of {self.column.phrase(given)}"


class Next(OfColumn, Quantity):
    """`next(x)`: the value at the following step, for logs that show a result only there.

    It can only be learned. The latest step that this reads is then the present one.
    """

    def evaluate(self, states: States) -> Array:
        following = np.roll(states.values(self.column), -1, axis=-1)
        return np.where(np.diff(states.episode, append=-1) == 0, following, np.nan)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return f"next({self.column.text(printer, given)})"

    def phrase(self, given: Sequence[str]) -> str:
        return f"the {self.column.phrase(given)} that follows"


@term
class Holds(Quantity):
    """1 where a test holds, and 0 elsewhere. Build it through `as_number`."""

    test: Formula

    @property
    def parts(self) -> tuple[Term, ...]:
        return tuple(literal.predicate for literal in f.literals(self.test))

    @cached_property
    def arity(self) -> int:
        return f.free(self.test).bit_count()

    def evaluate(self, states: States) -> Array:
        return 1.0 * states.unpacked(self.test)

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        return printer.inner(self.test, given)

    def phrase(self, given: Sequence[str]) -> str:
        return f"how often {earlier_clause(self.test, given)}"


def as_number(test: Formula) -> Quantity:
    """A bare name is read as a column, so that an empty cell teaches nothing."""
    match test:
        case Literal(Fact(name, "", ()), () | (0,) as args, False):
            return Column(name, bool(args))
    return Holds(test)


@term
class Learned(OfPast, Quantity):
    """`learned(payoff, when action = X, rate 0.3, forgetting 0.05, start 1)`.

    After a step at which `test` held and the target was recorded, the value moves by `rate` of the
    way to the target. After any other step, it moves by `forgetting` of the way to its start.
    """

    target: Quantity
    rate: float
    forgetting: float = 0.0
    start: float | Column = 0.0

    words = ("learned",)
    usage = "learned(payoff, rate 0.3), with ? for a rate that is to be fitted"
    takes_ramps = False

    @classmethod
    def read(cls, call: Call) -> Term:
        return call.learned()

    @property
    def _starts(self) -> tuple[Column, ...]:
        return (self.start,) if isinstance(self.start, Column) else ()

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.target, *super().parts, *self._starts

    @cached_property
    def present_names(self) -> tuple[str, ...]:
        now = [*self._keys, *self._starts, *[self.target] * isinstance(self.target, Next)]
        return tuple(name for part in now for name in part.names)

    @cached_property
    def arity(self) -> int:
        return max(f.free(self.test).bit_count(), *(x.arity for x in (self.target, *self._starts)))

    @property
    def inner(self) -> Mapping[str, str]:
        optional = {"forgetting": self.forgetting, "start": not self._starts and self.start}
        return {name: name for name in ("rate", *filter(optional.get, optional))}

    def outcomes(self, states: States) -> Array:
        """What each step teaches; NaN where it teaches nothing."""
        return np.where(states.unpacked(self.test), states.values(self.target), np.nan)

    @property
    def pace(self) -> float:
        return self.rate

    def influence(self, states: States, residual: Array) -> Array:
        errors = states.values(self.target) - states.values(self)
        return super().influence(states, residual) * errors

    def evaluate(self, states: States) -> Array:
        start = np.nan_to_num(states.values(self._starts[0])) if self._starts else self.start
        series = self.series(states, self.arity)
        return series.learned(self.outcomes(states), self.rate, self.forgetting, start)  # type: ignore[arg-type]

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        words = [self.target.text(printer, given)]
        if self.test != f.TRUE or not self.target.arity:
            words.append(f"when {printer.inner(self.test, given)}")
        words += [f"{name} {number_text(getattr(self, name))}" for name in self.inner]
        words += [f"start {column.text(printer, given)}" for column in self._starts]
        return self.call(printer, "learned", *words)

    def phrase(self, given: Sequence[str]) -> str:
        steps = f"earlier steps{self._at_which(given)}"
        steps = steps if self.test != f.TRUE else f"earlier steps{self.memory.phrase}"
        return f"the estimate of {self.target.phrase(given)} learned from {steps}"

    def fault(self, signature: Signature) -> str | None:
        if isinstance(self.target, Next) and (self.memory.across or self.target.arity):
            return "next(...) takes a column of the step, and cannot reach across episodes."
        if self.target.names[0] in signature.categories and not isinstance(self.target, Holds):
            return signature.number_fault(self.target.names[0])
        return None
