"""Relational steps: objects, facts about them, and actions on them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from lfir.data.demonstrations import Decision, Demonstrations, Options
from lfir.logic.formula import CLOSURES, Action, Predicate, identity
from lfir.logic.packed import Array, States, closure, pack, unpack
from lfir.logic.signature import Signature
from lfir.logic.vocabulary import Vocabulary


@dataclass(frozen=True)
class Domain:
    """The arities of a relational domain's facts and actions, and the objects rules may name."""

    facts: Mapping[str, int]
    actions: Mapping[str, int]
    objects: Sequence[str] = ()

    @property
    def signature(self) -> Signature:
        return Signature(self.actions, self.facts, objects=self.objects)


class Scene(NamedTuple):
    """One step, with objects numbered from 0.

    Attributes:
        objects: How many there are.
        facts: By name, the argument tuples (n, arity) for which the fact holds.
        legal: (n, 3) rows of the action's number in the domain and two objects, 0 if unused.
        named: For each object here that rules may name, its number as a (1, 1) array.
    """

    objects: int
    facts: Mapping[str, Array]
    legal: Array
    named: Mapping[str, Array] = MappingProxyType({})


class FactStates(States):
    """`named` holds (N, W) for each name: set at the number that its object has in that step."""

    def __init__(
        self, steps: int, present: Array, facts: Mapping[str, Array], named: Mapping[str, Array]
    ) -> None:
        super().__init__(steps, present)
        self.facts, self.named = facts, named

    def _compute(self, predicate: Predicate) -> Array:
        if not predicate.name:
            return self.named[str(predicate.value)]
        if objects := predicate.objects:
            truth = self.truth(Predicate(predicate.name, predicate.test))
            for axis, name in reversed(list(enumerate(objects))):
                if name:
                    truth = np.bitwise_or.reduce(
                        np.moveaxis(truth, axis, -2) & self.named[name], -2
                    )
            return truth
        truth = self.facts[predicate.name]
        return closure(truth, predicate.test == "*") if predicate.test in CLOSURES else truth

    def contents(self) -> dict[str, Array]:
        return {**self.facts, **{f"= {name}": truth for name, truth in self.named.items()}}

    def take(self, steps: Array) -> FactStates:
        def select(words: Array) -> Array:
            if words.ndim == 3:  # Row by row, to bound the unpacked size.
                return np.stack([select(row) for row in words])
            return pack(unpack(words, self.steps)[..., steps])

        facts, named = (
            {name: select(truth) for name, truth in some.items()}
            for some in (self.facts, self.named)
        )
        return FactStates(len(steps), select(self.present), facts, named)


def _pack_facts(
    steps: Sequence[Mapping[str, Array]], arities: Mapping[str, int], present: Array
) -> dict[str, Array]:
    facts = {}
    for name, arity in arities.items():
        truth = np.zeros((*[len(present)] * arity, present.shape[1]), np.uint64)
        holding = [index for index, holds in enumerate(steps) if name in holds]
        if holding:
            tuples = [steps[index][name] for index in holding]
            step = np.repeat(holding, [len(some) for some in tuples])
            bit = np.uint64(1) << (step & 63).astype(np.uint64)
            flat = np.ravel_multi_index((*np.concatenate(tuples).T, step >> 6), truth.shape)
            np.bitwise_or.at(truth.reshape(-1), flat, bit)
        facts[name] = truth
    return facts


def pack_scenes(scenes: Sequence[Scene], domain: Domain) -> tuple[FactStates, Options]:
    objects = np.array([scene.objects for scene in scenes])
    present = pack(np.arange(max(1, objects.max()))[:, None] < objects)
    facts = _pack_facts([scene.facts for scene in scenes], domain.facts, present)
    named = _pack_facts([s.named for s in scenes], dict.fromkeys(domain.objects, 1), present)
    legal = np.concatenate([scene.legal for scene in scenes])
    starts = np.cumsum([0, *(len(scene.legal) for scene in scenes)])
    actions = tuple(Action(*item) for item in domain.actions.items())
    options = Options(actions, starts, legal[:, 0].astype(np.int32), legal[:, 1:].astype(np.int16))
    return FactStates(len(scenes), present, facts, named), options


def demonstrate(
    scenes: Sequence[Scene], chosen: Sequence[int], episode: Sequence[int], domain: Domain
) -> Demonstrations:
    """Demonstrations from scenes and, for each, the position of the action in its `legal`."""
    states, options = pack_scenes(scenes, domain)
    decision = Decision(options, options.starts[:-1] + np.array(chosen))
    episodes = np.array(episode)
    return Demonstrations(
        states, (decision,), episodes, episodes, np.arange(len(scenes)), np.ones(len(scenes))
    )


def fact_vocabulary(states: States, domain: Domain) -> Vocabulary:
    """Every fact that ever holds, with the closures and named objects that add something."""
    arities, symmetric = {}, []
    for name, arity in domain.facts.items():
        truth = states.truth(Predicate(name))
        if not truth.any():
            continue
        arities[Predicate(name)] = arity
        if arity == 2:
            if np.array_equal(truth, truth.transpose(1, 0, 2)):
                symmetric.append(name)
            if not np.array_equal(truth, states.truth(Predicate(name, "+"))):
                arities[Predicate(name, "+")] = arities[Predicate(name, "*")] = 2
    known = {states.truth(predicate).tobytes() for predicate in arities if domain.objects}
    for predicate in list(_naming(arities, domain.objects)):
        truth = states.truth(predicate)
        if truth.any() and truth.tobytes() not in known:
            known.add(truth.tobytes())
            if truth.ndim > 1 or not unpack(truth, states.steps).all():
                arities[predicate] = truth.ndim - 1
    return Vocabulary(arities, tuple(symmetric))


def _naming(arities: Mapping[Predicate, int], objects: Sequence[str]) -> Iterator[Predicate]:
    """Every way to name objects, the plainest first."""
    yield from map(identity, objects)
    for predicate, arity in arities.items():
        for places in product(["", *objects], repeat=arity):
            if any(places):
                yield predicate.about(*places)
