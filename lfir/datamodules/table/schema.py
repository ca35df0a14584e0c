"""Reads new tables for a fitted model."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from lfir.data.amounts import SAME, head_of
from lfir.data.schema import Schema
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.encoding import Table
from lfir.datamodules.table.known import WITHHELD, may_have_seen, stored_labels
from lfir.datamodules.table.layout import MOST_NAMED_ALTERNATIVES, TableLayout
from lfir.datamodules.table.source import Source, read_source
from lfir.errors import InputError
from lfir.logic.formula import Rule
from lfir.logic.predicates import Earlier
from lfir.logic.terms import with_parts


@dataclass(frozen=True)
class TableSchema(TableLayout, Schema):
    """A table's layout, as a fitted model keeps it.

    Attributes:
        closed: The categories whose every label is held by many people, unlike names or remarks.
    """

    closed: Sequence[str] = ()

    def keeping(self, needed: Mapping[str | None, Collection[str]]) -> Self:
        """For storing: without the labels that are not needed, given as by `labels_in`."""
        choices = list(self.choices)
        if self.anonymous:  # Their number is what makes them so.
            named = stored_labels(choices, needed.get(None, ()), closed=False)
            choices = [x for x in named if not x.startswith(WITHHELD)]
            choices += [f"{WITHHELD}{n}" for n in range(MOST_NAMED_ALTERNATIVES + 1)]
        categories = {
            name: stored_labels(labels, [*needed.get(name, ()), *choices], name in self.closed)
            for name, labels in self.categories.items()
        }
        return replace(self, categories=categories, choices=choices)

    def knowing(self, written: Mapping[str | None, Collection[str]]) -> Self:
        """With the labels of newly written rules, where `keeping` may have left them out."""
        categories = dict(self.categories)
        for name, known in self.categories.items():
            if any(label.startswith(WITHHELD) for label in known):
                for label in written.get(name, ()):
                    if not may_have_seen(label, known):
                        raise InputError(f"{name!r} is never {label!r}. Check its spelling.")
                categories[name] = sorted({*known, *written.get(name, ())})
        choices = list(self.choices)
        if f"{WITHHELD}0" in choices:
            choices += sorted(set(written.get(None, ())).difference(choices))
        return replace(self, categories=categories, choices=choices)

    def describe(self) -> dict[str, Any]:
        return {"kind": "table", "schema": {f.name: getattr(self, f.name) for f in fields(self)}}

    def read(
        self, data: Any, rules: Sequence[Rule], whole: bool = False, ordered: bool = False
    ) -> Table:
        source = data if isinstance(data, Source) else self._source(data)
        columns, history = self.columns_used(term for rule in rules for term in rule.terms)
        repeated = [name for name, amount in self.amounts.items() if amount["same"]]
        heads = {rule.action for rule in rules}
        repeated += [name for name in self.levels if head_of(name, SAME) in heads]
        columns += [*repeated, *(name for name in self.amounts if name in source.frame)]
        history |= bool(repeated)
        if self.group and self.group not in source.frame and remembers_people(rules):
            warnings.warn(
                f"{source.name} has no column {self.group!r}, so no rule sees a person's other "
                "episodes.",
                stacklevel=2,
            )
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
        found = [f"{name}: {self.meanings[name]}" for name in used if name in self.meanings]
        for amount in filter(None, map(self.amount, self.amounts)):
            if rule.is_intercept and rule.action in amount.heads:
                name = rule.action.name
                meaning = self.meanings.get(name) or amount.meaning(amount.role(rule.action))
                found.append(f"{name}: {meaning}")
        return found

    def _source(self, data: Any) -> Source:
        return read_source(data, [*self.keys, *self.actions, *self.features])


def remembers_people(rules: Sequence[Rule]) -> bool:
    """Whether any rule looks back at a person's earlier episodes."""
    terms = with_parts(term for rule in rules for term in rule.terms)
    return any(isinstance(term, Earlier) and term.memory.across for term in terms)
