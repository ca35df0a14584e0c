"""Reads new tables for a fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from lfir.data.schema import Schema
from lfir.logic.formula import Rule
from lfir.sources.table.cells import Cells
from lfir.sources.table.encoding import Table
from lfir.sources.table.layout import TableLayout
from lfir.sources.table.source import Source, read_source


@dataclass(frozen=True)
class TableSchema(TableLayout, Schema):
    """A table's layout, as a fitted model keeps it."""

    def describe(self) -> dict[str, Any]:
        return {"kind": "table", "schema": {f.name: getattr(self, f.name) for f in fields(self)}}

    def read(
        self, data: Any, rules: Sequence[Rule], whole: bool = False, ordered: bool = False
    ) -> Table:
        source = data if isinstance(data, Source) else self._source(data)
        columns, history = self.columns_used(term for rule in rules for term in rule.terms)
        if whole:
            present = [*source.frame.columns, *self.attributes]
            columns += [name for name in [*self.features, *self.actions] if name in present]
        cells = Cells(source, self.decimal, tuple(self.missing))
        ordered = self.history and (ordered or history or whole)
        return Table(cells, self, list(dict.fromkeys(columns)), ordered)

    def read_states(self, data: Any, rules: Sequence[Rule], also: Sequence[str] = ()) -> Table:
        source = self._source(data)
        frame = source.frame.drop(columns=self.episode, errors="ignore")
        columns, history = self.columns_used(term for rule in rules for term in rule.terms)
        columns += [name for name in also if name in frame]
        cells = Cells(replace(source, frame=frame), self.decimal, tuple(self.missing))
        return Table(cells, self, list(dict.fromkeys(columns)), self.history and history)

    def glosses(self, rule: Rule) -> list[str]:
        used, _ = self.columns_used(rule.terms)
        return [f"{name}: {self.meanings[name]}" for name in used if name in self.meanings]

    def _source(self, data: Any) -> Source:
        return read_source(data, [*self.keys, *self.actions, *self.features])
