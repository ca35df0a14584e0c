"""What a rule does to an action's chance, in terms that predictions can confirm."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from lfir.data.amounts import CENTRE, NOISE
from lfir.data.demonstrations import Demonstrations, Options, feature, whole_groups
from lfir.logic.formula import Action, Ramp, Rule
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule

MOST_STEPS = 20_000
_TINY = 1e-12


class Effect(NamedTuple):
    """Mean chances over the cases in which a rule applies, with all other rules as they are.

    Attributes:
        low: Without the rule; at the start of its ramp; or for a slope, as things are.
        high: With the rule; at the end of its ramp; or with `amount` more of its quantity.
        amount: For a slope, a round amount of about the quantity's spread.
        rival: The action that gives up, or takes over, most of the difference; if it has a name.
        groups: How many groups the cases come from.
        size: The typical change in chance over all steps, by which rules can be ranked.
        of: For a rule on how much, the name of the amount or level. `low` and `high` are then its
            means, and `size` is in four of its standard deviations, about its whole range.
        interval: `high - low` at the two ends of the weight's 95% interval, if it has one.
    """

    low: float
    high: float
    amount: float | None
    rival: str | None
    groups: int
    size: float
    of: str | None = None
    interval: tuple[float, float] | None = None


def shown_steps(data: Demonstrations, personal: bool) -> Demonstrations:
    """Those behind effects and pictures. A `personal` prediction needs all the earlier steps."""
    return whole_groups(data, MOST_STEPS) if personal else data.sample(MOST_STEPS)


def decision_of(rule: Rule, data: Demonstrations) -> int:
    """The index of the decision that a rule bears on."""
    return next(i for i, d in enumerate(data.decisions) if rule.action in d.options.groundings)


def round_amount(values: Array) -> float:
    """The largest of 1, 2, 5, 10 and so on, or of their tenths, within some values' spread.

    For whole numbers it is at least 1.
    """
    whole = not (values % 1 > 0).any()
    spread = max(float(np.nanstd(values)), 1.0 * whole) or 1.0
    power = 10.0 ** math.floor(math.log10(spread))
    return float(f"{max(x for x in (1, 2, 5) if x * power <= spread * (1 + 1e-9)) * power:g}")


def _noise(options: Options) -> Action | None:
    return options.amount.heads[NOISE] if options.amount else None


def effect_of(
    weighted: WeightedRule, data: Demonstrations, log_policy: Sequence[Array]
) -> Effect | None:
    """None for an intercept, and for a rule that never applies.

    A case is a step, with the summed chance of the options on which the rule holds. For a slope or
    a ramp it is one option, since only that option's quantity is thought to change.
    """
    found = _at_weight(weighted.rule, weighted.weight, weighted.weight, data, log_policy)
    if not (found and weighted.interval):
        return found
    ends = (
        _at_weight(weighted.rule, weighted.weight, x, data, log_policy) for x in weighted.interval
    )
    low, high = sorted(end.high - end.low for end in ends if end)
    return found._replace(interval=(low, high))


def _at_weight(
    rule: Rule, fitted: float, weight: float, data: Demonstrations, log_policy: Sequence[Array]
) -> Effect | None:
    """If a rule that has the `fitted` weight in the policy had another."""
    number = decision_of(rule, data)
    decision = data.decisions[number]
    options = decision.options
    where = feature(rule._replace(scale=None), data.states, options).where
    where = where[data.weight[options.step[where]] > 0]
    amount = None
    if scale := rule.scale:
        objects = options.objects(where)
        values = data.states.values_at(scale.quantity, scale.args, options.step[where], objects)
        where, values = where[~np.isnan(values)], values[~np.isnan(values)]
    if rule.is_intercept or not len(where) or rule.action == _noise(options):
        return None
    if rule.action in options.graded:  # Such a rule holds on a whole step.
        first = np.unique(options.step[where], return_index=True)[1]
        where, values = where[first], values[first] if scale else first
    step = options.step[where]
    if isinstance(rule.scale, Ramp):
        along = data.states.factor(rule.scale, step, options.objects(where))
        shifts: tuple[Array | float, ...] = -fitted * along, weight - fitted * along
    elif rule.scale:
        amount = round_amount(values)
        shifts = 0.0, weight * amount
    else:
        step = np.unique(step)
        shifts = -fitted, weight - fitted
    counts, groups = data.weight[step], len(np.unique(data.group[step]))
    if name := options.graded.get(rule.action):
        low, high = (
            _graded(rule.action, options, log_policy[number], data, step, x) for x in shifts
        )
        name = name if name == rule.action.name else None
        spread = 4 * decision.taken(name, data.states).std() if name else 1.0
        size = float(counts @ abs(high - low) / data.weight.sum() / (spread or 1.0))
        means = (float(np.average(x, weights=counts)) for x in (low, high))
        return Effect(next(means), next(means), amount, None, groups, size, name)
    p = np.exp(log_policy[number])
    chance = p[where] if scale else np.bincount(options.step[where], p[where])[step]
    scores = logit(chance.clip(_TINY, 1 - _TINY))
    low, high = (expit(scores + shift) for shift in shifts)
    moved = counts * abs(high - low)
    rival = None
    if rule.action in options.actions and len(options.actions) > 2:
        per_rest = np.bincount(step, moved / np.maximum(1 - chance, _TINY), options.steps)
        rest = p * per_rest[options.step]
        rest[where] = 0
        leader = options.actions[int(np.bincount(options.kind, rest).argmax())]
        rival = leader.name if leader != rule.action else None
    means = (float(np.average(x, weights=counts)) for x in (low, high))
    size = float(moved.sum() / data.weight.sum())
    return Effect(next(means), next(means), amount, rival, groups, size)


def _graded(
    head: Action,
    options: Options,
    log_policy: Array,
    data: Demonstrations,
    step: Array,
    shift: Array | float,
) -> Array:
    """At some steps, what a head of an amount or of levels is about, once its score has moved."""
    if amount := options.amount:
        score = log_policy[options.groundings[head].where][step] + shift
        return score if amount.role(head) == CENTRE else expit(score)
    sizes = options.sizes(head, data.states)
    assert sizes is not None
    shifts = np.zeros(options.steps)
    shifts[step] = shift
    p = np.exp(options.log_softmax(log_policy + shifts[options.step] * sizes))
    return options.per_step(p * sizes)[step]
