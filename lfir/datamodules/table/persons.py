"""Finds the column that names the person, where episodes are visits or sessions."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from lfir.data.task import Task
from lfir.datamodules.association import EVIDENCE
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.telling import names_a_person, names_anyone
from lfir.errors import InputError
from lfir.logic.packed import Array, Labels

_FEWEST = 3  # People to split by: one each for training, validation and test.
_GLANCE = 200  # Rows that show most columns to vary within episodes, without reading them whole.


def refuse_divided_people(
    cells: Cells,
    episodes: Labels,
    episode_column: str,
    described: Collection[str],
    task: Task,
    read: Collection[str],
) -> None:
    """A check for `Task.checks`, where no group was given: no person is in two splits.

    Args:
        cells: The log.
        episodes: (rows,) each row's episode, by the names of the task's groups.
        episode_column: The column that they come from.
        described: Columns known to be something else than people, unless so named.
        task: The task, with its present split.
        read: Unused: whichever rules are fitted, a person's steps resemble one another.
    """
    if names_a_person(episode_column) or not (task.split.any() or task.folds):
        return
    split = dict(zip(np.array(task.groups)[task.data.group].tolist(), task.split, strict=True))
    for column in sorted(cells.source.frame.columns, key=lambda name: not names_anyone(name)):
        named = names_anyone(column)
        unlikely = column in described or names_anyone(episode_column)
        if column == episode_column or (unlikely and not named):
            continue
        person = _by_episode(cells, column, episodes.codes)
        if person is None or not (named or _handed_out(person)):
            continue
        by_name = {episodes.names[code]: who for code, who in person.items()}
        if task.folds or _divided(by_name, split):
            raise InputError(
                f"{cells.source.name}: column {column!r} seems to name {person.nunique()} people "
                f"with several {task.unit} each, so one person would be in both training and "
                f"test. Pass --data.group {column} to keep each together. If the {task.unit} are "
                f"unrelated, pass --data.group {episode_column}."
            )


def person_among(cells: Cells, columns: Sequence[str]) -> str | None:
    """Of several columns that name an episode, the person's; None if too few to split by."""
    column = max(columns, key=lambda name: (names_a_person(name), names_anyone(name)))
    return column if len(cells.labels(column).names) >= _FEWEST else None


def _by_episode(cells: Cells, column: str, episode: Array) -> pd.Series | None:
    """Each episode's label, in file order, if it has just one and some episodes share theirs."""
    head = cells.source.frame[column].iloc[:_GLANCE]
    if head.astype(str).mask(head.isna()).groupby(episode[:_GLANCE]).nunique().max() > 2:
        return None
    codes, names = cells.labels(column)
    pairs = pd.DataFrame({"episode": episode, "code": codes})[codes >= 0].drop_duplicates()
    if pairs.episode.duplicated().any() or not _FEWEST <= pairs.code.nunique() < len(pairs):
        return None
    return pd.Series(np.array(names, object)[pairs.code], pairs.episode)


def _handed_out(labels: pd.Series) -> bool:
    """Whether the labels are many, and serial as in P01, or each that of one stretch of rows."""
    distinct = labels.unique()
    if len(distinct) < EVIDENCE or len(labels) - len(distinct) < EVIDENCE:
        return False
    stems = {re.sub(r"(?<=\D)\d+$", "#", label) for label in distinct}
    serial = len(stems) == 1 and any(map(str.isalpha, stems.pop()))
    return serial or (labels != labels.shift()).sum() == len(distinct)


def _divided(person: Mapping[str, str], split: Mapping[str, int]) -> bool:
    """An episode whose person is not known, as in a second file, might be anyone's."""
    if not split.keys() <= person.keys():
        return len(set(split.values())) > 1
    return len({(person[x], split[x]) for x in split}) > len({person[x] for x in split})
