"""Reads new relational logs for a fitted model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Decision, Demonstrations
from lfir.data.schema import Log, Schema, StepLabels
from lfir.errors import InputError
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.sources.facts.records import Step, chosen_option, scene_of, step_from, steps_of
from lfir.sources.facts.scenes import Domain, pack_scenes

_STEPS_AT_ONCE = 1024


@dataclass(frozen=True)
class FactSchema(Domain, Schema):
    """A relational domain, as a fitted model keeps it."""

    def describe(self) -> dict[str, Any]:
        return {"kind": "facts", "schema": asdict(self)}

    def read(self, data: Any, rules: Sequence[Rule], whole: bool = False) -> Log:
        return FactLog(self._steps(data), self)

    def read_in_parts(self, data: Any, rules: Sequence[Rule]) -> Iterator[Log]:
        steps = self._steps(data)
        earlier = Counter[str]()
        for start in range(0, len(steps), _STEPS_AT_ONCE):
            some = steps[start : start + _STEPS_AT_ONCE]
            yield FactLog(some, self, earlier)
            earlier.update(step.episode for step in some)

    def read_step(self, step: Mapping[str, Any], past: Iterable[Mapping[str, Any]]) -> Log:
        return FactLog([step_from(step, "action_probabilities", labelled=False)], self)

    def _steps(self, data: str | Path | Iterable[Mapping[str, Any]]) -> list[Step]:
        if isinstance(data, pd.DataFrame):
            raise InputError("This model is relational. Call action_probabilities(facts, legal).")
        return steps_of(data, labelled=False)


class FactLog(Log):
    """Steps of a relational log.

    Args:
        steps: In the order of the source.
        domain: Their facts and actions.
        earlier: By episode, how many steps came before these.
    """

    def __init__(
        self, steps: Sequence[Step], domain: Domain, earlier: Mapping[str, int] | None = None
    ) -> None:
        self.steps = steps
        self.episodes = sorted({step.episode for step in steps})
        self._earlier = Counter(earlier or {})
        number = {label: index for index, label in enumerate(self.episodes)}
        episode = np.array([number[step.episode] for step in steps])
        self._row = np.argsort(episode, kind="stable")
        self._episode = episode[self._row]
        scenes, self._names, self._places = zip(
            *(scene_of(step, domain) for step in steps), strict=True
        )
        self.states, options = pack_scenes([scenes[row] for row in self._row], domain)
        self.options = [options]

    def demonstrations(self) -> Demonstrations:
        (options,) = self.options
        chosen = np.array(list(map(chosen_option, self.steps, self._places)))[self._row]
        decision = Decision(options, options.starts[:-1] + chosen)
        weight = np.ones(len(chosen))
        return Demonstrations(
            self.states, (decision,), self._episode, self._episode, self._row, weight
        )

    def labels(self, step: int) -> StepLabels:
        row = self._row[step]
        return StepLabels(None, self.steps[row].facts, self._names[row])

    def frame(self, values: Sequence[Array], illegal: float) -> pd.DataFrame:
        starts = self.options[0].starts[np.argsort(self._row)]
        options = [
            start + np.array(places) for start, places in zip(starts, self._places, strict=True)
        ]
        return pd.DataFrame({"probability": values[0][np.concatenate(options)]})

    def keys(self) -> pd.DataFrame:
        counts = self._earlier.copy()
        rows = []
        for step in self.steps:
            counts[step.episode] += 1
            rows += [(step.episode, counts[step.episode], action) for action in step.legal]
        return pd.DataFrame(rows, columns=["episode", "step", "action"])
