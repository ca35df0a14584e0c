"""How a fitted model reads new data, whatever kind of data it was fitted on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from lfir.data.demonstrations import Demonstrations, Options
from lfir.errors import InputError
from lfir.logic.formula import Rule
from lfir.logic.packed import Array, Labels
from lfir.logic.signature import Signature
from lfir.logic.states import States


class StepLabels(NamedTuple):
    """What the source calls a step's time, facts and objects, where it has them."""

    time: str | None = None
    facts: Sequence[str] = ()
    objects: Sequence[str] = ()


class Log(ABC):
    """New data, read as steps in episode and time order. Its choices may be unknown.

    Attributes:
        states: What is true at each step.
        options: Per decision, what could be chosen.
        episodes: The episodes' names, by number.
        groups: (S,) each step's group, with the groups' names.
    """

    states: States
    options: Sequence[Options]
    episodes: Sequence[str]
    groups: Labels

    @abstractmethod
    def demonstrations(self, partial: bool = False) -> Demonstrations:
        """The steps with their choices. If `partial`, any may lack one, and then weighs 0."""

    @abstractmethod
    def labels(self, step: int) -> StepLabels:
        """The source's own words for one step."""

    @abstractmethod
    def frame(self, values: Sequence[Array], illegal: float) -> pd.DataFrame:
        """A value per `discrete` option of each decision, laid out in the order of the source."""

    def column(self, name: str) -> Array:
        """(S,) any column of the source as text, and None where it is empty."""
        raise InputError("Only a table's people can be divided by a column.")

    def by_step(self, values: Mapping[str, Array]) -> pd.DataFrame:
        """A column for each of some values per step (S,), with rows as `frame` has them."""
        raise InputError("Only a table with a row per step has this. Call predict_proba.")

    @abstractmethod
    def keys(self) -> pd.DataFrame:
        """The columns that say which step each row of `frame` is about."""


class Schema(ABC):
    """Turns raw data into steps, and describes itself for storage."""

    @property
    @abstractmethod
    def signature(self) -> Signature:
        """The names that rules may use."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """`kind`, and under `schema` the plain data from which `lfir.storage` rebuilds this."""

    @abstractmethod
    def read(
        self, data: Any, rules: Sequence[Rule], whole: bool = False, ordered: bool = False
    ) -> Log:
        """Read what `rules` need of the data.

        With `whole`, read all else that is known too. With `ordered`, insist on the steps' order
        even where no rule looks back.
        """

    def read_in_parts(self, data: Any, rules: Sequence[Rule]) -> Iterator[Log]:
        """As `read`, in parts that fit in memory."""
        yield self.read(data, rules)

    def read_states(self, data: Any, rules: Sequence[Rule], also: Sequence[str] = ()) -> Log:
        """Read one state per row, without episodes or a past; `also` some columns, if present."""
        raise InputError("Planning needs a reward that was fitted on a table of decisions.")

    def read_step(self, step: Mapping[str, Any], past: Iterable[Mapping[str, Any]]) -> Log:
        """Read one relational step, which becomes the last of the log."""
        raise InputError("This model was fitted on a table. Call predict_proba(frame).")

    def glosses(self, rule: Rule) -> list[str]:
        """What a reader of the rule should know about the names in it."""
        return []
