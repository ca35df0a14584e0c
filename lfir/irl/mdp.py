"""The decision process behind some demonstrations."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Feature, Options, feature
from lfir.data.task import SPLITS, Task
from lfir.errors import InputError
from lfir.irl.dynamics import Dynamics, MatrixDynamics
from lfir.logic.formula import GAIN, OTHERS, Action, Formula, Rule
from lfir.logic.packed import Array
from lfir.logic.state_rules import Expectation, about_states, payment, tally
from lfir.logic.states import States
from lfir.logic.vocabulary import Vocabulary

ONE_MOVE = "simulated one move ahead"
NO_ACTION = ("none", "no", "no order", "no_order", "0", "0.0")


class RewardScale(NamedTuple):
    """What a reward is relative to."""

    discount: float
    temperature: float = 1.0
    anchor_action: str | None = None


class Destinations(NamedTuple):
    """What reward rules about states are evaluated on.

    Attributes:
        states: The process's own states, and then any that are only arrived in.
        expect: From a value for each of them to its mean after each option.
        goal: What holds where episodes end, if that was found.
    """

    states: States
    expect: Expectation
    goal: Formula | None = None


@dataclass(frozen=True, eq=False)
class Mdp:
    """States with their dynamics, and where each demonstrated option falls among them.

    Attributes:
        transitions: `known`, `counted` or `fitted`; or `ONE_MOVE`, if only the states that are one
            move from the demonstrated ones are known.
        counts: By split, (P,) how often each option was chosen.
        anchor: The action whose reward is zero, if there is one.
        from_train: For each option of the training steps, the option that it is here. Left out
            where policy rules can be evaluated on `states` directly.
        outside: Columns that are no part of the state.
        endings: The actions that were found to end their episode.
        arrivals: Given if the reward is about states.
    """

    states: States
    dynamics: Dynamics
    transitions: str
    vocabulary: Vocabulary
    counts: dict[str, Array]
    anchor: Action | None = None
    from_train: Array | None = None
    outside: Collection[str] = ()
    endings: Sequence[Action] = ()
    arrivals: Destinations | None = None

    @property
    def options(self) -> Options:
        return self.dynamics.options

    @property
    def measures_progress(self) -> bool:
        """Whether the reward can only rank the next moves, as nothing beyond them is known."""
        return self.transitions == ONE_MOVE

    @property
    def per_unit(self) -> list[Action]:
        """The heads that pay for each unit of an amount or level."""
        return [levels.heads[0] for levels in self.options.levels]

    @property
    def on_anchor(self) -> Array:
        return self.options.kind == self.options.actions.index(self.anchor)

    def feature(self, rule: Rule) -> Feature:
        """What a unit of a reward rule's weight pays for each option."""
        if not (self.arrivals and about_states(rule)):
            return feature(rule, self.states, self.options)
        states, expect, _ = self.arrivals
        paid = payment(rule, tally(rule, states), expect, self.options.step)
        where = np.flatnonzero(paid).astype(np.int32)
        return Feature(where, paid[where])

    def sees_beyond_state(self, rule: Rule) -> bool:
        """Whether a rule reads the past, or a column that is no part of the state."""
        return any(t.looks_back or any(n in self.outside for n in t.names) for t in rule.terms)

    def fault(self, rule: Rule) -> str | None:
        """Why a user's rule cannot be a reward rule, if it cannot."""
        if rule.action == self.anchor:
            return "the anchor's reward is 0. Put the opposite weight on @others."
        if self.measures_progress and not (about_states(rule) and rule.action.name == GAIN):
            return f"this reward is a measure of progress. Write it with {GAIN} rules alone."
        if about_states(rule) and not self.arrivals:
            return "this reward is about actions. Pass --model.reward_about states."
        if rule.action == OTHERS and not self.anchor:
            return "this reward has no anchor. Write the rule once for each action."
        if rule.action not in (*self.options.actions, *self.per_unit, OTHERS) and not about_states(
            rule
        ):
            return "a reward rule is about one action. Write it once for each."
        if any(term.looks_back for term in rule.terms):
            return "a reward depends on the present state alone. Make that history a column."
        for name in (name for term in rule.terms for name in term.names):
            if name in self.outside:
                return f"{name!r} is not part of the state. Use a column that the state determines."
        return None


def anchor_among(options: Options, name: str | None) -> Action | None:
    """The action of that name. Among levels or amounts, "none" and "0" both mean the value 0."""
    for action in options.actions:
        if action.name.removeprefix(options.prefix) == name:
            return action
    if len(options.levels) == 1 and str(name).lower() in NO_ACTION:
        values = options.levels[0].values
        return options.actions[values.index(0)] if 0 in values else None
    return None


def counts_by_split(task: Task, options: Options, chosen: Array) -> dict[str, Array]:
    """`Mdp.counts`, from the option (S,) that each step chose; -1 where the step is left out."""
    kept = chosen >= 0
    weights = {name: task.data.weight * (task.split == index) for index, name in enumerate(SPLITS)}
    return {name: np.bincount(chosen[kept], w[kept], len(options)) for name, w in weights.items()}


def given_dynamics(options: Options, matrix: Array, source: str) -> MatrixDynamics:
    """From probabilities (actions, S, S)."""
    shape = (len(options.actions), options.steps, options.steps)
    if matrix.shape != shape:
        order = ", ".join(action.name for action in options.actions)
        raise InputError(
            f"{source} has shape {matrix.shape}. Give (action, state, next state) = {shape}, "
            f"with the actions in the order {order}."
        )
    wrong = ~(matrix >= 0).all(axis=2) | (matrix.sum(axis=2) > 1 + 1e-6)
    if wrong.any():
        action, state = np.argwhere(wrong)[0]
        raise InputError(
            f"{source}, action {action}, state {state}: not probabilities. Make the row "
            "non-negative, with a sum of at most 1."
        )
    return MatrixDynamics(options, sparse.csr_array(matrix[options.kind, options.step]))
