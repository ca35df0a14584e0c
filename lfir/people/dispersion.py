"""A cheap test of whether people differ on a rule, which needs no mixture.

Let s_t be the rule's score at a choice: its value at the option taken, less its mean under the
policy. If everyone has the same weight, the scores of a group's choices are uncorrelated. If not,
they lean the same way, even where the mean weight is 0. So the test sums s_t s_u over the pairs
within each group, and divides by the root of the sum of the squared products.
"""

import numpy as np

from lfir.logic.packed import Array
from lfir.people.choices import Choices


def overdispersion(choices: Choices, policy: Array) -> Array:
    """(R,) a z-score for each rule under a policy (P,). It is large where people differ."""
    scores = choices.scores(policy)
    first, second, fourth = ((choices.membership @ scores.power(n)).toarray() for n in (1, 2, 4))
    pairs = (first**2 - second).sum(0)
    variance = 2 * (second**2 - fourth).sum(0)
    return pairs / np.sqrt(np.maximum(variance, 1e-12))


def varies_within(choices: Choices) -> Array:
    """(R,) whether at least half of the variance of a rule's value lies within the groups.

    A rule that is nearly fixed for each person would only repeat the test of the intercept.
    """
    values = choices.options.per_step(choices.features.toarray())  # (N, R)
    values -= np.average(values, axis=0, weights=choices.weight)
    sizes = np.maximum(choices.membership.sum(1), 1e-12)
    between = ((choices.membership @ values) ** 2 / sizes[:, None]).sum(0)
    return between < choices.weight @ values**2 / 2
