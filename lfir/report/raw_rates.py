"""Explains a weight whose sign goes against the raw rates."""

from collections.abc import Sequence

import numpy as np

from lfir.data.demonstrations import Demonstrations, feature
from lfir.logic.packed import Array
from lfir.logic.printing import short_text
from lfir.logic.weighted import WeightedRule
from lfir.search.effects import decision_of


def against_raw_rates(
    rule: WeightedRule, others: Sequence[WeightedRule], data: Demonstrations
) -> str | None:
    """Why a rule's sign contradicts the raw rates, if it does.

    Then other rules already push further in the raw direction where this one applies. The
    sentence names the one that pushes most.
    """
    number = decision_of(rule.rule, data)
    options = data.decisions[number].options
    where, step, *_ = options.groundings[rule.rule.action]
    weight = data.weight[step]
    if rule.rule.is_intercept or not weight.any():
        return None

    def relative(values: Array) -> Array:
        """At the rule's options, less the mean over the same step's options."""
        return (values - (options.per_step(values) / np.diff(options.starts))[options.step])[where]

    own = feature(rule.rule, data.states, options).dense(len(options))[where]
    own = weight * (own - np.average(own, weights=weight))
    if rule.weight * (own @ relative(1.0 * (data.counts(number) > 0))) >= 0:
        return None
    pushes = {
        other: other.weight
        * (own @ relative(feature(other.rule, data.states, options).dense(len(options))))
        for other in others
        if other is not rule and not other.rule.is_intercept
    }
    strongest = min(pushes, key=lambda other: pushes[other] * rule.weight, default=None)
    direction = "rarer" if rule.weight > 0 else "commoner"
    reason = f", chiefly {short_text(strongest.rule)}" if strongest else ""
    return (
        f"In the raw counts the action is {direction} where this rule applies. The rule corrects "
        f"others that go further there{reason}. Read them together."
    )
