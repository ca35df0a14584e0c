"""What the report says of amounts and ordered levels."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from lfir.choice.forecasts import ordered
from lfir.data.amounts import CENTRE, NOISE, NONE, ROUND, SAME, keeping, last_of
from lfir.data.demonstrations import Demonstrations, Options, feature
from lfir.logic.formula import TRUE, Action, Ramp, Rule
from lfir.logic.packed import Array
from lfir.logic.sentences import condition, odds, scaling


def event(head: Action, options: Options) -> str:
    """What a head of an amount or of levels gives the odds of, as in `no dose at all`."""
    amount = options.amount
    return amount.event(amount.role(head)) if amount else keeping(options.graded[head])


def sentence(rule: Rule, weight: float, options: Options, reward: bool = False) -> str:
    """A rule with a `graded` head, from its weight alone."""
    name, amount = options.graded[rule.action], options.amount
    role = options.role(rule.action)
    up_to = "up to " * isinstance(rule.scale, Ramp)
    changed = f"{'multiplied' if weight >= 0 else 'divided'} by {up_to}{odds(abs(weight))}"
    if reward:
        text = f"Each unit of {name} {'earns' if weight >= 0 else 'costs'} {abs(weight):.3g}"
    elif rule.is_intercept:
        return _baseline(rule.action, role, weight, options)
    elif role == NOISE:
        text = f"The scatter of {name} is {changed}"
    elif role != CENTRE:
        text = f"The odds of {event(rule.action, options)} are {changed}"
    elif amount:
        text = f"The {name} is {up_to}{abs(weight):.3g} {'higher' if weight >= 0 else 'lower'}"
    else:
        text = f"The odds of one more unit of {name} are {changed}"
    text += f" {scaling(rule)}" if rule.scale else ""
    return text + f"{',' * bool(up_to)} when {condition(rule)}" * (rule.body != TRUE) + "."


def _baseline(head: Action, role: int, weight: float, options: Options) -> str:
    name = options.graded[head]
    if not options.amount:
        return f"How much {head.name} is favoured, before the other rules add to it."
    if role == CENTRE:
        return f"A new {name} starts from {weight:.3g}, to which the other rules add."
    if role == NOISE:
        spread = math.exp(min(weight, 700))
        return f"A new {name} scatters around the rules, with a standard deviation of {spread:.2g}."
    return (
        f"Where no other rule applies, the chance of {event(head, options)} is {expit(weight):.1%}."
    )


def observations(head: Action, data: Demonstrations, decision: int) -> tuple[Array | None, Array]:
    """(S,) what was done, as a head sees it; and (S,) the steps that bear on that head.

    That is the amount or level itself, or whether it was none, the last one, or round. The noise
    has nothing that could be observed by itself.
    """
    made = data.decisions[decision]
    name, amount = made.options.graded[head], made.options.amount
    taken = made.taken(name, data.states)
    role = made.options.role(head)
    decided = data.weight > 0
    if role == SAME:
        last = last_of(name, data.states)
        return taken == last, decided & ~np.isnan(last)
    if role == NONE:
        return taken == 0, decided
    if not amount:
        return taken, decided
    given = decided & ((taken != 0) | (not amount.none))
    if role == ROUND:
        return np.round(taken / amount.round, 6) % 1 == 0, given
    return taken if role == CENTRE else None, given


def holds_at(rule: Rule, data: Demonstrations, decision: int) -> Array:
    """(S,) where the body of a rule with a `graded` head holds."""
    options = data.decisions[decision].options
    steps = options.step[feature(rule, data.states, options).where]
    return np.bincount(steps, minlength=len(data)) > 0


class Errors(NamedTuple):
    """(S,) for one way to predict an amount: its absolute error, and whether its 80% interval
    held the amount, if it has one."""

    error: Array
    covered: Array | None = None


def errors_of(data: Demonstrations, policy: list[Array]) -> dict[str, Errors]:
    """By amount or levels, those of the median, from each decision's log-policy."""
    return {
        name: Errors(abs(forecast.quantile(0.5) - taken), forecast.covered(taken))
        for made, log_policy in zip(data.decisions, policy, strict=True)
        for name, (forecast, taken) in ordered(made, log_policy, data.states).items()
    }
