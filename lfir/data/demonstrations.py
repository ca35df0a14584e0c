"""The one data model that every source yields and the learner reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lfir.data.episodes import draw_whole
from lfir.errors import InputError
from lfir.logic.formula import ANY_ACTION, OTHERS, Action, Rule, is_narrow
from lfir.logic.packed import Array
from lfir.logic.states import States, evaluate, holds
from lfir.logic.weighted import WeightedRule


class Groundings(NamedTuple):
    """The options of one action: their indices, steps and first two objects."""

    where: Array
    step: Array
    first: Array
    second: Array


@dataclass(frozen=True, eq=False)
class Options:
    """The legal actions of every step, in step order.

    Attributes:
        actions: The action names.
        starts: (S + 1,) where each step's options begin.
        kind: (P,) an index into `actions`.
        args: (P, A) the objects, 0 where the action takes fewer. A is the most that any takes,
            and at least 2.
        alternatives: Whether each option is itself an object, the first of its `args`. Rules
            about `ANY_ACTION` then bear on all options.
        anchor: If given, rules about `OTHERS` bear on the options of every other action.
    """

    actions: tuple[Action, ...]
    starts: Array
    kind: Array
    args: Array
    alternatives: bool = False
    anchor: Action | None = None

    @classmethod
    def from_mask(
        cls, actions: Sequence[Action], legal: Array, alternatives: bool = False
    ) -> Options:
        """From (S, actions) booleans, for actions without arguments."""
        kind = np.nonzero(legal)[1].astype(np.int32)
        starts = np.concatenate([[0], np.cumsum(legal.sum(1))])
        args = np.zeros((len(kind), 2), np.int16)
        args[:, 0] = kind * alternatives
        return cls(tuple(actions), starts, kind, args, alternatives)

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def steps(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def step(self) -> Array:
        """(P,) the step of each option."""
        return np.repeat(np.arange(self.steps, dtype=np.int32), np.diff(self.starts))

    @cached_property
    def groundings(self) -> dict[Action, Groundings]:
        """For each head that a rule can have, the options that it bears on."""
        by_kind = np.argsort(self.kind, kind="stable").astype(np.int32)
        ends = np.cumsum(np.bincount(self.kind, minlength=len(self.actions)))
        indices = dict(zip(self.actions, np.split(by_kind, ends[:-1]), strict=True))
        if self.alternatives:
            indices[ANY_ACTION] = np.arange(len(self), dtype=np.int32)
        if self.anchor:
            indices[OTHERS] = np.flatnonzero(~self.of_actions([self.anchor])).astype(np.int32)
        return {
            action: Groundings(index, self.step[index], *self.objects(index)[:2])
            for action, index in indices.items()
        }

    def rows(self) -> Array:
        """(P, 1 + A) each option as a simulator takes it: the action's number, and its objects."""
        return np.column_stack([self.kind.astype(np.int16), self.args])

    def objects(self, index: Array) -> list[Array]:
        """For each slot, (n,) the objects of some options."""
        return [*self.args[index].T.astype(int, order="C")]

    def of_actions(self, actions: Sequence[Action]) -> Array:
        """(P,) true on the options of some actions."""
        return np.isin(self.kind, [self.actions.index(action) for action in actions])

    def per_step(self, values: Array) -> Array:
        """Sum (P, ...) to (S, ...)."""
        return np.add.reduceat(values, self.starts[:-1])

    def log_softmax(self, logits: Array) -> Array:
        shifted = logits - np.maximum.reduceat(logits, self.starts[:-1])[self.step]
        return shifted - np.log(self.per_step(np.exp(shifted)))[self.step]

    def best(self, scores: Array) -> Array:
        """(S,) the first option with the highest score at each step."""
        top = np.flatnonzero(scores == np.maximum.reduceat(scores, self.starts[:-1])[self.step])
        return top[np.searchsorted(top, self.starts[:-1])]

    def indices(self, steps: Array) -> Array:
        """The options of the given steps."""
        counts = np.diff(self.starts)[steps]
        shift = self.starts[steps] - (np.cumsum(counts) - counts)
        return np.repeat(shift, counts) + np.arange(counts.sum())

    def take(self, steps: Array) -> Options:
        index = self.indices(steps)
        starts = np.concatenate([[0], np.cumsum(np.diff(self.starts)[steps])])
        return replace(self, starts=starts, kind=self.kind[index], args=self.args[index])


class Feature(NamedTuple):
    """A sparse feature over options: sorted indices, and the values there."""

    where: Array
    values: Array

    def dense(self, length: int) -> Array:
        full = np.zeros(length)
        full[self.where] = self.values
        return full


