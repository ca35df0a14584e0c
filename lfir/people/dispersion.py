"""A cheap test of whether people differ on a rule, which needs no mixture.

Let s_t be the rule's score at a choice: its value at the option taken, less its mean under the
policy. If everyone has the same weight, the scores of a group's choices are uncorrelated. If not,
they lean the same way, even where the mean weight is 0. So the test sums s_t s_u over the pairs
within each group, and divides by the root of the sum of the squared products.
"""

import numpy as np

from lfir.data.demonstrations import Demonstrations, feature
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.people.choices import Choices


def overdispersion(choices: Choices, policy: Array) -> Array:
    """(R,) a z-score for each rule under a policy (P,). It is large where people differ."""
    scores = choices.scores(policy)
    first, second, fourth = ((choices.membership @ scores.power(n)).toarray() for n in (1, 2, 4))
    pairs = (first**2 - second).sum(0)
    variance = 2 * (second**2 - fourth).sum(0)
    return pairs / np.sqrt(np.maximum(variance, 1e-12))


def varies_within(rule: Rule, data: Demonstrations) -> bool:
    """Whether a rule says more than who is deciding: a tenth of its variance is within groups.

    A weight of their own on a rule that is fixed for each person would only repeat their intercept.
    """
    if rule.is_intercept:
        return True
    options = next(d.options for d in data.decisions if rule.action in d.options.groundings)
    where, step, *_ = options.groundings[rule.action]
    values = feature(rule, data.states, options).dense(len(options))[where]
    group = data.group[step]
    means = np.bincount(group, values) / np.maximum(np.bincount(group), 1)
    return bool(len(values) and ((values - means[group]) ** 2).mean() > values.var() / 10)
