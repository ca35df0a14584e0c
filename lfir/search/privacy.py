"""Keeps names and remarks out of the search, out of its checkpoints, and away from loggers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Demonstrations
from lfir.data.episodes import FEWEST
from lfir.data.task import Task
from lfir.datamodules.labels import labels_in, relabelled, with_table
from lfir.datamodules.table.known import WITHHELD
from lfir.logic.packed import Labels
from lfir.logic.signature import Signature
from lfir.logic.terms import Term
from lfir.logic.vocabulary import Vocabulary


def impersonal(task: Task) -> Task:
    """The task without tests for labels that one group alone holds, and with its closed columns.

    A rule on such a label would be about that person, and say nothing about anyone else.
    """
    signature = task.schema.signature
    if not signature.categories and not signature.alternatives:
        return task

    def shared(vocabulary: Vocabulary, train: Demonstrations) -> Vocabulary:
        own = rare_labels(signature, train, 2)

        def keep(term: Term) -> bool:
            return all(x.isdisjoint(own.get(name, ())) for name, x in labels_in([term]).items())

        return vocabulary.only(keep)

    rare = rare_labels(signature, task.train)
    closed = [name for name, labels in rare.items() if name is not None and not labels]
    invent = task.invent
    return replace(
        task,
        schema=with_table(task.schema, lambda table: replace(table, closed=closed)),
        vocabulary=shared(task.vocabulary, task.train),
        invent=(lambda train: shared(invent(train), train)) if invent else None,
    )


def rare_labels(
    signature: Signature, data: Demonstrations, fewest: int = FEWEST
) -> dict[str | None, set[str]]:
    """As `labels_in`: the labels held by fewer than so many of some steps' groups, nor by most."""
    enough = min(fewest, len(np.unique(data.group)) // 2 + 1)
    found = {}
    for name, cells in _labelled(signature, data).items():
        codes, group = np.broadcast_arrays(cells.codes.astype(np.int64), data.group)
        pairs = pd.unique((group.astype(np.int64) * len(cells.names) + codes)[codes >= 0])
        holders = np.bincount(pairs % max(len(cells.names), 1), minlength=len(cells.names))
        rare = {cells.names[code] for code in np.flatnonzero(holders < enough)}
        found[name] = rare.difference(signature.actions)
    return found


def labels_of(task: Task) -> list[str]:
    """All of a task's labels, apart from its actions."""
    signature = task.schema.signature
    labels = {x for cells in _labelled(signature, task.data).values() for x in cells.names}
    return sorted(labels.difference(signature.actions))


def without_labels(state: Any, task: Task) -> Any:
    """A search's state, with a number for each label. Only the data can turn it back."""
    return _mapped(state, _relabelling({x: number for number, x in _numbered(task).items()}))


def with_labels(state: Any, task: Task) -> Any:
    """The inverse of `without_labels`."""
    return _mapped(state, _relabelling(_numbered(task)))


def _labelled(signature: Signature, data: Demonstrations) -> dict[str | None, Labels]:
    columns = data.states.columns.items()
    found: dict[str | None, Labels] = {k: x for k, x in columns if isinstance(x, Labels)}
    if signature.alternatives and not signature.actions:
        found[None] = data.states.identity
    return found


def _numbered(task: Task) -> dict[str, str]:
    return {f"{WITHHELD}{number}": label for number, label in enumerate(labels_of(task))}


def _relabelling(new: Mapping[str, str]) -> Callable[[str], str]:
    return lambda text: relabelled(text, lambda label: new.get(label, label))


def _mapped(data: Any, change: Callable[[str], str]) -> Any:
    """Plain data, with every string changed."""
    if isinstance(data, dict):
        return {_mapped(key, change): _mapped(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_mapped(item, change) for item in data]
    return change(data) if isinstance(data, str) else data
