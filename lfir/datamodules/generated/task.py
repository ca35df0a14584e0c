"""One generated task: random steps, a few planted rules, and choices that follow them."""

from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np

from lfir.choice.problem import ruled_actions
from lfir.data.demonstrations import Decision, Demonstrations, Options
from lfir.datamodules.facts.scenes import Domain, fact_vocabulary
from lfir.datamodules.generated import structures
from lfir.datamodules.generated.planting import Planter, choices, random_name
from lfir.datamodules.generated.tables import Setting, table
from lfir.logic.formula import Action, Rule
from lfir.logic.packed import Array, pack
from lfir.logic.states import States
from lfir.logic.vocabulary import Vocabulary

_TABLE_SHARE = 0.4
_PASSES = 6


class Generated(NamedTuple):
    """Demonstrations, their vocabulary, and the planted rules with their weights."""

    data: Demonstrations
    vocabulary: Vocabulary
    rules: dict[Rule, float]


def generate(rng: np.random.Generator) -> Generated:
    """A table or a relational log. Its names are random, so that they give nothing away."""
    is_table = rng.random() < _TABLE_SHARE
    while True:
        steps = int(np.exp(rng.uniform(np.log(200), np.log(2000))))
        setting = table(3 * steps, rng) if is_table else relational(steps, rng)
        if rules := _planted(setting, rng):
            return Generated(followed(setting, rules, rng), setting.vocabulary, rules)


def _planted(setting: Setting, rng: np.random.Generator) -> dict[Rule, float]:
    planter = Planter(setting.data, setting.vocabulary, Random(int(rng.integers(1 << 62))))
    heads = ruled_actions(setting.data, 0)[0]
    general = [*planter.options.graded][:1] or heads[-1:]  # The level, or any alternative.
    heads += general * len(heads) * bool(setting.results)
    strength = np.exp(rng.uniform(np.log(1.5), np.log(7))) / (2 if setting.results else 1)
    rules = {}
    for index in rng.integers(len(heads), size=rng.integers(2, 5)):
        scaled = setting.results and rng.random() < 0.6
        if rule := (planter.scaled if scaled else planter.rule)(heads[index]):
            size = strength / planter.spread(rule) / (4 if scaled else 1)
            rules[rule] = size * rng.uniform(0.6, 1.2) * rng.choice([1, 1, -1])
    return rules


def followed(
    setting: Setting, rules: dict[Rule, float], rng: np.random.Generator
) -> Demonstrations:
    """The steps with choices by the rules. People's weights may differ, and some choices lapse.

    All steps are drawn at once, with the same noise in each pass and the past that the pass
    before left. That comes ever closer to drawing them one after another.
    """
    data = setting.data
    options = data.decisions[0].options
    spread = rng.choice([0, 0.5]) * bool(setting.results)
    own = {x: w * rng.lognormal(0, spread, len(data))[data.group] for x, w in rules.items()}
    attentive = rng.random(len(data)) >= rng.choice([0, 0.05, 0.2])
    noise = rng.gumbel(size=len(options))
    chosen = choices(data, own, attentive, noise)
    for _ in range(_PASSES if setting.results else 0):
        data = setting.after(chosen)
        chosen = choices(data, own, attentive, noise)
    return replace(data, decisions=(Decision(options, chosen),))


def relational(
    steps: int,
    rng: np.random.Generator,
    relations: Callable[..., list[Array]] = structures.relations,
) -> Setting:
    """Random facts and actions on some objects."""
    most = int(rng.integers(5, 13))
    shape = steps, most
    fewest = most if rng.random() < 0.7 else most - most // 3
    present = np.arange(most) < rng.integers(fewest, most + 1, (steps, 1))
    pairs = present[:, :, None] & present[:, None]
    binary, unary = rng.integers(1, rng.choice([4, 8, 13]), 2, endpoint=True)
    facts = {random_name(rng): x & pairs for x in relations(binary, shape, rng)}
    facts |= {random_name(rng): x & present for x in structures.properties(unary, shape, rng)}
    facts |= {random_name(rng): rng.random(steps) < 0.5 for _ in range(rng.integers(3) // 2)}

    count = rng.choice([1, 1, 1, 2, 3])
    actions = [Action(random_name(rng), int(x)) for x in rng.choice([1, 1, 2], count)]
    options = _options(actions, pairs, rng)
    every = np.arange(steps)
    packed = {name: pack(np.moveaxis(truth, 0, -1)) for name, truth in facts.items()}
    states = States(every, pack(present.T), packed)
    decision = Decision(options, options.starts[:-1])
    data = Demonstrations(states, (decision,), every, every, np.ones(steps), every)
    domain = Domain({name: truth.ndim - 1 for name, truth in facts.items()}, {})
    return Setting(data, replace(fact_vocabulary(states, domain), joins=True), {})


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
