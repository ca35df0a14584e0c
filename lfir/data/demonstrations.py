"""The one data model that every source yields and the learner reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lfir.data.amounts import CENTRE, SAME, Amount, Levels, last_of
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
        levels: The orders among the actions, if they have any.
        amount: Given if the decision is an amount. Its heads then take the place of actions, and
            a step's options are no alternatives; see `discrete`.
        prefix: Goes before the name of each level or bin, where a step has several decisions.
    """

    actions: tuple[Action, ...]
    starts: Array
    kind: Array
    args: Array
    alternatives: bool = False
    anchor: Action | None = None
    levels: tuple[Levels, ...] = ()
    amount: Amount | None = None
    prefix: str = ""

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

    @classmethod
    def of_amount(cls, amount: Amount, steps: int, prefix: str = "") -> Options:
        every = np.ones((steps, len(amount.heads)), bool)
        return replace(cls.from_mask(amount.heads, every), amount=amount, prefix=prefix)

    @cached_property
    def discrete(self) -> Options:
        """These options; for an amount, its bins as ordered levels."""
        if not self.amount:
            return self
        bins = self.amount.bins
        actions = [Action(self.prefix + name) for name in bins]
        options = Options.from_mask(actions, np.ones((self.steps, len(bins)), bool))
        widths = np.diff(self.amount.edges) / self.amount.grain
        levels = Levels(self.amount.name, tuple(bins.values()), widths=tuple(widths.round()))
        return replace(options, levels=(levels,), prefix=self.prefix)

    @cached_property
    def graded(self) -> dict[Action, str]:
        """The heads that belong to an amount or to levels, each with the name of that."""
        if self.amount:
            return dict.fromkeys(self.actions, self.amount.name)
        return {head: levels.name for levels in self.levels for head in levels.heads}

    def role(self, head: Action) -> int:
        """What a `graded` head says about its amount or levels."""
        if self.amount:
            return self.amount.role(head)
        return CENTRE if head.name == self.graded[head] else SAME

    def sizes(self, head: Action, states: States) -> Array | None:
        """(P,) what a rule with a head of some levels is multiplied by; None for other heads."""
        for levels in (x for x in self.levels if head in x.heads):
            values = np.array(levels.values)
            if head != levels.heads[CENTRE]:
                return 1.0 * (values[self.kind] == last_of(levels.name, states)[self.step])
            values -= values[self.actions.index(self.anchor)] if self.anchor else 0.0
            return values[self.kind]
        return None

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
        found = {
            action: Groundings(index, self.step[index], *self.objects(index)[:2])
            for action, index in indices.items()
        }
        for head in (head for levels in self.levels for head in levels.heads):
            none = np.zeros(len(self), int)
            found[head] = Groundings(np.arange(len(self), dtype=np.int32), self.step, none, none)
        return found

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

    def summing(self, weights: Array) -> sparse.csr_array:
        """(S, P) sums over each step's options with some weights (P,), such as a policy."""
        return sparse.csr_array((weights, np.arange(len(self)), self.starts))

    def log_softmax(self, logits: Array) -> Array:
        shifted = logits - np.maximum.reduceat(logits, self.starts[:-1])[self.step]
        return shifted - np.log(self.per_step(np.exp(shifted)))[self.step]

    def log_policy(self, scores: Array) -> Array:
        """(P,) from summed weights, each option's log-probability. An amount's need no change."""
        return scores if self.amount else self.log_softmax(scores)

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


def by_rule(columns: Sequence[Feature], options: int) -> sparse.csc_array:
    """Features (P, K), stored column by column."""
    starts = np.cumsum([0, *(len(column.where) for column in columns)]).astype(np.int32)
    where = np.concatenate([np.zeros(0, np.int32), *(column.where for column in columns)])
    values = np.concatenate([np.zeros(0), *(column.values for column in columns)])
    return sparse.csc_array((values, where, starts), shape=(options, len(columns)))


def feature(rule: Rule, states: States, options: Options) -> Feature:
    """Where a rule fires, and how strongly."""
    where, values = _fired(rule, states, options)
    sizes = options.sizes(rule.action, states)
    return Feature(where, values if sizes is None else values * sizes[where])


def _fired(rule: Rule, states: States, options: Options) -> Feature:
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


def log_of(chances: Array) -> Array:
    """Their logarithms, which stay finite where one has underflowed to 0."""
    return np.log(np.maximum(chances, 1e-300))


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
        chosen: (S,) the option that was. For an amount it is the first; the states hold the value.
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
        if self.binary:
            return self.options.actions[1].name
        return self.options.prefix.removesuffix("=") or "action"

    def taken(self, name: str, states: States) -> Array:
        """(S,) the amount, or the level in one of the orders, that was chosen."""
        for levels in (x for x in self.options.levels if x.name == name):
            return np.array(levels.values)[self.options.kind[self.chosen]]
        return np.nan_to_num(states.numbers(name))

    def discrete(self, states: States) -> Decision:
        """This decision; for an amount, that among its bins."""
        if not (amount := self.options.amount):
            return self
        options = self.options.discrete
        return Decision(options, options.starts[:-1] + amount.bin_of(states.numbers(amount.name)))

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

    @cached_property
    def discrete(self) -> Demonstrations:
        """With each amount as a choice among its bins."""
        return replace(self, decisions=tuple(x.discrete(self.states) for x in self.decisions))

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
