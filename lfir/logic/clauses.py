"""Formulas in plain English. Each term words its own part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lfir.logic.formula import TRUE, Formula, Junction, Literal
from lfir.logic.printing import arguments, bind


class Verb(NamedTuple):
    """The forms that fit a test, which may be denied, and may be said of an earlier step."""

    negated: bool
    earlier: bool = False

    @property
    def be(self) -> str:
        return ("was" if self.earlier else "is") + " not" * self.negated

    @property
    def hold(self) -> str:
        if self.earlier:
            return "did not hold" if self.negated else "held"
        return "does not hold" if self.negated else "holds"

    @property
    def opposite(self) -> Verb:
        return Verb(not self.negated, self.earlier)


def clause(formula: Formula, names: Sequence[str]) -> str:
    """The formula, with `names` for its free slots."""
    return _clause(formula, names, [*names])


def earlier_clause(test: Formula, given: Sequence[str]) -> str:
    """A test of the past, about the `given` variables."""
    return _clause(test, (*given, "", "")[:2], ["X", "Y", *given], nested=True, earlier=True)


def _clause(
    formula: Formula,
    names: Sequence[str],
    used: list[str],
    nested: bool = False,
    earlier: bool = False,
) -> str:
    if isinstance(formula, Literal):
        return formula.predicate.clause(arguments(formula, names), Verb(formula.negated, earlier))
    if isinstance(formula, Junction):
        parts = [_clause(part, names, used, True, earlier) for part in formula.parts]
        text = f" {formula.op} ".join(parts) or ("always" if formula == TRUE else "never")
    else:
        word, variable, names, guard, body = bind(formula, names, used)
        if word == "every":
            where = f" where {_clause(guard, names, used)}" if guard else ""
            text = f"for every {variable}{where}, {_clause(body, names, used)}"
        else:
            text = f"there is {word} {variable} where {_clause(body, names, used)}"
    return f"({text})" if nested else text
