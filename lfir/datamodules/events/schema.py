"""Reads event logs, in fitting and for a fitted model, by way of their step tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from lfir.data.demonstrations import Demonstrations
from lfir.data.schema import Log, Schema, StepLabels
from lfir.datamodules.events.recipe import EventRecipe
from lfir.datamodules.events.steps import event_steps
from lfir.datamodules.table.encoding import Table
from lfir.datamodules.table.schema import TableSchema
from lfir.datamodules.table.source import Source, read_source
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.signature import Signature


def step_table(source: Source, recipe: EventRecipe, upcoming: bool = False) -> Source:
    """The log's steps, as a source for the reader of tables."""
    frame = event_steps(source, recipe, upcoming)
    names = recipe.value_names
    labels = {names[x]: numbers for x, numbers in source.value_labels.items() if x in names}
    name = f"the steps of {source.name}"
    return replace(source, frame=frame, name=name, places=None, value_labels=labels)


@dataclass(frozen=True)
class EventSchema(Schema):
    """How events become steps, and what the steps' columns mean."""

    recipe: EventRecipe
    table: TableSchema

    @property
    def signature(self) -> Signature:
        return self.table.signature

    def describe(self) -> dict[str, Any]:
        parts = {"recipe": asdict(self.recipe), "table": self.table.describe()["schema"]}
        return {"kind": "events", "schema": parts}

    def read(
        self, data: Any, rules: Sequence[Rule], whole: bool = False, ordered: bool = False
    ) -> Log:
        steps = step_table(read_source(data, self.recipe.keys), self.recipe, upcoming=True)
        return EventLog(self.table.read(steps, rules, whole, ordered), self.recipe)

    def read_states(self, data: Any, rules: Sequence[Rule], also: Sequence[str] = ()) -> Log:
        return self.table.read_states(data, rules, also)

    def glosses(self, rule: Rule) -> list[str]:
        return self.table.glosses(rule)


class EventLog(Log):
    """The steps of an event log. Results are by case and step, since a row is no step."""

    def __init__(self, table: Table, recipe: EventRecipe) -> None:
        self.table = table
        self.recipe = recipe
        self.states = table.states
        self.options = table.options
        self.episodes = table.episodes
        self.groups = table.groups
        self._steps = table.cells.source.frame
        self._shown = (self._steps[recipe.step] > 0).to_numpy()

    def demonstrations(self, partial: bool = False) -> Demonstrations:
        return self.table.demonstrations(partial)

    def labels(self, step: int) -> StepLabels:
        elapsed = self._steps[self.recipe.elapsed].iloc[self.table.order.row[step]]
        return StepLabels(f"{elapsed:.4g} {self.recipe.elapsed}")

    def frame(self, values: Sequence[Array], illegal: float) -> pd.DataFrame:
        return self._keyed(self.table.frame(values, illegal))

    def column(self, name: str) -> Array:
        return self.table.column(name)

    def by_step(self, values: Mapping[str, Array]) -> pd.DataFrame:
        return self._keyed(self.table.by_step(values))

    def _keyed(self, steps: pd.DataFrame) -> pd.DataFrame:
        index = pd.MultiIndex.from_frame(self._keys()[self.table.layout.keys])
        return steps[self._shown].set_axis(index)

    def keys(self) -> pd.DataFrame:
        return self._keys().astype("str").reset_index(drop=True)

    def _keys(self) -> pd.DataFrame:
        columns = [*self.table.layout.keys, self.recipe.elapsed]
        return self._steps.loc[self._shown, columns]
