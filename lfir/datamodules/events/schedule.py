"""Places the steps among the moments: what each step knows, and what it decides.

Axes: S rows of the step table, M moments, C cases.
"""

from dataclasses import dataclass

import numpy as np

from lfir.datamodules.events.durations import milliseconds
from lfir.datamodules.events.moments import Moments
from lfir.datamodules.events.recipe import EventRecipe
from lfir.errors import InputError
from lfir.logic.packed import Array

MAX_STEPS = 20_000_000
MAX_CELLS = 500_000_000


@dataclass(frozen=True)
class Schedule:
    """The rows of the step table, sorted by case and step.

    A row knows the moments `first <= m < known`, and decides the moments `known <= m < decided`.
    Step 0 knows nothing and holds the case's first moment, which is no decision.

    Attributes:
        case: (S,) the row's case.
        step: (S,) its number within the case.
        elapsed: (S,) its time, measured as `Moments.elapsed` is.
        first: (S,) the case's first moment.
        known: (S,) the first moment that the row does not know.
        decided: (S,) the first moment after those that it decides.
    """

    case: Array
    step: Array
    elapsed: Array
    first: Array
    known: Array
    decided: Array

    def happens(self, marked: Array) -> Array:
        """(S,) whether the row decides one of the `marked` (M,) moments."""
        return _latest_before(marked)[self.decided] >= self.known

    def latest(self, marked: Array) -> Array:
        """(S,) the latest of the `marked` (M,) moments that the row knows, or -1."""
        latest = _latest_before(marked)[self.known]
        return np.where(latest >= self.first, latest, -1)


def schedule_steps(moments: Moments, recipe: EventRecipe, upcoming: bool) -> Schedule:
    """One row per moment, or per tick of the recipe's clock. `event_steps` explains `upcoming`."""
    case = moments.cases.codes
    last = moments.bounds[1:] - 1
    every = milliseconds(recipe.every, "every") if recipe.every else None
    if every is None:
        deciding = np.arange(len(case)) - moments.bounds[case]  # (M,) the step that decides it
        counts = deciding[last] + 1 + upcoming  # (C,)
    else:
        deciding = np.ceil(moments.elapsed / every)
        if recipe.horizon:
            ticks = np.full(len(last), np.ceil(milliseconds(recipe.horizon, "horizon") / every))
        else:
            ticks = 1 + (deciding[last] if upcoming else moments.elapsed[last] // every)
        counts = ticks + 1
    _check_size(moments, recipe, counts)

    counts = counts.astype(np.int64)
    starts = np.cumsum(counts) - counts
    row_case = np.repeat(np.arange(len(counts)), counts)
    step = np.arange(len(row_case)) - starts[row_case]
    # One sorted key for case and step; moments beyond the horizon come after the case's last row.
    stride = counts.max() + 1
    moment_keys = case * stride + np.minimum(deciding, stride - 1).astype(np.int64)
    known = np.searchsorted(moment_keys, row_case * stride + step, "left")
    decided = np.searchsorted(moment_keys, row_case * stride + step, "right")
    first = moments.bounds[row_case]
    if every is None:
        elapsed = moments.elapsed[np.maximum(known - 1, first)]
    else:
        elapsed = (step - 1.0) * every
    return Schedule(row_case, step, elapsed, first, known, decided)


def _latest_before(marked: Array) -> Array:
    """(M + 1,) for each moment and for the end, the latest marked moment before it, or -1."""
    return np.r_[-1, np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))]


def _check_size(moments: Moments, recipe: EventRecipe, counts: Array) -> None:
    columns = len(recipe.own_columns) + len(recipe.values)
    limit = min(MAX_STEPS, MAX_CELLS // columns)
    if counts.sum() <= limit:
        return
    if recipe.every:
        fix = "Lengthen --data.every, or end the clock sooner with --data.horizon."
    else:
        fix = "Use fewer cases, or fewer kinds with --data.merge or --data.drop."
    raise InputError(
        f"{moments.cells.source.name} would give {counts.sum():,.0f} steps; with {columns} "
        f"columns the limit is {limit:,}. {fix}"
    )
