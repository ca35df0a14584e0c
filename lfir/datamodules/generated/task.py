"""One generated task: random steps, a few planted rules, and choices that follow them."""

from random import Random
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Decision, Demonstrations, Options
from lfir.datamodules.facts.scenes import Domain, fact_vocabulary
from lfir.datamodules.generated import structures
from lfir.datamodules.generated.planting import Planter, follow
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.schema import TableSchema
from lfir.datamodules.table.source import read_source
from lfir.datamodules.table.task import table_task
from lfir.logic.formula import Action, Rule
from lfir.logic.packed import Array, pack
from lfir.logic.states import States
from lfir.logic.vocabulary import Vocabulary

_TABLE_SHARE = 0.12


class Generated(NamedTuple):
    """Demonstrations, their vocabulary, and the planted rules with their weights."""

    data: Demonstrations
    vocabulary: Vocabulary
    rules: dict[Rule, float]


def generate(rng: np.random.Generator) -> Generated:
    """A table or a relational log. Its names are random, so that they give nothing away."""
    while True:
        steps = int(np.exp(rng.uniform(np.log(200), np.log(2000))))
        data, vocabulary = (_table if rng.random() < _TABLE_SHARE else _relational)(steps, rng)
        options = data.decisions[0].options
        actions = [action for action in options.actions if len(options.groundings[action].where)]
        planter = Planter(data, vocabulary, Random(int(rng.integers(1 << 62))))
        drawn = [
            planter.rule(actions[i]) for i in rng.integers(len(actions), size=rng.integers(2, 5))
        ]
        strength = np.exp(rng.uniform(np.log(1.5), np.log(7)))
        rules = {x: strength * rng.uniform(0.6, 1.2) * rng.choice([1, 1, -1]) for x in drawn if x}
        if rules:
            lapses = rng.choice([0, 0.05, 0.2])
            return Generated(follow(data, rules, lapses, rng), vocabulary, rules)


def _name(rng: np.random.Generator) -> str:
    return "".join(rng.choice(list(ascii_lowercase + "_"), rng.integers(5, 13)))


def _relational(steps: int, rng: np.random.Generator) -> tuple[Demonstrations, Vocabulary]:
    most = int(rng.integers(5, 13))
    shape = steps, most
    fewest = most if rng.random() < 0.7 else most - most // 3
    present = np.arange(most) < rng.integers(fewest, most + 1, (steps, 1))
    pairs = present[:, :, None] & present[:, None]
    binary, unary = rng.integers(1, rng.choice([4, 8, 13]), 2, endpoint=True)
    facts = {_name(rng): x & pairs for x in structures.relations(binary, shape, rng)}
    facts |= {_name(rng): x & present for x in structures.properties(unary, shape, rng)}
    facts |= {_name(rng): rng.random(steps) < 0.5 for _ in range(rng.integers(3) // 2)}

    count = rng.choice([1, 1, 1, 2, 3])
    actions = [Action(_name(rng), int(x)) for x in rng.choice([1, 1, 2], count)]
    options = _options(actions, pairs, rng)
    every = np.arange(steps)
    packed = {name: pack(np.moveaxis(truth, 0, -1)) for name, truth in facts.items()}
    states = States(every, pack(present.T), packed)
    decision = Decision(options, options.starts[:-1])
    data = Demonstrations(states, (decision,), every, every, np.ones(steps), every)
    domain = Domain({name: truth.ndim - 1 for name, truth in facts.items()}, {})
    return data, fact_vocabulary(states, domain)


def _options(actions: list[Action], pairs: Array, rng: np.random.Generator) -> Options:
    """Each action on all objects or pairs, or on a random share of them."""
    objects = pairs.shape[1]
    places = [np.arange(objects) == 0, ~np.eye(objects, dtype=bool)]
    legal = np.stack([pairs & places[action.arity - 1] for action in actions], axis=1)
    share = [rng.choice([1, 1, 0.6]) if x.arity == 1 else rng.uniform(0.15, 0.8) for x in actions]
    legal &= rng.random(legal.shape, np.float32) < np.array(share)[:, None, None]
    legal[:, 0, 1, 0] = True
    step, kind, *args = np.nonzero(legal)
    starts = np.searchsorted(step, np.arange(len(pairs) + 1))
    return Options(
        tuple(actions), starts, kind.astype(np.int32), np.stack(args, 1).astype(np.int16)
    )


def _table(steps: int, rng: np.random.Generator) -> tuple[Demonstrations, Vocabulary]:
    """Drifting numbers, categories and flags. Rules may look back at them, and at a stand-in for
    the earlier actions."""
    columns: dict[str, Array] = {"episode": np.arange(steps) // rng.integers(5, 25)}
    columns["action"] = rng.choice([_name(rng) for _ in range(rng.integers(2, 5))], steps)
    for kind in rng.choice(["number", "number", "category", "flag"], rng.integers(2, 8)):
        if kind == "number":
            noise = pd.Series(rng.normal(size=steps)).ewm(alpha=rng.uniform(0.3, 1)).mean()
            columns[_name(rng)] = (10 * noise.to_numpy()).round(1)
        elif kind == "category":
            columns[_name(rng)] = rng.choice([_name(rng) for _ in range(rng.integers(3, 6))], steps)
        else:
            columns[_name(rng)] = rng.random(steps) < rng.uniform(0.15, 0.6)
    source = read_source(pd.DataFrame(columns), ["episode", "action"])
    options = TableOptions(several=False, validation=0, test=0)
    task = table_task(source, TableSchema("episode", None, ["action"]), options)
    return task.data, task.vocabulary
