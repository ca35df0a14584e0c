"""Any table with one row per decision, or per alternative of a decision."""

from dataclasses import replace

import numpy as np

from lfir.data.task import Task
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.table.actions import given_levels
from lfir.datamodules.table.layout import listed
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.schema import TableSchema
from lfir.datamodules.table.source import Source, read_source
from lfir.datamodules.table.task import table_task
from lfir.errors import InputError
from lfir.logic.packed import Array
from lfir.logic.states import States


class TableData(DemonstrationData):
    """A table of decisions. Predicates are invented from its columns.

    Args:
        path: A CSV, TSV, Parquet, Excel, Stata or SPSS file; or a folder or a pattern of them.
        episode: The column that says which rows belong together; or several, as in
            [subject, session].
        action: The column of the action taken, which may be an amount; or a list of columns, each
            of which is yes/no, levels or an amount.
        time: The column that orders an episode's rows; or several, as in [session, trial].
            Without it, they are in file order.
        group: A column to split by instead of the episode, such as the patient.
        ignore: Columns that rules may not use.
        categorical: Columns whose numbers are codes, the action's included.
        keep: Columns to use even though they look like identifiers.
        predicates: Named tests, as in {fever: temperature > 38}.
        legal: A column that lists the legal actions, separated by | or as a list; or a yes/no
            column by action. In long format, a yes/no column.
        missing: Further spellings of a missing value.
        decimal: The decimal mark, where the values leave it in doubt.
        time_format: The strptime form of the times, where they leave it in doubt; or serial
            for a spreadsheet's count of days, or number.
        time_unit: What a numeric time counts: seconds, minutes, hours or days.
        validation: The share of episodes or groups that helps choose the number of rules.
        test: The share held out for the reported figures.
        split_seed: Chooses those episodes or groups.
        subgroups: Columns by which the report breaks down the held-out figures.
        later_from: Also hold out every group that has a row at or after this time.
        later_column: The column that `later_from` refers to, if not the time.
        terminal: For rewards: a yes/no column, yes on a last row after which the episode really
            ended. Other episodes count as cut off.
        state: For rewards: a column that numbers the states of `transitions`, from 0.
        transitions: For rewards: a .npy file of probabilities (action, state, next state).
        outcomes: Columns that are known only after the row's choice. Rules may use their past.
        history: With false, rules see the present row only.
        weight: A column that says how many times each row counts.
        test_path: A file to hold out instead of a share of this one.
        alternative: For long format: the column that names each row's alternative. Rows with one
            episode and time are one choice, and the action column is yes on the chosen one.
        attributes: For wide format: the columns that are one attribute of the actions, as in
            {cost: {train: train_fare, car: fuel}}.
        folds: Cross-validate in this many folds instead of holding out a test share.
        inputs: Columns that are known before the row's choice, whatever lfir suspects.
        numeric: Columns that hold amounts, though they look like codes.
        test_renumbered: The test file has its own numbering, so that a name in both files is two
            people.
        levels: The actions from the lowest to the highest, where they are words, as in
            [low, middle, high]; or such a list for each of some action columns.
    """

    unit: str | None = None

    def __init__(
        self,
        path: str,
        episode: str | list[str],
        action: str | list[str],
        time: str | list[str] | None = None,
        group: str | None = None,
        ignore: list[str] | None = None,
        categorical: list[str] | None = None,
        keep: list[str] | None = None,
        predicates: dict[str, str] | None = None,
        legal: str | dict[str, str] | None = None,
        missing: list[str | float] | None = None,
        decimal: str | None = None,
        time_format: str | None = None,
        time_unit: str | None = None,
        validation: float = 0.15,
        test: float = 0.15,
        split_seed: int = 0,
        subgroups: list[str] | None = None,
        later_from: str | float | None = None,
        later_column: str | None = None,
        terminal: str | None = None,
        state: str | None = None,
        transitions: str | None = None,
        outcomes: list[str] | None = None,
        history: bool = True,
        weight: str | None = None,
        test_path: str | None = None,
        alternative: str | None = None,
        attributes: dict[str, dict[str | int, str]] | None = None,
        folds: int = 0,
        inputs: list[str] | None = None,
        numeric: list[str] | None = None,
        test_renumbered: bool = False,
        levels: list[str | float] | dict[str, list[str | float]] | None = None,
    ) -> None:
        super().__init__()
        self.path = path
        self.test_path = test_path
        self.transitions = transitions
        times = listed(time)
        self.roles = TableSchema(
            episode if isinstance(episode, str) else list(episode),
            times[-1] if times else None,
            listed(action),
            numbers=numeric or (),
            periods=times[:-1],
            named=predicates or {},
            legal=legal,
            time_format=time_format,
            time_unit=time_unit,
            decimal=decimal,
            missing=[str(value).removesuffix(".0") for value in missing or ()],
            outcomes=outcomes or [],
            history=history,
            group=group,
            weight=weight,
            alternative=alternative,
            levels=given_levels(levels or {}, listed(action)),
            attributes={
                name: {str(choice): column for choice, column in columns.items()}
                for name, columns in (attributes or {}).items()
            },
        )
        self.options = TableOptions(
            several=not isinstance(action, str),
            ignore=ignore or (),
            categorical=categorical or (),
            keep=keep or (),
            validation=validation,
            test=test,
            split_seed=split_seed,
            subgroups=subgroups or (),
            later_from=later_from,
            later_column=later_column or (times[0] if times else None),
            terminal=terminal,
            state=state,
            folds=folds,
            inputs=inputs or (),
            test_renumbered=test_renumbered,
            outcomes_given=outcomes is not None,
        )

    def source(self) -> Source:
        """The table's cells."""
        return read_source(self.path, [*self.roles.keys, *self.roles.actions])

    def load(self) -> Task:
        source = self.source()
        test = None
        if self.test_path is not None:
            test = read_source(self.test_path, [*self.roles.keys, *self.roles.actions])
        task = table_task(source, self.roles, self.options, test, self.matrix(), self.state_rows())
        return replace(task, unit=self.unit) if self.unit else task

    def matrix(self) -> Array | None:
        """The known transitions, if any."""
        if self.transitions is None or isinstance(self.transitions, np.ndarray):
            return self.transitions
        try:
            return np.atleast_3d(np.load(self.transitions, allow_pickle=False)).astype(float)
        except (OSError, ValueError, EOFError) as error:
            message = f"Cannot read {self.transitions} ({error}). Write it with numpy.save."
            raise InputError(message) from error

    def state_rows(self) -> States | None:
        """The columns of every state of `matrix`, if the steps cannot tell them."""
        return None
