"""Geometry for the report's charts and trees. The templates draw it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from lfir.logic import formula as f
from lfir.logic.formula import Formula, Junction, Literal
from lfir.logic.printing import formula_text, fresh_variable, reads_as_none, rebound

_LEFT = 56
_TOP = 12
_WIDTH = 290
_HEIGHT = 170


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


def _ticks(low: float, high: float, whole: bool) -> list[float]:
    rough = max((high - low) / 4, 1.0 if whole else 1e-3)
    power = 10 ** math.floor(math.log10(rough))
    step = next(lead * power for lead in (1, 2, 5, 10) if lead * power >= rough * 0.8)
    first = math.floor(low / step)
    return [i * step for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def chart(
    title: str,
    labels: tuple[str, str],
    points: Sequence[tuple[float, float]],
    diagonal: bool = False,
) -> dict[str, Any]:
    """A line chart. With `diagonal`, both axes are one scale from 0; otherwise x counts things."""
    xs, ys = zip(*points, strict=True)
    across = _ticks(min(xs), max(xs), True)
    up = _ticks(min(ys), max(ys), False)
    if diagonal:
        across = up = _ticks(0, max(*xs, *ys), False)

    def x(value: float) -> float:
        return round(_LEFT + _WIDTH * (value - across[0]) / (across[-1] - across[0]), 1)

    def y(value: float) -> float:
        return round(_TOP + _HEIGHT * (up[-1] - value) / (up[-1] - up[0]), 1)

    return {
        "title": title,
        "labels": labels,
        "diagonal": diagonal,
        "across": [(x(tick), f"{tick:.4g}") for tick in across],
        "up": [(y(tick), f"{tick:.4g}") for tick in up],
        "points": [(x(a), y(b), f"{a:.3g}, {b:.3g}") for a, b in points],
    }
