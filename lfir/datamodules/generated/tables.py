"""Simulated decision makers: learners, creatures of habit, players of games, and prescribers.

Each is some planted rules on a table of its kind. Choices feed back into the table, so that what
people remember is what they really did, and what that brought them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Demonstrations
from lfir.datamodules.generated.planting import random_name
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.schema import TableSchema
from lfir.datamodules.table.source import read_source
from lfir.datamodules.table.task import table_task
from lfir.logic.packed import Array, Labels
from lfir.logic.vocabulary import Vocabulary

_ACTION, _EPISODE, _PERSON = "action", "episode", "person"


class Setting(NamedTuple):
    """Steps whose choices are random so far.

    Attributes:
        results: By column, (S, actions) what it would hold after each choice.
    """

    data: Demonstrations
    vocabulary: Vocabulary
    results: dict[str, Array]

    def after(self, chosen: Array) -> Demonstrations:
        """The steps as they are once these options (S,) were chosen."""
        states = self.data.states
        cells = np.arange(len(chosen)), self.data.decisions[0].options.kind[chosen]
        columns = dict(states.columns)
        for name, results in self.results.items():
            old = columns[name]
            new = results[cells]
            columns[name] = Labels(new, old.names) if isinstance(old, Labels) else 1.0 * new
        return replace(self.data, states=replace(states, columns=columns))


def _drifting(shape: tuple[int, ...], pace: float, rng: np.random.Generator) -> Array:
    values = pd.DataFrame(rng.normal(size=shape)).ewm(alpha=pace).mean().to_numpy()
    return (values / values.std()).reshape(shape)


def _context(steps: int, count: int, rng: np.random.Generator) -> dict[str, Array]:
    """Drifting numbers, stimuli and flags."""
    columns = {}
    for kind in rng.choice(["number", "number", "category", "flag"], count):
        if kind == "number":
            values = (10 * _drifting((steps,), rng.uniform(0.2, 1), rng)).round(1)
        elif kind == "category":
            values = rng.choice([random_name(rng) for _ in range(rng.integers(3, 6))], steps)
        else:
            values = rng.random(steps) < rng.uniform(0.15, 0.7)
        columns[random_name(rng)] = values
    return columns


def table(steps: int, rng: np.random.Generator) -> Setting:
    """A bandit, a game against a partner, doses at a few levels, or choices without results."""
    family = rng.choice(["bandit", "bandit", "game", "dosing", "plain"])
    episode = np.arange(steps) // int(np.exp(rng.uniform(np.log(6), np.log(80))))
    columns = {_EPISODE: episode, _PERSON: episode // rng.choice([1, 1, 3])}
    columns |= _context(steps, 2 if family in ("bandit", "game") else int(rng.integers(2, 8)), rng)
    count = int(rng.integers(3, 7) if family == "dosing" else rng.choice([2, 2, 3, 4]))
    names = sorted(random_name(rng) for _ in range(count))
    chosen = rng.integers(count, size=steps)
    columns[_ACTION] = chosen if family == "dosing" else np.array(names)[chosen]
    results: dict[str, Array] = {_ACTION: np.tile(np.arange(count), (steps, 1))}
    outcomes = [random_name(rng) for _ in range({"bandit": 1, "game": 2}.get(family, 0))]
    if outcomes:
        worth = _drifting((steps, count), rng.uniform(0.01, 0.2), rng)
        worth = worth + rng.uniform(0.3, 2) * rng.normal(size=worth.shape)
        results[outcomes[0]] = worth > 0 if rng.random() < 0.5 else (10 * worth).round()
        columns[outcomes[0]] = results[outcomes[0]][np.arange(steps), chosen]
    if family == "game":
        columns[outcomes[1]] = np.array(names)[_drifting((steps, count), 0.5, rng).argmax(1)]
    source = read_source(pd.DataFrame(columns), [_EPISODE, _PERSON, _ACTION])
    roles = TableSchema(_EPISODE, None, [_ACTION], group=_PERSON, outcomes=outcomes)
    task = table_task(source, roles, TableOptions(several=False, validation=0, test=0))
    return Setting(task.data, task.vocabulary, results)
