"""All that the learner sees: demonstrations, their split, and the words for rules about them."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.schema import Schema
from lfir.data.transitions import Arrivals, Environment, Practice, Simulation, Successors
from lfir.errors import InputError
from lfir.logic.formula import Rule, literals
from lfir.logic.packed import Array, Labels
from lfir.logic.vocabulary import Vocabulary

SPLITS = ("train", "validation", "test", "later")

Check = Callable[["Task", Collection[str]], None]
"""Raises `InputError` if a fit would leak, given the names that it may read on the present row."""


@dataclass(frozen=True, eq=False)
class Task:
    """What a DataModule hands to the learner. It is checked when it is built.

    Attributes:
        schema: Reads new data as these steps were read.
        vocabulary: The predicates to search over, made from the training steps alone.
        data: Every step, with its options, choice, episode, group and weight.
        split: (S,) an index into `SPLITS`. A group lies within one split.
        groups: The groups' names in the source, by number; empty where they have none.
        unit: What a group is called, in the plural.
        cohort: The groups left after each exclusion.
        notes: What the user should know about how the data was read.
        subgroups: By column, the steps' labels.
        successors: How steps follow one another, if a reward may rest on that.
        simulation: A simulator, if there is one.
        environment: Where the rules can be played, if the steps are an agent's.
        count_arrivals: For a relational log: counts the transitions of some steps (S,).
        folds: Into how many folds cross-validation divides the groups; 0 for none.
        invent: Makes the vocabulary from training steps, if it depends on them.
        known_before: The columns that rules may read on the present row, before its choice.
        checks: What a new fit must pass. A stored run is tested and resumed without them.
        invented: The vocabulary as `invent` made it, and (S,) the steps that it came from. By
            this, a task that `dataclasses.replace` gives another split gets a new vocabulary.
    """

    schema: Schema
    vocabulary: Vocabulary
    data: Demonstrations
    split: Array
    groups: Sequence[str] = ()
    unit: str = "episodes"
    cohort: Mapping[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    subgroups: Mapping[str, Labels] = field(default_factory=dict)
    successors: Successors | None = None
    simulation: Simulation | None = None
    count_arrivals: Callable[[Array], Arrivals] | None = None
    folds: int = 0
    invent: Callable[[Demonstrations], Vocabulary] | None = None
    known_before: Sequence[str] = ()
    checks: Sequence[Check] = ()
    invented: tuple[Vocabulary, Array] | None = field(default=None, repr=False)
    environment: Environment | None = None
    _parts: dict[tuple[str, ...], Demonstrations | None] = field(
        default_factory=dict, init=False, repr=False
    )

    def __post_init__(self) -> None:
        steps = len(self.data)
        group = self.data.group
        if np.shape(self.split) != (steps,) or not np.isin(self.split, range(len(SPLITS))).all():
            raise InputError(
                f"A task needs a split for each of its {steps} steps: an index into {SPLITS}."
            )
        split_of = np.zeros(group.max() + 1, int)
        split_of[group] = self.split
        if (torn := split_of[group] != self.split).any():
            name = self.groups[group[torn][0]] if self.groups else group[torn][0]
            raise InputError(f"Group {name} lies in two splits. Keep its steps together.")
        most = len(np.unique(group[self.split == 0])) if self.folds else 0
        if self.folds and not 2 <= self.folds <= most:
            raise InputError(f"--data.folds is {self.folds}. Give 0, or from 2 to {most}.")
        training = np.asarray(self.split) == 0
        if self.invent and self.invented and training.any():
            vocabulary, steps_used = self.invented
            if vocabulary is self.vocabulary and not np.array_equal(steps_used, training):
                object.__setattr__(self, "vocabulary", self.invent(self.train))
        object.__setattr__(self, "invented", (self.vocabulary, training))

    def with_split(self, split: Array) -> "Task":
        """One fold of a fit that has passed its checks."""
        return replace(self, split=split, count_arrivals=None, folds=0, checks=())

    def check(self, given: Iterable[Rule], discover: bool, forbidden: Collection[str] = ()) -> None:
        """Refuse a new fit that would leak.

        Args:
            given: The user's rules.
            discover: Whether further rules are sought.
            forbidden: The names that those may not use.
        """
        read = {name for rule in given for term in rule.terms for name in term.present_names}
        if discover:
            read |= set(self.schema.signature.names) - set(forbidden)
        for name, test in reversed(list(self.data.states.tests.items())):
            if name in read:
                read |= {x for literal in literals(test) for x in literal.predicate.present_names}
        for check in self.checks:
            check(self, read)

    @property
    def arrivals(self) -> Callable[[], Arrivals] | None:
        """Counts the transitions of the training steps, where a reward may rest on them."""
        return partial(self.count_arrivals, self.split == 0) if self.count_arrivals else None

    def practice(self) -> Practice | None:
        """A fresh start, if the fit should aim at playing well and not at imitating."""
        if self.environment:
            return self.environment.practice(self)
        return self.simulation.practice() if self.simulation else None

    def steps(self, *names: str) -> Array:
        """The indices of the steps in some splits."""
        return np.flatnonzero(np.isin(self.split, [SPLITS.index(name) for name in names]))

    def part(self, *names: str) -> Demonstrations | None:
        """The steps of some splits, or None if there are none."""
        if names not in self._parts:
            steps = self.steps(*names)
            self._parts[names] = self.data.take(steps) if len(steps) else None
        return self._parts[names]

    @property
    def train(self) -> Demonstrations:
        """The steps on which rules are sought."""
        return self.part("train") or self.data

    @property
    def seen(self) -> Demonstrations:
        """Training and validation steps, on which the final weights are fitted."""
        return self.part("train", "validation") or self.data

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes with any value, name, option, choice or split."""
        data = self.data
        arrays = {"split": self.split, "episode": data.episode, "group": data.group}
        arrays |= {"weight": data.weight, **data.states.contents()}
        for number, decision in enumerate(data.decisions):
            options = decision.options
            arrays[f"{options.actions} {number}"] = options.kind
            arrays[f"arguments {number}"] = options.args
            arrays[f"chosen {number}"] = decision.chosen
        digest = hashlib.sha256()
        for name, values in sorted(arrays.items()):
            if values.dtype.kind == "f":  # One bit pattern for every missing value.
                values = np.where(np.isnan(values), np.inf, values)
            digest.update(name.encode() + values.tobytes())
        return digest.hexdigest()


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
