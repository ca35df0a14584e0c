"""`lfir.load` and `lfir.fit`. Lightning and torch are imported only when they are needed."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lfir import storage
from lfir.data.demonstrations import Demonstrations
from lfir.model import Model, TableLike
from lfir.training.stored_run import UNFINISHED, UNFINISHED_NOTE, StoredRun


def load(path: str | Path) -> Model:
    """The model in a run folder, a `rules.json` or a checkpoint.

    It warns if the fit was stopped before the search for its reward had ended.
    """
    path = Path(path)
    if path.suffix == ".ckpt":
        from lfir.training import checkpoints

        model = storage.from_json(checkpoints.read(path)["lfir"]["model"], path)
        run_dir = StoredRun.of(path).folder
    else:
        model = storage.load(path)
        run_dir = path if path.is_dir() else path.parent
    if UNFINISHED in model.metrics:
        warnings.warn(UNFINISHED_NOTE, stacklevel=2)
    trained = all((run_dir / name).exists() for name in (storage.CONFIG, storage.CHECKPOINT))
    return replace(model, suggest=partial(_suggest, run_dir.absolute())) if trained else model


def _suggest(run_dir: Path, data: Demonstrations, count: int) -> list[tuple[str, float]]:
    from lfir.training.arguments import stored_generator
    from lfir.training.suggestions import suggest

    return suggest(*stored_generator(run_dir, data.states), data, count)


def fit(
    frame: TableLike | Any,
    *,
    episode: str | Sequence[str] | None = None,
    action: str | Sequence[str] | None = None,
    time: str | Sequence[str] | None = None,
    run_dir: str | Path | None = None,
    seed: int = 0,
    **options: Any,
) -> Model:
    """Discover rules in a table with one row per decision, per alternative or per event.

    Args:
        frame: A DataFrame or a file. Without `episode` and `action`, an agent's trajectories.
        episode: The column, or columns, that say which rows belong together.
        action: The column of the action taken; or a list of yes/no columns, one per action.
            For an event log, given by `event=`: the kinds to find rules for, by default all.
        time: The column, or columns, that order an episode's rows; by default, frame order.
        run_dir: A new folder for the rules, the report and the checkpoint. Without it, nothing
            is written.
        seed: Seeds the search and the generator.
        **options: Any `--data.*`, `--model.*` or `--model.search.*` option by its last name, such
            as `ignore`, `discount` or `max_rules`; also `l2` and `max_epochs`. One string
            may stand for a list of one.
    """
    from lfir.training.notebook import fit_table

    columns = {"path": frame, "episode": episode, "action": action, "time": time}
    model, notes = fit_table(columns | options, run_dir, seed)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return model
