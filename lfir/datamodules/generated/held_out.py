"""Families of tasks that pretraining never meets, on which `lfir benchmark` scores a generator."""

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from lfir.datamodules.generated.planting import Planter
from lfir.datamodules.generated.task import Generated, followed, relational
from lfir.datamodules.table.module import TableData
from lfir.datamodules.worlds import BlocksWorldData, PathData, SortingData
from lfir.logic.packed import Array

_STEPS = 800
_PEOPLE, _TRIALS = 30, 80


def _near(count: int, shape: tuple[int, int], rng: np.random.Generator) -> list[Array]:
    """Links between objects that lie near each other, on a plane of each relation's own."""
    places = rng.random((count, *shape, 2))
    apart = np.linalg.norm(places[..., None, :] - places[..., None, :, :], axis=-1)
    return [*((apart < 0.3) & (apart > 0))]


def _chains(depth: int, rng: np.random.Generator, **options: Any) -> Generated:
    """Two rules, each a chain of so many quantifiers."""
    while True:
        setting = relational(_STEPS, rng, **options)
        planter = Planter(setting.data, setting.vocabulary, Random(int(rng.integers(1 << 62))))
        drawn = (planter.chain(planter.options.actions[0], depth) for _ in range(2))
        if rules := {rule: 3.0 for rule in drawn if rule}:
            return Generated(followed(setting, rules, rng), setting.vocabulary, rules)


def _puzzle(rng: np.random.Generator, number: int) -> Generated:
    source = (BlocksWorldData, SortingData, PathData)[number % 3]
    task = source(_STEPS, (source.smallest + 2, 10), seed=int(rng.integers(1 << 31))).task
    return Generated(task.train, task.vocabulary, {})


def _logged(trials: list[dict[str, Any]], **roles: Any) -> Generated:
    """From each trial's columns, with a value for each person."""
    frame = pd.concat(pd.DataFrame(x).assign(person=range(_PEOPLE)) for x in trials)
    frame = frame.sort_values("person", kind="stable")
    task = TableData(frame, "person", action="action", validation=0, test=0, **roles).task
    return Generated(task.train, task.vocabulary, {})


def _two_stage(rng: np.random.Generator) -> Generated:
    """A choice usually leads to its own room, which pays or not. People learn what rooms pay."""
    everyone, rate = np.arange(_PEOPLE), rng.uniform(0.2, 0.7)
    values, pays, trials = np.zeros((_PEOPLE, 2)), rng.random((_PEOPLE, 2)), []
    for _ in range(_TRIALS):
        action = (5 * values + rng.gumbel(size=values.shape)).argmax(1)
        usual = rng.random(_PEOPLE) < 0.7
        room = np.where(usual, action, 1 - action)
        won = rng.random(_PEOPLE) < pays[everyone, room]
        values[everyone, room] += rate * (won - values[everyone, room])
        pays = np.clip(pays + rng.normal(0, 0.1, pays.shape), 0.1, 0.9)
        trials.append({"action": np.array(["left", "right"])[action], "usual": usual, "won": won})
    return _logged(trials, outcomes=["usual", "won"])


def _tracking(rng: np.random.Generator) -> Generated:
    """An amount moves part of the way toward the last outcome, and further after a warning."""
    rate, trials = rng.uniform(0.2, 0.5), []
    mean, guess, seen = rng.uniform(0, 100, (3, _PEOPLE))
    for _ in range(_TRIALS):
        warned = rng.random(_PEOPLE) < 0.2
        guess = (guess + (rate + 0.4 * warned) * (seen - guess) + rng.normal(0, 3, _PEOPLE)).round()
        mean = np.where(rng.random(_PEOPLE) < 0.1, rng.uniform(0, 100, _PEOPLE), mean)
        seen = (mean + rng.normal(0, 8, _PEOPLE)).round()
        trials.append({"warned": warned, "action": guess, "seen": seen})
    return _logged(trials, outcomes=["seen"], inputs=["warned"])


FAMILIES: dict[str, Callable[[np.random.Generator, int], Generated]] = {
    "four deep": lambda rng, _: _chains(4, rng),
    "nearness": lambda rng, _: _chains(3, rng, relations=_near),
    "puzzles": _puzzle,
    "two-stage": lambda rng, _: _two_stage(rng),
    "tracking": lambda rng, _: _tracking(rng),
}
"""By name, what makes the family's task of some number. Some have no planted rules."""
