"""A formula as a tree of short labels, which the report's template draws."""

from collections.abc import Sequence
from typing import NamedTuple

from lfir.logic import formula as f
from lfir.logic.formula import Formula, Junction, Literal
from lfir.logic.printing import formula_text, fresh_variable, reads_as_none, rebound


class Branch(NamedTuple):
    label: str
    children: Sequence["Branch"] = ()


def tree(
    formula: Formula, names: tuple[str, ...] = ("X", "Y"), used: list[str] | None = None
) -> Branch:
    used = used or [*names]
    if isinstance(formula, Literal) or not f.children(formula):
        return Branch(formula_text(formula, names=names))
    if isinstance(formula, Junction):
        label = "all of" if formula.op == "and" else "any of"
        return Branch(label, [tree(part, names, used) for part in formula.parts])
    variable = fresh_variable(used)
    names = rebound(names, formula.var, variable)
    if reads_as_none(formula):
        return Branch(f"for no {variable}", [tree(f.negate(formula.body), names, used)])
    if formula.op == "exists":
        return Branch(f"for some {variable}", [tree(formula.body, names, used)])
    guard, rest = f.split_guard(formula)
    where = f" with {formula_text(guard, names=names)}" if guard else ""
    return Branch(f"for every {variable}{where}", [tree(rest, names, used)])