def feature(rule: Rule, states: States, options: Options) -> Feature:
    """Where a rule fires, and how strongly."""
    if rule.action not in options.groundings:
        return Feature(np.zeros(0, np.int32), np.zeros(0))
    index, step, first, second = options.groundings[rule.action]
    if rule.action.arity > 2 or not is_narrow(rule.body):
        where = index[holds(rule.body, states, step, options.objects(index))]
        if not rule.scale:
            return Feature(where, np.ones(len(where)))
        return Feature(
            where, states.factor(rule.scale, options.step[where], options.objects(where))
        )
    truth = evaluate(rule.body, states)
    rows, columns, words = truth.shape
    bit = step
    if rows > 1:
        bit = bit + first * (columns * words * 64)
    if columns > 1:
        bit = bit + second * (words * 64)
    raw = np.ascontiguousarray(truth).view(np.uint8).ravel()
    fires = np.flatnonzero(np.unpackbits(raw, bitorder="little").view(bool).take(bit))
    if not rule.scale:
        return Feature(index[fires], np.ones(len(fires)))
    return Feature(
        index[fires], states.factor(rule.scale, step[fires], (first[fires], second[fires]))
    )


def logits(
    rules: Sequence[Rule], weights: Sequence[float] | Array, states: States, options: Options
) -> Array:
    """(P,) the negative energy of each option."""
    total = np.zeros(len(options))
    for rule, weight in zip(rules, weights, strict=True):
        where, values = feature(rule, states, options)
        total[where] += weight * values
    return total


def total(rules: Sequence[WeightedRule], states: States, options: Options) -> Array:
    """(P,) the summed weights of the rules that fire on each option."""
    return logits([r.rule for r in rules], [r.weight for r in rules], states, options)


@dataclass(frozen=True, eq=False)
class Decision:
    """One choice made at every step. Drug classes are several yes/no decisions.

    Attributes:
        options: What could be chosen.
        chosen: (S,) the option that was.
        binary: Whether this is a yes/no decision, whose first action is "no" and has no rules.
    """

    options: Options
    chosen: Array
    binary: bool = False

    def __post_init__(self) -> None:
        if len(self.chosen) != self.options.steps:
            raise InputError(
                f"There are {len(self.chosen)} choices for {self.options.steps} steps."
            )
        starts = self.options.starts
        if (outside := (self.chosen < starts[:-1]) | (self.chosen >= starts[1:])).any():
            raise InputError(f"The choice at step {outside.argmax()} is none of its options.")

    @property
    def name(self) -> str:
        return self.options.actions[1].name if self.binary else "action"

    @property
    def position(self) -> Array:
        """(S,) which of its step's options was chosen, counting from 0."""
        return self.chosen - self.options.starts[:-1]

    def take(self, steps: Array) -> Decision:
        options = self.options.take(steps)
        return Decision(options, options.starts[:-1] + self.position[steps], self.binary)


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """Steps in time order within consecutive episodes.

    Attributes:
        states: The facts.
        decisions: What was decided.
        group: (S,) the unit that a split keeps together, such as the patient.
        row: (S,) the step's position in its source.
        weight: (S,) how many times the step counts. A step of weight 0 is seen, as the past of
            later steps or as a successor, but nothing was decided at it.
        clock: (S,) puts the steps of a group in order. Equal values keep the order that they have.
    """

    states: States
    decisions: tuple[Decision, ...]
    group: Array
    row: Array
    weight: Array
    clock: Array

    def __post_init__(self) -> None:
        lengths = {name: len(getattr(self, name)) for name in ("group", "row", "weight", "clock")}
        lengths |= {decision.name: len(decision.chosen) for decision in self.decisions}
        for name, length in lengths.items():
            if length != len(self):
                raise InputError(f"There are {len(self)} steps, but {length} values of {name}.")
        if not (self.weight >= 0).all():
            raise InputError("A step's weight is negative or missing. Give each 0 or more.")

    @property
    def episode(self) -> Array:
        """(S,) the episode's number."""
        return self.states.episode

    def counts(self, decision: int) -> Array:
        """(P,) the step's weight on each chosen option."""
        made = self.decisions[decision]
        return np.bincount(made.chosen, self.weight, len(made.options))

    def __len__(self) -> int:
        return self.states.steps

    def take(self, steps: Array) -> Demonstrations:
        decisions = tuple(decision.take(steps) for decision in self.decisions)
        return Demonstrations(
            self.states.take(steps),
            decisions,
            self.group[steps],
            self.row[steps],
            self.weight[steps],
            self.clock[steps],
        )

    def sample(self, limit: int) -> Demonstrations:
        """At most `limit` steps, drawn at random, each with all that a rule can remember."""
        if len(self) <= limit:
            return self
        if len(np.unique(self.group)) < len(np.unique(self.episode)):
            return whole_groups(self, limit)
        return self.take(draw_whole(self.episode, limit))


def in_time(data: Demonstrations) -> Array:
    """(S,) the steps group by group, each group's from its first to its last."""
    return np.lexsort((data.clock, data.group))


def whole_groups(data: Demonstrations, limit: int) -> Demonstrations:
    """At most `limit` steps, of groups drawn at random; but never just a few long groups."""
    if len(data) <= limit:
        return data
    order = in_time(data)
    groups, first, number = np.unique(data.group[order], return_index=True, return_inverse=True)
    early = np.arange(len(data)) - first[number] < max(limit // min(len(groups), 30), 2)
    return data.take(np.sort(order[early][draw_whole(number[early], limit)]))
