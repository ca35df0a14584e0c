"""Kinds in the rules' text. They are comments, so every reader of rules accepts the text.

# shares of the kinds: 0.7 0.3
+1.0  treat <- fever  # by kind: +0.6 -1.4
"""

import re
from collections.abc import Callable, Sequence

import numpy as np

from lfir.errors import InputError
from lfir.logic.formula import Rule
from lfir.logic.parsing import Line
from lfir.people.kinds import Kinds
from lfir.people.population import Population

_SHARES = "# shares of the kinds:"
_BY_KIND = "# by kind:"
_NO_RULE = re.compile(r"\s*(#|$|define\s)")
_QUOTED = re.compile(r'"(\\.|[^"\\])*"|`[^`]*`|(?P<comment>#.*)')


def heading(population: Population | None, number: Callable[[float], str]) -> list[str]:
    """The lines that come before the rules."""
    if isinstance(population, Kinds):
        shares = " ".join(number(share).lstrip("+") for share in population.shares)
        return [f"{_SHARES} {shares}"]
    return ["# These are mean weights. A reader sets each person's own."] if population else []


def remark(population: Population | None, rule: Rule, number: Callable[[float], str]) -> str:
    """What follows a policy rule on its line: what each kind adds to its weight."""
    if isinstance(population, Kinds) and rule in population.deviations:
        return f"  {_BY_KIND} {' '.join(map(number, population.deviations[rule]))}"
    return ""


def read_kinds(text: str, written: Sequence[Line]) -> Kinds | None:
    """The kinds in a text, if it has any. `written` are the rules that were parsed from it."""
    lines = list(enumerate(re.split("\r\n?|\n", text), 1))
    shares = [_numbers(line, _SHARES, number) for number, line in lines]
    first = next((found for found in shares if found is not None), None)
    if first is None:
        return None
    if not len(first) or first.min() <= 0:
        raise InputError(f"rules: give each kind a share above 0 after {_SHARES!r}.")
    deviations: dict[Rule, tuple[float, ...]] = {}
    with_rule = [(number, line) for number, line in lines if not _NO_RULE.match(line)]
    for (number, line), parsed in zip(with_rule, written, strict=True):
        values = _numbers(line, _BY_KIND, number)
        if values is None or parsed.reward:
            continue
        if len(values) != len(first):
            raise InputError(
                f"rules, line {number}: {len(values)} number(s) for {len(first)} kinds. Give one "
                f"for each kind, or remove {_BY_KIND!r} to make the rule shared."
            )
        deviations[parsed.rule] = tuple((values + deviations.get(parsed.rule, 0.0)).tolist())
    return Kinds(tuple(first.tolist()), deviations)


def _numbers(line: str, mark: str, number: int) -> np.ndarray | None:
    """Those in the line's comment, if it begins with `mark`."""
    comment = next((m["comment"] for m in _QUOTED.finditer(line) if m["comment"]), "")
    if not comment.startswith(mark):
        return None
    try:
        return np.asarray_chkfinite(comment.removeprefix(mark).partition("#")[0].split(), float)
    except ValueError as error:
        raise InputError(
            f"rules, line {number}: write only numbers, between spaces, after {mark!r}."
        ) from error
