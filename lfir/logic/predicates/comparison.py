"""Any quantity, compared with a number."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from lfir.logic.clauses import Verb
from lfir.logic.packed import Array, pack
from lfir.logic.predicates.earlier import Change
from lfir.logic.predicates.recorded import Difference
from lfir.logic.printing import Printer, number_text
from lfir.logic.terms import EITHER_WAY, Outline, Predicate, Quantity, Term, term

if TYPE_CHECKING:
    from lfir.logic.reading import Call
    from lfir.logic.states import States

COMPARISONS = {"<=": operator.le, ">": operator.gt, "<": operator.lt, ">=": operator.ge}
_ROUNDING = 1e-9  # Relative. With it 4.1 - 3.9 equals the 0.2 of a rule, in any unit.
_TRENDS = {">": "rising", "<": "falling"}
_COMPARED = {"<=": "at most", ">": "above", "<": "below", ">=": "at least", "=": "exactly"}
_DENIED = {"<=": "above", ">": "at most", "<": "at least", ">=": "below", "=": "other than"}


@term
class Compare(Predicate):
    """`x > 4`, with one of `COMPARISONS` or "=". False where the quantity is missing.

    Two comparisons with 0 have short spellings: `rising(x)` for a change, `a < b` for a difference.
    """

    quantity: Quantity
    op: str
    value: float

    words = ("rising", "falling")

    @classmethod
    def read(cls, call: Call) -> Term:
        return cls(Change.read(call), ">" if call.token == "rising" else "<", 0.0)

    @property
    def parts(self) -> tuple[Term, ...]:
        return (self.quantity,)

    @property
    def shown(self) -> Quantity:
        return self.quantity

    @property
    def inner(self) -> Mapping[str, str]:
        sign = self.value == 0 and isinstance(self.quantity, Change | Difference)
        return {} if sign or self.op == "=" else {"value": "threshold"}

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.op, derived=self.quantity.derived)

    @property
    def _slack(self) -> float:
        return _ROUNDING * abs(self.value) if self.quantity.derived else 0.0

    @property
    def bound(self) -> float:
        """The threshold, moved so that a value which only rounding sets apart counts as equal."""
        return self.value + (self._slack if self.op in ("<=", ">") else -self._slack)

    def evaluate(self, states: States) -> Array:
        values = states.values(self.quantity)
        if self.op == "=":
            return pack(abs(values - self.value) <= self._slack)
        return pack(COMPARISONS[self.op](values, self.bound))

    def text(self, printer: Printer, given: Sequence[str]) -> str:
        match self.quantity, self.value:
            case Change(column) as change, 0 if self.op in _TRENDS:
                return change.call(printer, _TRENDS[self.op], column.text(printer, given))
            case Difference() as pair, 0:
                left, right = (side.text(printer, own) for side, own in pair.sides(given))
            case _:
                left, right = self.quantity.text(printer, given), number_text(self.value)
        return f"{left} {self.op} {right}"

    def clause(self, given: Sequence[str], verb: Verb) -> str:
        match self.quantity, self.value:
            case Change(column) as change, 0 if self.op in _TRENDS:
                return f"{column.phrase(given)} {verb.be} {_TRENDS[self.op]}{change.since}"
            case Difference() as pair, 0:
                left, right = (side.phrase(own) for side, own in pair.sides(given))
            case _:
                left, right = self.quantity.phrase(given), number_text(self.value)
        if verb.negated:
            return f"{left} {verb.opposite.be} {_DENIED[self.op]} {right} (or not measured)"
        return f"{left} {verb.be} {_COMPARED[self.op]} {right}"

    def directions(self, column: str) -> set[int]:
        if self.op == "=":
            return EITHER_WAY
        return {way if ">" in self.op else -way for way in self.quantity.directions(column)}
