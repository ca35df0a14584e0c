"""A formula as a tree of short labels, which the report's template draws."""

from collections.abc import Sequence
from typing import NamedTuple

from lfir.logic import formula as f
from lfir.logic.formula import Formula, Junction, Literal
from lfir.logic.printing import bind, formula_text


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
    word, variable, names, guard, body = bind(formula, names, used)
    where = f" with {formula_text(guard, names=names)}" if guard else ""
    return Branch(f"for {word} {variable}{where}", [tree(body, names, used)])
