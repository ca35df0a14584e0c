"""Relational steps: objects, facts about them, and actions on them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from lfir.data.demonstrations import Decision, Demonstrations, Options
from lfir.logic.formula import MAX_FACT_ARITY, Action
from lfir.logic.packed import Array, Labels, mark, pack, unpack
from lfir.logic.predicates import Fact, Identity, Projection
from lfir.logic.signature import Signature
from lfir.logic.states import States
from lfir.logic.terms import Predicate
from lfir.logic.vocabulary import Vocabulary


@dataclass(frozen=True)
class Domain:
    """The names in a relational log.

    Attributes:
        facts: The arity of each fact.
        actions: The arity of each action.
        objects: Those that rules may name.
        numbers: The arity of each number: 0 on the step, 1 on objects.
        history: Whether rules may look back, at facts and at the actions taken.
        parameters: By action, what a PDDL domain calls its arguments.
    """

    facts: Mapping[str, int]
    actions: Mapping[str, int]
    objects: Sequence[str] = ()
    numbers: Mapping[str, int] = field(default_factory=dict)
    history: bool = False
    parameters: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """How many objects a row of legal actions has room for."""
        return max([2, *self.actions.values()])

    @property
    def remembered(self) -> dict[str, int]:
        """The actions that later steps can test as facts. A fact keeps a name that both have."""
        taken = {*self.facts, *self.numbers}
        fitting = {k: n for k, n in self.actions.items() if k not in taken and n <= MAX_FACT_ARITY}
        return fitting if self.history else {}

    @property
    def signature(self) -> Signature:
        facts = {**self.facts, **self.remembered}
        return Signature(
            self.actions,
            facts,
            list(self.numbers),
            outcomes=list(self.remembered),
            history=("ever", "steps") if self.history else (),
            objects=self.objects,
            per_object=[name for name, arity in self.numbers.items() if arity],
            relations=[name for name, arity in facts.items() if arity <= 2],
            parameters=self.parameters,
        )


class Scene(NamedTuple):
    """One step, with objects numbered from 0.

    Attributes:
        objects: How many there are.
        facts: By name, the argument tuples (n, arity) for which the fact holds.
        legal: (n, 1 + width) rows of the action's number in the domain and its objects, 0 if
            unused.
        named: The number of each object that rules may name, or must follow over time.
        numbers: By name, the value for each tuple of arguments.
    """

    objects: int
    facts: Mapping[str, Array]
    legal: Array
    named: Mapping[str, int] = MappingProxyType({})
    numbers: Mapping[str, Mapping[tuple[int, ...], float]] = MappingProxyType({})

    def position(self, action: Array) -> int:
        """Which row of `legal` an action is."""
        return int((self.legal == action).all(axis=1).argmax())


def _tuples(scenes: Sequence[Scene], name: str, arity: int) -> tuple[Array, Array]:
    """Wherever a fact holds: the steps (n,) in order, and the objects (n, arity)."""
    holding = [index for index, scene in enumerate(scenes) if name in scene.facts]
    if not holding:
        return np.zeros(0, int), np.zeros((0, arity), int)
    tuples = [scenes[index].facts[name] for index in holding]
    return np.repeat(holding, [len(some) for some in tuples]), np.concatenate(tuples)


def pack_scenes(
    scenes: Sequence[Scene], domain: Domain, episode: Array | None = None
) -> tuple[States, Options]:
    """Without `episode` (S,), each scene is an episode of its own."""
    objects = np.array([scene.objects for scene in scenes])
    shape = (max(1, objects.max()), len(scenes))
    present = pack(np.arange(shape[0])[:, None] < objects)
    packed = {}
    wide = {}
    for name, arity in {**domain.facts, **domain.remembered}.items():
        step, args = _tuples(scenes, name, arity)
        if arity > 2:
            wide[name] = np.column_stack([step, args]).astype(np.int32)
        else:
            packed[name] = mark((*[shape[0]] * arity, present.shape[1]), step, args.T)
    states = States(
        np.arange(len(scenes)) if episode is None else episode,
        present,
        packed,
        {name: _numbers(scenes, name, shape[1 - n :]) for name, n in domain.numbers.items()},
        _identity(scenes, shape),
        tuples=wide,
    )
    legal = np.concatenate([scene.legal for scene in scenes])
    starts = np.cumsum([0, *(len(scene.legal) for scene in scenes)])
    actions = tuple(
        Action(name, arity, tuple(domain.parameters.get(name, ())))
        for name, arity in domain.actions.items()
    )
    options = Options(actions, starts, legal[:, 0].astype(np.int32), legal[:, 1:].astype(np.int16))
    return states, options


def _numbers(scenes: Sequence[Scene], name: str, shape: tuple[int, ...]) -> Array:
    values = np.full(shape, np.nan)
    for step, scene in enumerate(scenes):
        for objects, value in scene.numbers.get(name, {}).items():
            values[(*objects, step)] = value
    return values


def _identity(scenes: Sequence[Scene], shape: tuple[int, int]) -> Labels:
    names = sorted({name for scene in scenes for name in scene.named})
    code = {name: index for index, name in enumerate(names)}
    codes = np.full(shape if names else (shape[0], 1), -1, np.int32)
    for step, scene in enumerate(scenes if names else ()):
        for name, number in scene.named.items():
            codes[number, step] = code[name]
    return Labels(codes, names)


def demonstrate(
    scenes: Sequence[Scene], chosen: Sequence[int], episode: Sequence[int], domain: Domain
) -> Demonstrations:
    """Demonstrations from scenes and, for each, the position of the action in its `legal`."""
    states, options = pack_scenes(scenes, domain, np.array(episode))
    decision = Decision(options, options.starts[:-1] + np.array(chosen))
    row = np.arange(len(scenes))
    return Demonstrations(states, (decision,), states.episode, row, np.ones(len(row)), row)


def fact_vocabulary(states: States, domain: Domain) -> Vocabulary:
    """Every fact that ever holds, with the closures and named objects that add something."""
    arities: dict[Predicate, int] = {}
    symmetric = []
    projections = [
        Projection(name, kept)
        for name, arity in domain.facts.items()
        if arity > 2 and len(states.tuples[name])
        for kept in product((True, False), repeat=arity)
    ]
    for name, arity in domain.facts.items():
        if arity > 2:
            continue
        truth = states.truth(Fact(name))
        if not truth.any():
            continue
        arities[Fact(name)] = arity
        if arity == 2:
            if np.array_equal(truth, truth.transpose(1, 0, 2)):
                symmetric.append(name)
            if not np.array_equal(truth, states.truth(Fact(name, "+"))):
                arities[Fact(name, "+")] = arities[Fact(name, "*")] = 2
    known = {states.truth(predicate).tobytes() for predicate in arities if domain.objects}
    for predicate in list(_naming(arities, domain.objects)):
        truth = states.truth(predicate)
        if truth.any() and truth.tobytes() not in known:
            known.add(truth.tobytes())
            if truth.ndim > 1 or not unpack(truth, states.steps).all():
                arities[predicate] = truth.ndim - 1
    arities |= {fact: sum(fact.kept) for fact in projections if sum(fact.kept) <= 2}
    wide = [fact for fact in projections if sum(fact.kept) > 2]
    return Vocabulary(arities, tuple(symmetric), wide=wide, typed=bool(wide) or domain.width > 2)


def _naming(arities: Mapping[Predicate, int], objects: Sequence[str]) -> Iterator[Predicate]:
    """Every way to name objects, the plainest first."""
    yield from map(Identity, objects)
    for predicate, arity in arities.items():
        for places in product(["", *objects], repeat=arity):
            if any(places) and isinstance(predicate, Fact):
                yield predicate.about(*places)
