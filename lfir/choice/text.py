"""How people differ, in the rules' text. It is all comments, so every reader of rules accepts it.

+1.0  treat <- fever  # people: spread 0.6, drift 0.3, half-life 40

# shares of the kinds: 0.7 0.3
+1.0  treat <- fever  # by kind: +0.6 -1.4

A reader of people is one further line of JSON.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lfir.choice.kinds import Kinds
from lfir.choice.own import Own, Spread
from lfir.choice.population import Population
from lfir.choice.traits import Traits
from lfir.errors import InputError
from lfir.logic.formula import Rule
from lfir.logic.parsing import Line
from lfir.logic.printing import stored_text

_PEOPLE = "# people:"
_WORDS = {"spread": "lasting", "drift": "drifting", "half-life": "half_life"}
_SHARES = "# shares of the kinds:"
_NAMES = "# names of the kinds:"
_BY_KIND = "# by kind:"
_READER = "# reader:"
_NO_RULE = re.compile(r"\s*(#|$|define\s)")
_QUOTED = re.compile(r'"(\\.|[^"\\])*"|`[^`]*`|(?P<comment>#.*)')
Number = Callable[[float], str]


def heading(population: Population | None, number: Number) -> list[str]:
    """The lines that come before the rules."""
    if isinstance(population, Kinds):
        shares = " ".join(number(share).lstrip("+") for share in population.shares)
        names = json.dumps(population.names, ensure_ascii=False)
        return [f"{_SHARES} {shares}", *[f"{_NAMES} {names}"] * bool(population.names)]
    if isinstance(population, Traits):
        return ["# These are mean weights. A reader sets each person's own."]
    return ["# These are mean weights. Each person's choices set their own."] * bool(population)


def remark(population: Population | None, rule: Rule, number: Number) -> str:
    """What follows a policy rule on its line: how people differ on it."""
    if isinstance(population, Traits):
        population = population.own
    if isinstance(population, Kinds) and rule in population.deviations:
        return f"  {_BY_KIND} {' '.join(map(number, population.deviations[rule]))}"
    if isinstance(population, Own) and rule in population.spreads:
        sizes = zip(_WORDS, population.spreads[rule], strict=True)
        return f"  {_PEOPLE} " + ", ".join(f"{x} {number(n).lstrip('+')}" for x, n in sizes if n)
    return ""


def ending(population: Population | None, rules: Sequence[Rule]) -> list[str]:
    """The line that holds a reader, in a text that is to be read again."""
    if not isinstance(population, Traits):
        return []
    entries = [[stored_text(rule), population.deviations.get(rule)] for rule in rules]
    return [f"{_READER} {json.dumps(population.describe() | {'rules': entries})}"]


def read_population(text: str, written: Sequence[Line]) -> Population | None:
    """How people differ in a text, if they do. `written` are the rules that were parsed from it."""
    lines = re.split("\r\n?|\n", text)
    comments = {
        number: next((m["comment"] for m in _QUOTED.finditer(line) if m["comment"]), "")
        for number, line in enumerate(lines, 1)
    }
    with_rule = [number for number in comments if not _NO_RULE.match(lines[number - 1])]
    policy = [(n, x.rule) for n, x in zip(with_rule, written, strict=False) if not x.reward]
    own = _own([(n, rule, comments[n]) for n, rule in policy])
    for number, comment in comments.items():
        if comment.startswith(_READER):
            return _reader(comment, number, [rule for _, rule in policy], own)
        if comment.startswith(_SHARES):
            if own:
                raise InputError(f"rules: keep either the kinds, or the remarks {_PEOPLE!r}.")
            shares = _numbers(comment, _SHARES, number)
            kinds = _kinds(shares, [(n, rule, comments[n]) for n, rule in policy])
            return _with_names(kinds, comments)
    return own


def _own(lines: Sequence[tuple[int, Rule, str]]) -> Own | None:
    spreads = {}
    for number, rule, comment in lines:
        if comment.startswith(_PEOPLE):
            try:
                pairs = (part.split() for part in _after(comment, _PEOPLE).split(","))
                spreads[rule] = Spread(**{_WORDS[word]: float(size) for word, size in pairs})
                Own(spreads)
            except (KeyError, ValueError) as error:
                raise InputError(
                    f"rules, line {number}: write '{_PEOPLE} spread 0.6', with numbers from 0 up. "
                    "For a drift, add ', drift 0.3, half-life 40'."
                ) from error
    return Own(spreads) if spreads else None


def _kinds(shares: np.ndarray, lines: Sequence[tuple[int, Rule, str]]) -> Kinds:
    if not len(shares) or shares.min() <= 0:
        raise InputError(f"rules: give each kind a share above 0 after {_SHARES!r}.")
    deviations: dict[Rule, tuple[float, ...]] = {}
    for number, rule, comment in lines:
        if not comment.startswith(_BY_KIND):
            continue
        values = _numbers(comment, _BY_KIND, number)
        if len(values) != len(shares):
            raise InputError(
                f"rules, line {number}: {len(values)} number(s) for {len(shares)} kinds. Give one "
                f"for each kind, or remove {_BY_KIND!r} to make the rule shared."
            )
        deviations[rule] = tuple((values + deviations.get(rule, 0.0)).tolist())
    return Kinds(tuple(shares.tolist()), deviations)


def _with_names(kinds: Kinds, comments: Mapping[int, str]) -> Kinds:
    for number, comment in comments.items():
        if comment.startswith(_NAMES):
            try:
                return replace(kinds, names=tuple(json.loads(comment.removeprefix(_NAMES))))
            except (ValueError, TypeError) as error:
                raise InputError(
                    f'rules, line {number}: list a name for each kind, as in ["a", "b"].'
                ) from error
    return kinds


def _reader(comment: str, number: int, rules: Sequence[Rule], own: Own | None) -> Traits:
    try:
        stored = json.loads(comment.removeprefix(_READER))
        texts, rows = zip(*stored["rules"], strict=True)
        if [*texts] != [*map(stored_text, rules)]:
            raise ValueError("it was trained for other rules, or another order of them")
        deviations = {rule: tuple(row) for rule, row in zip(rules, rows, strict=True) if row}
        return Traits.restore(stored, deviations, own)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"rules, line {number}: the reader cannot be used ({error}). Undo the change, or "
            "delete that line to do without the reader."
        ) from error


def _after(comment: str, mark: str) -> str:
    return comment.removeprefix(mark).partition("#")[0]


def _numbers(comment: str, mark: str, number: int) -> np.ndarray:
    try:
        return np.asarray_chkfinite(_after(comment, mark).split(), float)
    except ValueError as error:
        raise InputError(
            f"rules, line {number}: write only numbers, between spaces, after {mark!r}."
        ) from error
