"""Reads new tables for a fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from lfir.data.schema import Log, Schema
from lfir.logic.formula import Rule
from lfir.sources.table.cells import Cells
from lfir.sources.table.encoding import columns_used, encode
from lfir.sources.table.schema import TableSchema
from lfir.sources.table.source import Source, read_source


@dataclass(frozen=True)
class TableReader(TableSchema, Schema):
    """A table's layout, as a fitted model keeps it."""

    def describe(self) -> dict[str, Any]:
        return {"kind": "table", "schema": {f.name: getattr(self, f.name) for f in fields(self)}}

    def read(self, data: Any, rules: Sequence[Rule], whole: bool = False) -> Log:
        return self._encode(self._source(data), rules, whole)

    def read_states(self, data: Any, rules: Sequence[Rule]) -> Log:
        source = self._source(data)
        frame = source.frame.drop(columns=self.episode, errors="ignore")
        return self._encode(replace(source, frame=frame), rules, whole=False)

    def glosses(self, rule: Rule) -> list[str]:
        used, _ = columns_used([rule], self)
        return [f"{name}: {self.meanings[name]}" for name in used if name in self.meanings]

    def _source(self, data: Any) -> Source:
        return read_source(data, [*self.keys, *self.outcomes, *self.features])

    def _encode(self, source: Source, rules: Sequence[Rule], whole: bool) -> Log:
        columns, history = columns_used(rules, self)
        if whole:
            known = [name for name in [*self.features, *self.outcomes] if name in source.frame]
            columns = list(dict.fromkeys(columns + known))
        cells = Cells(source, self.decimal, tuple(self.missing))
        return encode(cells, self, columns, history or whole)
