"""Reward rules about states. Their heads stand where an action would, and start with @.

`@gain(X) <- body` pays for the change in how many objects satisfy the body, and `@reach <- body`
for arriving in a state that does. Without `(X)`, a state counts once or not at all.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lfir.logic import formula as f
from lfir.logic.formula import GAIN, STATE_HEADS, Action, Formula, Rule
from lfir.logic.packed import Array, mark, pack, unpack
from lfir.logic.states import States, evaluate
from lfir.logic.weighted import WeightedRule

Expectation = Callable[[Array], Array]
"""Takes a value per state, and gives (P,) its mean over the states that each option leads to."""


def about_states(rule: Rule) -> bool:
    """Whether the rule's head is one of this module's, and not an action."""
    return rule.action.special and rule.action.name in STATE_HEADS


def state_rule(head: str, body: Formula) -> Rule:
    """The rule that counts objects if its body is about one."""
    return Rule(Action(head, f.free(body).bit_count()), f.compact(body))


def tally(rule: Rule, states: States) -> Array:
    """(S,) how many objects satisfy the body; under a scale, the sum of their factors."""
    truth = evaluate(rule.body, states)[:, 0]
    holds = unpack(truth & states.present if rule.action.arity else truth, states.steps)
    if not rule.scale:
        return holds.view(np.uint8).sum(0, dtype=np.int32).astype(float)
    objects, step = np.nonzero(holds)
    return np.bincount(step, states.factor(rule.scale, step, [objects]), states.steps)


def payment(rule: Rule, tallies: Array, expect: Expectation, step: Array) -> Array:
    """(P,) what a unit of weight pays for options, each taken in the state `step`."""
    return expect(tallies) - tallies[step] if rule.action.name == GAIN else expect(tallies)


def state_reward(
    rules: Sequence[WeightedRule], states: States, expect: Expectation, step: Array
) -> Array:
    """(P,) the summed payments of those rules that are about states."""
    paid = np.zeros(len(step))
    for rule in rules:
        if about_states(rule.rule):
            paid += rule.weight * payment(rule.rule, tally(rule.rule, states), expect, step)
    return paid


def progress(rules: Sequence[WeightedRule], states: States) -> Array:
    """(S,) the weighted counts whose change the `@gain` rules pay for."""
    states = by_facts_alone(states)
    gains = [rule for rule in rules if about_states(rule.rule) and rule.action == GAIN]
    return sum((rule.weight * tally(rule.rule, states) for rule in gains), np.zeros(states.steps))


def counting_up(gain: WeightedRule) -> WeightedRule:
    """A `@gain` rule that pays as this one does, and has no negative weight unless it is scaled."""
    if gain.weight >= 0 or gain.rule.scale:
        return gain
    return WeightedRule(gain.rule._replace(body=f.negate(gain.rule.body)), -gain.weight)


def by_facts_alone(states: States) -> States:
    """Relational states without the objects that only a legal action names.

    A state's reward must not depend on the actions, which its last observation lacks.
    """
    named = np.zeros_like(states.present)
    for truth in states.facts.values():
        if truth.ndim == 3:
            named |= np.bitwise_or.reduce(truth, 0) | np.bitwise_or.reduce(truth, 1)
        elif truth.ndim == 2:
            named |= truth
    for rows in states.tuples.values():
        for objects in rows[:, 1:].T:
            named |= mark(named.shape, rows[:, 0], objects[None])
    for values in map(states.numbers, states.columns):
        if values.ndim == 2:
            named |= pack(~np.isnan(values))
    return replace(states, present=named)
