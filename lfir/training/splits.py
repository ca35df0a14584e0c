"""Which groups a fit trained on and which it held out, so that later tests keep to that."""

from __future__ import annotations

import hashlib
import json
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from lightning.pytorch.utilities import rank_zero_only

from lfir import storage
from lfir.data.task import SPLITS, Task
from lfir.errors import InputError
from lfir.files import read_text, write_text
from lfir.model import FORMAT

_TRAIN = SPLITS.index("train")


@dataclass(frozen=True)
class StoredSplit:
    """It names people, so it is kept out of checkpoints, which a logger may upload.

    Attributes:
        fingerprint: That of the task that was fitted.
        groups: By the name of a split, the names of its groups.
    """

    fingerprint: str
    groups: dict[str, list[str]]

    @classmethod
    def of(cls, task: Task) -> StoredSplit:
        """The split that a task has now."""
        names = _group_names(task)
        groups = {
            split: [names[number] for number in np.unique(task.data.group[task.steps(split)])]
            for split in SPLITS
        }
        return cls(task.fingerprint, groups)

    @classmethod
    def read(cls, path: Path) -> StoredSplit:
        """What `save` wrote."""
        text = read_text(path)
        try:
            document = json.loads(text)
            version = document["format_version"]
            found = cls(document["fingerprint"], {s: list(document["groups"][s]) for s in SPLITS})
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Restore it, or fit again.") from error
        storage.check_format(version, path)
        return found

    def save(self, path: Path) -> None:
        """Write it as JSON."""
        write_text(path, json.dumps({"format_version": FORMAT, **vars(self)}) + "\n")

    def apply(self, task: Task) -> Task:
        """The task, with each group that the fit knew in the split that it had then.

        A new group joins a held-out split only if none of that split's stored groups is present.
        So a file that has grown gives the figures of the fit, and a new file gives its own.
        """
        if task.fingerprint == self.fingerprint:
            return task
        split_of = {name: SPLITS.index(s) for s, names in self.groups.items() for name in names}
        stored = np.array([split_of.get(name, -1) for name in _group_names(task)])[task.data.group]
        known = stored >= 0
        if not known.any():
            return task
        fresh = np.where(np.isin(task.split, stored[known]), _TRAIN, task.split)
        rank_zero_only(warnings.warn)(
            f"The data has changed since the fit. {len(np.unique(task.data.group[known]))} of its "
            f"{len(np.unique(task.data.group))} {task.unit} were in the fit and keep their split; "
            "new ones are scored only in a split that has none of those."
        )
        return replace(task, split=np.where(known, stored, fresh))


def _group_names(task: Task) -> list[str]:
    """By number. A simulated group has no name, and is known by all choices recorded up to it."""
    if len(task.groups):
        return [str(name) for name in task.groups]
    group = task.data.group
    choices = np.stack([decision.chosen for decision in task.data.decisions], axis=1).astype("<i8")
    ends = np.cumsum(np.bincount(group))
    digest = hashlib.sha256()
    names = []
    for steps in np.split(np.argsort(group, kind="stable"), ends[:-1]):
        digest.update(choices[steps].tobytes())
        names.append(digest.hexdigest()[:16])
    return names
