"""Reads new relational logs for a fitted model."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Decision, Demonstrations
from lfir.data.schema import Log, Schema, StepLabels
from lfir.datamodules.facts.records import Step, chosen_option, scene_of, step_from, steps_of
from lfir.datamodules.facts.scenes import Domain, Scene, pack_scenes
from lfir.errors import InputError
from lfir.logic.formula import Rule
from lfir.logic.packed import Array, Labels

_STEPS_AT_ONCE = 1024
_ADDED = (
    ("goal_not_", "the goal forbids the fact {} of these objects"),
    ("goal_", "the goal asks for the fact {} of these objects"),
    ("unmet_", "that goal on the fact {} is not yet met"),
    ("unmet", "a goal about this object is not yet met"),
)


@dataclass(frozen=True)
class FactSchema(Domain, Schema):
    """A relational domain, as a fitted model keeps it.

    Attributes:
        pddl: The text of the PDDL domain that it comes from, if any.
    """

    pddl: str = ""

    def describe(self) -> dict[str, Any]:
        stored = asdict(self)
        if not self.pddl:
            del stored["pddl"], stored["parameters"]
        return {"kind": "facts", "schema": stored}

    def read(
        self, data: Any, rules: Sequence[Rule], whole: bool = False, ordered: bool = False
    ) -> Log:
        return FactLog(self._steps(data), self)

    def read_in_parts(self, data: Any, rules: Sequence[Rule]) -> Iterator[Log]:
        steps = self._steps(data)
        earlier = Counter[str]()
        size = len(steps) if self.history else _STEPS_AT_ONCE
        for start in range(0, len(steps), size):
            some = steps[start : start + size]
            yield FactLog(some, self, earlier)
            earlier.update(step.episode for step in some)

    def read_step(self, step: Mapping[str, Any], past: Iterable[Mapping[str, Any]]) -> Log:
        steps = [step_from(record, f"past step {n}", False) for n, record in enumerate(past, 1)]
        steps.append(step_from(step, "action_probabilities", labelled=False))
        return FactLog([step._replace(episode="", group=None) for step in steps], self)

    def glosses(self, rule: Rule) -> list[str]:
        """For PDDL, what the facts of lfir's own making mean."""
        used = dict.fromkeys(name for term in rule.terms for name in term.names if self.pddl)
        found = []
        for name in used:
            declared = re.search(rf"\({re.escape(name)}[\s)]", self.pddl, re.IGNORECASE)
            for prefix, meaning in () if declared else _ADDED:
                if name.startswith(prefix):
                    found.append(f"{name}: {meaning.format(name.removeprefix(prefix))}")
                    break
        return found

    def _steps(self, data: str | Path | Iterable[Mapping[str, Any]]) -> list[Step]:
        if isinstance(data, pd.DataFrame):
            raise InputError("This model is relational. Call action_probabilities(facts, legal).")
        return steps_of(data, labelled=False)


def _scenes(steps: Sequence[Step], domain: Domain) -> Iterator[tuple[Scene, list[str], list[int]]]:
    """`scene_of` each step, worked out once for steps that are alike."""
    known = {}
    for step in steps:
        key = repr((step.facts, step.legal, step.numbers, domain.history and step.action))
        if key not in known:
            known[key] = scene_of(step, domain)
        yield known[key]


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
        owners = [step.episode if step.group is None else step.group for step in steps]
        names, group = np.unique(owners, return_inverse=True)
        self.groups = Labels(group[self._row], names.tolist())
        self._clock = np.unique(episode, return_index=True)[1][episode]
        if (torn := group != group[self._clock]).any():
            place = steps[torn.argmax()].place
            raise InputError(f'{place}: the "group" changes within an episode. Give each one.')
        scenes, self._names, self._places = zip(*_scenes(steps, domain), strict=True)
        states, options = pack_scenes(
            [scenes[row] for row in self._row], domain, episode[self._row]
        )
        self.states = replace(states, group=self.groups.codes, clock=self._clock[self._row])
        self.options = [options]

    def demonstrations(self, partial: bool = False) -> Demonstrations:
        (options,) = self.options
        known = np.array([step.action is not None or not partial for step in self.steps])
        chosen = np.zeros(len(known), int)
        for index in np.flatnonzero(known).tolist():
            chosen[index] = chosen_option(self.steps[index], self._places[index])
        row = self._row
        decision = Decision(options, options.starts[:-1] + chosen[row])
        return Demonstrations(
            self.states, (decision,), self.groups.codes, row, 1.0 * known[row], self._clock[row]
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
