"""What a rule does to an action's chance, in terms that predictions can confirm."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from lfir.data.demonstrations import Demonstrations, feature, whole_groups
from lfir.logic.formula import Ramp, Rule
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
    """

    low: float
    high: float
    amount: float | None
    rival: str | None
    groups: int
    size: float


def shown_steps(data: Demonstrations, personal: bool) -> Demonstrations:
    """Those behind effects and pictures. A `personal` prediction needs all the earlier steps."""
    return whole_groups(data, MOST_STEPS) if personal else data.sample(MOST_STEPS)


def decision_of(rule: Rule, data: Demonstrations) -> int:
    """The index of the decision that a rule bears on."""
    return next(i for i, d in enumerate(data.decisions) if rule.action in d.options.groundings)


def round_amount(spread: float) -> float:
    """The largest of 1, 2, 5, 10 and so on, or of their tenths, that is at most `spread`."""
    power = 10.0 ** math.floor(math.log10(spread or 1.0))
    return float(
        f"{max(x for x in (1, 2, 5) if x * power <= (spread or 1) * (1 + 1e-9)) * power:g}"
    )


def effect_of(
    weighted: WeightedRule, data: Demonstrations, log_policy: Sequence[Array]
) -> Effect | None:
    """None for an intercept, and for a rule that never applies.

    A case is a step, with the summed chance of the options on which the rule holds. For a slope or
    a ramp it is one option, since only that option's quantity is thought to change.
    """
    rule, weight = weighted.rule, weighted.weight
    number = decision_of(rule, data)
    decision = data.decisions[number]
    options = decision.options
    p = np.exp(log_policy[number])
    where = feature(rule._replace(scale=None), data.states, options).where
    where = where[data.weight[options.step[where]] > 0]
    amount = None
    if scale := rule.scale:
        objects = options.objects(where)
        values = data.states.values_at(scale.quantity, scale.args, options.step[where], objects)
        where, values = where[~np.isnan(values)], values[~np.isnan(values)]
    if rule.is_intercept or not len(where):
        return None
    step, chance = options.step[where], p[where]
    if isinstance(rule.scale, Ramp):
        along = data.states.factor(rule.scale, step, options.objects(where))
        shifts: tuple[Array | float, ...] = -weight * along, weight * (1 - along)
    elif rule.scale:
        whole = bool((values % 1 == 0).all())
        amount = round_amount(max(float(values.std()), 1.0 * whole))
        shifts = 0.0, weight * amount
    else:
        step = np.unique(step)
        chance = np.bincount(options.step[where], p[where])[step]
        shifts = -weight, 0.0
    scores = logit(chance.clip(_TINY, 1 - _TINY))
    low, high = (expit(scores + shift) for shift in shifts)
    counts = data.weight[step]
    moved = counts * abs(high - low)
    rival = None
    if not decision.binary and rule.action in options.actions and len(options.actions) > 1:
        per_rest = np.bincount(step, moved / np.maximum(1 - chance, _TINY), options.steps)
        rest = p * per_rest[options.step]
        rest[where] = 0
        leader = options.actions[int(np.bincount(options.kind, rest).argmax())]
        rival = leader.name if leader != rule.action else None
    means = (float(np.average(x, weights=counts)) for x in (low, high))
    size = float(moved.sum() / data.weight.sum())
    return Effect(next(means), next(means), amount, rival, len(np.unique(data.group[step])), size)
