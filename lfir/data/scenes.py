"""Relational steps: objects, facts about them, and actions on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lfir.data.demonstrations import Decision, Demonstrations, Options
from lfir.logic.formula import CLOSURES, Action, Predicate
from lfir.logic.packed import Array, States, closure, pack, unpack
from lfir.logic.signature import Signature
from lfir.logic.vocabulary import Vocabulary


@dataclass(frozen=True)
class FactSchema:
    """The arities of a relational domain's facts and actions."""

    facts: Mapping[str, int]
    actions: Mapping[str, int]

    @property
    def signature(self) -> Signature:
        return Signature(self.actions, self.facts)


class Scene(NamedTuple):
    """One step, with objects numbered from 0.

    Attributes:
        objects: How many there are.
        facts: By name, the argument tuples (n, arity) for which the fact holds.
        legal: (n, 3) rows of the action's number in the schema and two objects, 0 if unused.
    """

    objects: int
    facts: Mapping[str, Array]
    legal: Array


class FactStates(States):
    def __init__(self, steps: int, present: Array, facts: Mapping[str, Array]) -> None:
        super().__init__(steps, present)
        self.facts = facts

    def _compute(self, predicate: Predicate) -> Array:
        truth = self.facts[predicate.name]
        return closure(truth, predicate.test == "*") if predicate.test in CLOSURES else truth

    def take(self, steps: Array) -> FactStates:
        def select(words: Array) -> Array:
            if words.ndim == 3:  # Row by row, to bound the unpacked size.
                return np.stack([select(row) for row in words])
            return pack(unpack(words, self.steps)[..., steps])

        facts = {name: select(truth) for name, truth in self.facts.items()}
        return FactStates(len(steps), select(self.present), facts)


def pack_scenes(scenes: Sequence[Scene], schema: FactSchema) -> tuple[FactStates, Options]:
    objects = np.array([scene.objects for scene in scenes])
    present = pack(np.arange(max(1, objects.max()))[:, None] < objects)
    facts = {}
    for name, arity in schema.facts.items():
        truth = np.zeros((*[len(present)] * arity, present.shape[1]), np.uint64)
        holding = [index for index, scene in enumerate(scenes) if name in scene.facts]
        if holding:
            tuples = [scenes[index].facts[name] for index in holding]
            step = np.repeat(holding, [len(some) for some in tuples])
            bit = np.uint64(1) << (step & 63).astype(np.uint64)
            flat = np.ravel_multi_index((*np.concatenate(tuples).T, step >> 6), truth.shape)
            np.bitwise_or.at(truth.reshape(-1), flat, bit)
        facts[name] = truth
    legal = np.concatenate([scene.legal for scene in scenes])
    starts = np.cumsum([0, *(len(scene.legal) for scene in scenes)])
    actions = tuple(Action(*item) for item in schema.actions.items())
    options = Options(actions, starts, legal[:, 0].astype(np.int32), legal[:, 1:].astype(np.int16))
    return FactStates(len(scenes), present, facts), options


def demonstrate(
    scenes: Sequence[Scene], chosen: Sequence[int], episode: Sequence[int], schema: FactSchema
) -> Demonstrations:
    """Demonstrations from scenes and, for each, the position of the action in its `legal`."""
    states, options = pack_scenes(scenes, schema)
    decision = Decision(options, options.starts[:-1] + np.array(chosen))
    episodes = np.array(episode)
    return Demonstrations(states, (decision,), episodes, episodes, np.arange(len(scenes)))


def fact_vocabulary(states: States, schema: FactSchema) -> Vocabulary:
    """Every fact that ever holds, with the closures that add something."""
    arities, symmetric = {}, []
    for name, arity in schema.facts.items():
        truth = states.truth(Predicate(name))
        if not truth.any():
            continue
        arities[Predicate(name)] = arity
        if arity == 2:
            if np.array_equal(truth, truth.transpose(1, 0, 2)):
                symmetric.append(name)
            if not np.array_equal(truth, states.truth(Predicate(name, "+"))):
                arities[Predicate(name, "+")] = arities[Predicate(name, "*")] = 2
    return Vocabulary(arities, tuple(symmetric))
