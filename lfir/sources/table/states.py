"""Truth values of tests on a table's columns and on their past."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping

import numpy as np

from lfir.logic.formula import Formula, Predicate, Scale, literals
from lfir.logic.packed import Array, Labels, States, evaluate, pack, unpack

_COMPARE = {
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "=": operator.eq,
}
_DECIMALS = 9  # So that 4.1 - 3.9 equals the 0.2 of a rule.


class TableStates(States):
    """Rows sorted by episode and time.

    Attributes:
        columns: Numbers and yes/no values as floats, NaN where missing; or labels.
        episode: (S,) the episode's number.
        hours: (S,) the time, where it can be measured in hours.
        named: The user's named tests.
    """

    def __init__(
        self,
        columns: Mapping[str, Array | Labels],
        episode: Array,
        hours: Array | None,
        named: Mapping[str, Formula],
    ) -> None:
        super().__init__(len(episode), pack(np.ones((1, len(episode)), bool)))
        self.columns, self.episode, self.hours, self.named = columns, episode, hours, named

    def readable(self, columns: Iterable[str], history: bool = True) -> set[str]:
        """Some columns and the named tests that need no other; without `history`, only now."""
        names = set(columns)
        for name, formula in self.named.items():
            used = [literal.predicate for literal in literals(formula)]
            now = all(p.when == "now" and not p.change for p in used)
            if (history or now) and all(p.name in names for p in used):
                names.add(name)
        return names

    def contents(self) -> dict[str, Array]:
        found = {f"hours {self.named}": np.zeros(0) if self.hours is None else self.hours}
        for name, cells in self.columns.items():
            found[f"{name} {cells.names if isinstance(cells, Labels) else ''}"] = self.numbers(name)
        return found

    def take(self, steps: Array) -> TableStates:
        columns = {
            name: Labels(cells.codes[steps], cells.names)
            if isinstance(cells, Labels)
            else cells[steps]
            for name, cells in self.columns.items()
        }
        hours = None if self.hours is None else self.hours[steps]
        return TableStates(columns, self.episode[steps], hours, self.named)

    def numbers(self, name: str, change: bool = False) -> Array:
        """A column as floats (a label's code), or its change since the episode's last value."""
        values = self.columns[name]
        if isinstance(values, Labels):
            return np.where(values.codes < 0, np.nan, values.codes)
        if not change:
            return values
        last, found = self._last_before(~np.isnan(values))
        return np.where(found, np.round(values - values[last], _DECIMALS), np.nan)

    def factor(self, scale: Scale) -> Array:
        return np.nan_to_num(self.numbers(scale.column) - scale.origin)

    def _last_before(self, holds: Array) -> tuple[Array, Array]:
        """The latest strictly earlier step where `holds`, and whether the episode has one."""
        latest = np.maximum.accumulate(np.where(holds, np.arange(self.steps), -1))
        last = np.concatenate([[-1], latest])[:-1]
        return last, (last >= 0) & (self.episode[last] == self.episode)

    def _compute(self, predicate: Predicate) -> Array:
        holds = self._now(predicate)
        if predicate.when == "now":
            return pack(holds)
        last, found = self._last_before(holds)
        if predicate.when == "steps":
            found &= np.arange(self.steps) - last <= predicate.span
        elif predicate.when == "hours" and self.hours is not None:
            found &= np.round(self.hours - self.hours[last], 6) <= predicate.span
        return pack(found)

    def _now(self, predicate: Predicate) -> Array:
        name, test, value = predicate[:3]
        if name in self.named:
            holds = unpack(evaluate(self.named[name], self)[0, 0], self.steps)
            return holds & (test != "missing")
        cells = self.columns[name]
        if test == "missing":
            return np.isnan(self.numbers(name))
        if isinstance(cells, Labels):
            return cells.codes == (cells.names.index(str(value)) if value in cells.names else -2)
        if test == "holds":
            return cells == 1
        return _COMPARE[test](self.numbers(name, predicate.change), value)
