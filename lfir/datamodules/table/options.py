"""The options of a table that matter in fitting alone."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TableOptions:
    """What is asked of a table in fitting alone. `TableData` documents the options.

    Attributes:
        several: Whether the action columns were listed, each as a decision of its own.
        summaries: Columns that sum up the past already, so that no rule need look back at them.
        timers: Those of them that are the time since something that rules can look back at.
        carried: Those of them that carry a recorded value forward, and so show results.
        outcomes_given: Whether the user listed the outcomes, if only as an empty list.
        derived: Whether lfir made the table itself, from what was known before each choice.
    """

    several: bool
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    keep: Sequence[str] = ()
    validation: float = 0.15
    test: float = 0.15
    split_seed: int = 0
    subgroups: Sequence[str] = ()
    later_from: str | float | None = None
    later_column: str | None = None
    terminal: str | None = None
    state: str | None = None
    summaries: Sequence[str] = ()
    timers: Sequence[str] = ()
    carried: Sequence[str] = ()
    folds: int = 0
    inputs: Sequence[str] = ()
    outcomes_given: bool = False
    test_renumbered: bool = False
    derived: bool = False
