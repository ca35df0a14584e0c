"""Which groups a fit trained on and which it held out, so that later tests keep to that."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from lightning.pytorch.utilities import rank_zero_only

from lfir.data.demonstrations import Demonstrations
from lfir.data.task import SPLITS, Task
from lfir.datamodules.overlap import TEST_FILE
from lfir.datamodules.table.known import spelling
from lfir.errors import InputError
from lfir.files import read_text, write_text
from lfir.logic.packed import Array, Labels
from lfir.migrations import FORMAT, upgrade_split
from lfir.training.stored_run import StoredRun

_TRAIN = SPLITS.index("train")
UNKNOWN = -1


@dataclass(frozen=True)
class StoredSplit:
    """It holds no names, but confirms one that is guessed. So checkpoints do not carry it.

    Attributes:
        fingerprint: That of the task that was fitted. It salts the digests.
        digests: By the name of a split, digests by which its groups are known again.
    """

    fingerprint: str
    digests: dict[str, list[str]]

    @classmethod
    def of(cls, task: Task) -> StoredSplit:
        """The split that a task has now."""
        marks = _marks(task)
        split_of = dict(zip(task.data.group.tolist(), task.split.tolist(), strict=True))
        found: dict[str, int] = {}
        for kind in reversed(marks):  # The surest kind is written last.
            found |= {mark: split_of[group] for group, mark in kind.items()}
        digests: dict[str, list[str]] = {name: [] for name in SPLITS}
        for mark, split in found.items():
            digests[SPLITS[split]].append(_digest(task.fingerprint, mark))
        return cls(task.fingerprint, {name: sorted(x) for name, x in digests.items()})

    @classmethod
    def read(cls, path: Path) -> StoredSplit:
        """What `save` wrote, in any format so far."""
        text = read_text(path)
        try:
            document = json.loads(text)
            upgrade_split(document, path)
            return cls(document["fingerprint"], {s: list(document["digests"][s]) for s in SPLITS})
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Restore it, or fit again.") from error

    @classmethod
    def near(cls, checkpoint: Path, fingerprint: str) -> StoredSplit | None:
        """That of a checkpoint's fit, from its run folder or from beside it."""
        for path in (StoredRun.of(checkpoint).split, _beside(checkpoint.parent, fingerprint)):
            with suppress(InputError):  # It may be absent, or a file of the user's.
                if (split := cls.read(path)).fingerprint == fingerprint:
                    return split
        return None

    def leave_for(self, checkpoints: Path) -> None:
        """Save it where `near` finds it for the checkpoints of a folder."""
        if self.near(checkpoints / "any.ckpt", self.fingerprint) is None:
            checkpoints.mkdir(parents=True, exist_ok=True)
            self.save(_beside(checkpoints, self.fingerprint))

    def save(self, path: Path) -> None:
        """Write it as JSON."""
        write_text(path, json.dumps({"format_version": FORMAT, **vars(self)}) + "\n")

    def in_the_fit(self, task: Task) -> Array:
        """(S,) the split that each step's group had in the fit, or `UNKNOWN`."""
        if task.fingerprint == self.fingerprint:
            return task.split
        split_of = {x: SPLITS.index(s) for s, digests in self.digests.items() for x in digests}
        found = np.full(task.data.group.max() + 1, UNKNOWN)
        for kind in reversed(_marks(task)):
            for group, mark in kind.items():
                found[group] = split_of.get(_digest(self.fingerprint, mark), found[group])
        return found[task.data.group]

    def apply(self, task: Task) -> Task:
        """The task, with each group that the fit knew in the split that it had then.

        A new group joins a held-out split only if none of that split's stored groups is present.
        So a file that has grown gives the figures of the fit, and a new file gives its own.
        """
        stored = self.in_the_fit(task)
        known = stored != UNKNOWN
        if task.fingerprint == self.fingerprint or not known.any():
            return task
        fresh = np.where(np.isin(task.split, stored[known]), _TRAIN, task.split)
        rank_zero_only(warnings.warn)(
            f"The data has changed since the fit. {len(np.unique(task.data.group[known]))} of its "
            f"{len(np.unique(task.data.group))} {task.unit} were in the fit and keep their split; "
            "new ones are scored only in a split that has none of those."
        )
        return replace(task, split=np.where(known, stored, fresh))

    def listing(self, task: Task) -> pd.DataFrame:
        """A row for each of a task's groups, with its split in the fit; `new` if it had none."""
        groups, first = np.unique(task.data.group, return_index=True)
        names = [task.groups[group] for group in groups] if len(task.groups) else groups
        splits = np.array([*SPLITS, "new"])[self.in_the_fit(task)[first]]
        return pd.DataFrame({"group": names, "split": splits})


def _beside(checkpoints: Path, fingerprint: str) -> Path:
    return checkpoints / f"split-{fingerprint[:8]}.json"


def _digest(salt: str, mark: str) -> str:
    return hashlib.sha256(f"{salt}{mark}".encode()).hexdigest()[:16]


def _marks(task: Task) -> list[dict[int, str]]:
    """Ways to know each group by its number, the surest first.

    They are its record, its name, and that name in any spelling. A simulated group has no name,
    and is known by all choices recorded up to it.
    """
    data = task.data
    order = np.argsort(data.group, kind="stable")
    groups, first = np.unique(data.group[order], return_index=True)
    steps = dict(zip(groups.tolist(), np.split(order, first[1:]), strict=True))
    if len(task.groups):
        names = {group: str(task.groups[group]) for group in steps}
        loose = {group: spelling(x.removesuffix(TEST_FILE)) for group, x in names.items()}
        return [_records(data, steps), names, loose]
    choices = np.stack([decision.chosen for decision in data.decisions], axis=1).astype("<i8")
    digest = hashlib.sha256()
    found = {}
    for group, own in steps.items():
        digest.update(choices[own].tobytes())
        found[group] = digest.hexdigest()[:16]
    return [found]


def _records(data: Demonstrations, steps: dict[int, Array]) -> dict[int, str]:
    """Digests of the groups' choices and numbers, which outlast a change of names.

    Short records can be alike by chance. So that no newcomer's is, they are given only above the
    length at which two of them still share their first half.
    """
    columns = [made.options.kind[made.chosen] for made in data.decisions]
    for _, cells in sorted(data.states.columns.items()):
        columns += [] if isinstance(cells, Labels) or cells.ndim > 1 else [cells]
    rows = np.zeros(len(data), "<u8")  # (S,) a hash of each step
    for values in columns:
        rows = pd.util.hash_array(
            rows ^ np.nan_to_num(values, nan=np.inf).astype("<f8").view("<u8")
        )
    halves = {group: rows[own[: len(own) // 2]].tobytes() for group, own in steps.items()}
    counts = Counter(halves.values())
    short = max((len(steps[group]) for group, x in halves.items() if counts[x] > 1), default=1)
    return {
        group: hashlib.sha256(rows[own].tobytes()).hexdigest()
        for group, own in steps.items()
        if len(own) > short
    }
