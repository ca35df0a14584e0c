"""Demonstrations together with their split and their vocabulary."""

from dataclasses import dataclass, field

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.errors import InputError
from lfir.logic.packed import Array, Labels
from lfir.logic.vocabulary import Vocabulary
from lfir.sources.facts.scenes import FactSchema
from lfir.sources.table.schema import TableSchema

SPLITS = ("train", "validation", "test", "later")


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a DataModule hands to the learner.

    Attributes:
        split: (S,) an index into `SPLITS`.
        unit: What a group is called, in the plural.
        cohort: The groups left after each exclusion.
        notes: What the user should know about how the data was read.
        subgroups: By column, the steps' labels.
    """

    schema: TableSchema | FactSchema
    vocabulary: Vocabulary
    data: Demonstrations
    split: Array
    unit: str = "episodes"
    cohort: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    subgroups: dict[str, Labels] = field(default_factory=dict)
    _parts: dict[tuple[str, ...], Demonstrations | None] = field(default_factory=dict)

    def steps(self, *names: str) -> Array:
        return np.flatnonzero(np.isin(self.split, [SPLITS.index(name) for name in names]))

    def part(self, *names: str) -> Demonstrations | None:
        """The steps of some splits, or None if there are none."""
        if names not in self._parts:
            steps = self.steps(*names)
            self._parts[names] = self.data.take(steps) if len(steps) else None
        return self._parts[names]

    @property
    def train(self) -> Demonstrations:
        return self.part("train") or self.data

    @property
    def seen(self) -> Demonstrations:
        """Training and validation steps, on which the final weights are fitted."""
        return self.part("train", "validation") or self.data


def split_groups(group: Array, validation: float, test: float, seed: int) -> Array:
    """(S,) each step's split. No group is in two of them."""
    if not (validation >= 0 and test >= 0 and validation + test < 1):
        raise InputError("--data.validation and --data.test are shares. Keep their sum below 1.")
    groups, number = np.unique(group, return_inverse=True)
    held = [max(1, round(share * len(groups))) if share else 0 for share in (validation, test)]
    if sum(held) >= len(groups):
        raise InputError(
            f"{len(groups)} episode(s) or group(s) are too few to hold some out. Name a column "
            "with more of them, or pass --data.validation 0 --data.test 0."
        )
    rank = np.random.default_rng(seed).permutation(len(groups))[number]
    return np.where(rank < held[1], 2, np.where(rank < sum(held), 1, 0))
