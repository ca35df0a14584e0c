"""Event logs: a case, a time, an event, and the values that arrive with it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.task import Task
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.events.hindsight import written_in_hindsight
from lfir.datamodules.events.inference import complete_recipe
from lfir.datamodules.events.moments import Moments, read_moments
from lfir.datamodules.events.recipe import EventRecipe
from lfir.datamodules.events.schema import EventSchema, step_table
from lfir.datamodules.table.layout import listed
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.persons import refuse_divided_people
from lfir.datamodules.table.schema import TableSchema
from lfir.datamodules.table.source import read_source
from lfir.datamodules.table.task import table_task
from lfir.logic.packed import Array, Labels
from lfir.logic.vocabulary import Vocabulary


class EventsData(DemonstrationData):
    """A table with one row per event. Each kind of event is a yes/no decision at every step.

    Args:
        path: The file.
        episode: The column that says which case an event belongs to; or several.
        time: The column of the events' times; or several.
        event: The column that names each event's kind.
        action: The kinds to find rules for. By default all of them.
        every: Make the steps the ticks of a clock, such as 1h. Without it, a step decides what
            happens at the case's next moment.
        horizon: How long the clock runs in every case, such as 24h. By default, to its last event.
        max_age: How long a value is carried forward. By default, until the next one arrives.
        merge: For each new kind, the kinds that it replaces, as in {lab: [CRP, Leucocytes]}.
        drop: Kinds whose rows are removed.
        group: A column to split by instead of the case, such as the patient.
        ignore: Columns that rules may not use.
        categorical: Columns whose numbers are codes.
        predicates: Named tests, as in {fever: temperature > 38}.
        missing: Further spellings of a missing value.
        decimal: The decimal mark, where the values leave it in doubt.
        time_format: The strptime form of the times, where they leave it in doubt.
        time_unit: What a numeric time counts: seconds, minutes, hours or days.
        validation: The share of cases or groups that helps choose the number of rules.
        test: The share held out for the reported figures.
        test_path: A log to hold out instead.
        split_seed: Chooses those cases or groups.
        subgroups: Columns by which the report breaks down the held-out figures.
        folds: Cross-validate in this many folds instead of holding out a test share.
        inputs: Columns that are known from their first row on, whatever lfir suspects.
        test_renumbered: The test file has its own numbering, so that a name in both files is two
            different people.
        numeric: Columns that hold amounts, though they look like codes.
    """

    def __init__(
        self,
        path: str,
        episode: str | list[str],
        time: str | list[str],
        event: str,
        action: str | list[str] | None = None,
        every: str | None = None,
        horizon: str | None = None,
        max_age: str | None = None,
        merge: dict[str, list[str]] | None = None,
        drop: list[str] | None = None,
        group: str | None = None,
        ignore: list[str] | None = None,
        categorical: list[str] | None = None,
        predicates: dict[str, str] | None = None,
        missing: list[str | float] | None = None,
        decimal: str | None = None,
        time_format: str | None = None,
        time_unit: str | None = None,
        validation: float = 0.15,
        test: float = 0.15,
        test_path: str | None = None,
        split_seed: int = 0,
        subgroups: list[str] | None = None,
        folds: int = 0,
        inputs: list[str] | None = None,
        test_renumbered: bool = False,
        numeric: list[str] | None = None,
    ) -> None:
        super().__init__()
        self.path = path
        self.test_path = test_path
        self.inputs = inputs or []
        self.numeric = numeric or []
        self.predicates = predicates or {}
        self.recipe = EventRecipe(
            case=episode,
            time=time,
            event=event,
            time_format=time_format,
            time_unit=time_unit,
            decimal=decimal,
            missing=[str(value).removesuffix(".0") for value in missing or ()],
            actions=action or (),
            every=every,
            horizon=horizon,
            max_age=max_age,
            merge=merge or {},
            drop=drop or (),
            ignore=ignore or (),
            categorical=categorical or (),
            group=group,
        )
        self.options = TableOptions(
            several=True,
            validation=validation,
            test=test,
            split_seed=split_seed,
            subgroups=subgroups or (),
            folds=folds,
            test_renumbered=test_renumbered,
            derived=True,
        )

    def load(self) -> Task:
        source = read_source(self.path, self.recipe.keys)
        recipe, notes = complete_recipe(source, self.recipe, self.numeric)
        steps = step_table(source, recipe)
        test = None
        if self.test_path is not None:
            test = step_table(read_source(self.test_path, recipe.keys), recipe)
        timers = list(map(recipe.since, recipe.kinds))
        names = recipe.value_names
        amounts = [names[column] for column in self.numeric if column in names]
        roles = TableSchema(
            recipe.case,
            recipe.step,
            list(recipe.actions),
            numbers=[recipe.step, recipe.elapsed, *timers, *amounts],
            named=self.predicates,
            decimal=recipe.decimal,
            missing=list(recipe.missing),
            meanings={recipe.step: "how many moments the case has had"},
            outcomes=recipe.other_kinds,
            group=recipe.group,
            weight=recipe.decided,
            clock=recipe.clock,
        )
        ignore = [name for name in timers if steps.frame[name].isna().all()]
        ignore += [recipe.step] if recipe.every else []  # On a clock, the hours say it better.
        options = replace(
            self.options,
            categorical=[names[column] for column in recipe.categorical if column in names],
            ignore=ignore,
            keep=roles.numbers,
            summaries=[recipe.elapsed, *timers, *names.values()],
            timers=timers,
            carried=list(names.values()),
        )
        task = table_task(steps, roles, options, test)
        assert isinstance(task.schema, TableSchema)
        group = task.schema.group
        task = replace(
            task,
            schema=EventSchema(recipe, task.schema),
            unit="groups" if group else "cases",
            notes=[*notes, *task.notes],
        )
        moments = read_moments(source, recipe)
        case = np.cumsum(steps.frame[recipe.step].to_numpy() == 0) - 1
        training = np.isin(range(len(moments.cases.names)), case[task.train.row])
        return self._without_leaks(task, recipe, moments, training)

    def _without_leaks(
        self, task: Task, recipe: EventRecipe, moments: Moments, training: Array
    ) -> Task:
        """Columns written in hindsight leave the vocabulary, but stay for stored rules to read."""
        for name in self.inputs:
            moments.cells.source.require(name, "--data.inputs")
        names = recipe.value_names
        values = {x: holds for x, holds in recipe.values.items() if x not in self.inputs}
        assert task.invent
        told = written_in_hindsight(moments, values, recipe.actions, training)
        barred = [names[column] for column in told]
        checks = list(task.checks)
        column, *others = listed(recipe.case)
        if not recipe.group and not others:
            cases = Labels(moments.cases.codes[moments.moment], moments.cases.names)
            described = [*recipe.keys, *recipe.ignore, *self.inputs, *told]
            checks += [partial(refuse_divided_people, moments.cells, cases, column, described)]
        notes = [
            f"Left out column {column!r}: it is constant within a case and tells {what}, so it "
            "seems to describe the finished case. If it is known from the start, list it in "
            "--data.inputs."
            for column, what in told.items()
        ]
        return replace(
            task,
            vocabulary=task.vocabulary.without(barred),
            invent=partial(_without, task.invent, barred),
            notes=[*task.notes, *notes],
            known_before=[x for x in names.values() if x in task.known_before and x not in barred],
            checks=checks,
        )


def _without(
    invent: Callable[[Demonstrations], Vocabulary], names: list[str], train: Demonstrations
) -> Vocabulary:
    return invent(train).without(names)
