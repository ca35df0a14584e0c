"""Follows each person's own weights along their steps, with a Gaussian filter.

The state has M parts, each a normal deviation of one rule's weight from its mean. A part either
lasts, or drifts back toward 0 while noise keeps its variance steady. Before a choice the state has
mean m and covariance C. The filter predicts the choice, and then matches the state's mean and
covariance given that choice (assumed density filtering; Opper, 1998). The logs of the predicted
chances add up to the marginal likelihood of the person's choices.

A softmax has no closed mean under a normal, so each option is set against the rest. If its log-odds
have mean u and variance v, the log-odds of its mean chance are taken to be

    u - v / 2 * tanh(2 (1 - k) u / v),    with k = (1 + pi v / 8) ** -0.5.

Near even odds this is the usual k u (MacKay, 1992). In the tails it is u + v / 2 or u - v / 2,
which is exact there, as rare actions need.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lfir.data.demonstrations import Demonstrations, in_time
from lfir.logic.kernel import compiled
from lfir.logic.packed import Array

_LOWEST = -25.0  # Log-odds. Below them, 1 - p of the likeliest option is lost to rounding.
MOST_LEARNED = 0.95
"""The share of a variance that one choice may remove. It keeps C positive."""


class Timeline(NamedTuple):
    """One decision's choices in the order in which people made them.

    Attributes:
        order: (S,) the steps, person by person.
        person: (S,) along that order, whose they are, counted from 0.
        starts: (S + 1,) where each step's options begin.
        chosen: (S,) each step's chosen option, or -1 where nothing was decided.
    """

    order: Array
    person: Array
    starts: Array
    chosen: Array

    @classmethod
    def of(cls, data: Demonstrations, decision: int) -> "Timeline":
        """A person is a group."""
        made = data.decisions[decision]
        order = in_time(data)
        person = np.unique(data.group[order], return_inverse=True)[1]
        chosen = np.where(data.weight > 0, made.chosen, -1)
        return cls(*(x.astype(np.int64) for x in (order, person, made.options.starts, chosen)))

    @property
    def people(self) -> int:
        return int(self.person[-1]) + 1


class Filter:
    """One run of the filter.

    Args:
        timeline: The choices.
        scores: (P,) the options' scores under the mean weights.
        values: (P, M) the value of each part's rule.
        variances: (M,) of each part, over people and time.
        decays: (M,) the share of each part that is left after a step; 1 if it lasts.
        follow: The compiled loop, if not the softmax's.

    Attributes:
        log_policy: (P,) each option's log-probability, given the person's earlier steps.
        before: (S, M) the state's mean before each step.
        after: (G, M) its mean after each person's last step.
    """

    def __init__(
        self,
        timeline: Timeline,
        scores: Array,
        values: Array,
        variances: Array,
        decays: Array,
        follow: Callable[..., tuple[Array, ...]] | None = None,
    ) -> None:
        self._given = timeline, np.ascontiguousarray(values), decays
        found: tuple[Array, ...] = (follow or _follow)(*self._given, scores, variances)
        self.log_policy, self.before, self.after, *self._response = found

    def innovations(self, features: Array) -> Array:
        """(C, P) what a unit of weight on each of some features (P, C) adds to `log_policy`.

        That is the feature, less what the filter has come to expect of it for this person. A
        column that is fixed per person thus fades along their steps, and counts about once for each
        person. The argument is overwritten.
        """
        return _innovations(*self._given, *self._response, features)


@compiled
def mean_log_odds(u: float, v: float) -> tuple[float, float, float]:
    """The formula above, and its first two derivatives in u."""
    root = np.sqrt(1 + np.pi * v / 8)
    rate = np.pi / 4 / (root * (root + 1))  # 2 (1 - k) / v, in a form that holds at v = 0.
    bend = 1 - 2 / (np.exp(2 * rate * u) + 1)
    flattening = v / 2 * rate * (1 - bend**2)
    return u - v / 2 * bend, 1 - flattening, 2 * rate * bend * flattening


@compiled
def _follow(
    timeline: Timeline, values: Array, decays: Array, scores: Array, variances: Array
) -> tuple[Array, ...]:
    order, person, starts, chosen = timeline
    options, parts = values.shape
    log_policy = np.zeros(options)
    before = np.empty((len(order), parts))
    after = np.empty((person[-1] + 1, parts))
    plain = np.ones(options)  # The policy at the state's mean, as if that were certain.
    slope = np.zeros(options)  # Of `log_policy`, in an option's score less the mean under `plain`.
    gain = np.zeros((options, parts))  # The state's move if an option is chosen, times its chance.
    widest = np.diff(starts).max()
    mean = np.zeros(parts)
    covariance = np.zeros((parts, parts))
    kept = np.outer(decays, decays)
    centre = np.zeros(parts)
    pull = np.zeros(parts)
    lead = np.zeros((widest, parts))  # Each option's values, less their mean over the options.
    moved = np.zeros((widest, parts))  # The covariance times that.
    score = np.zeros(widest)
    chance = np.zeros(widest)
    for place, step in enumerate(order):
        if place == 0 or person[place] != person[place - 1]:
            mean[:] = 0.0
            covariance[:] = 0.0
            for a in range(parts):
                covariance[a, a] = variances[a]
        first = starts[step]
        count = starts[step + 1] - first
        for a in range(parts):
            before[step, a] = mean[a]

        if count > 1:
            top = -np.inf
            for i in range(count):
                total = scores[first + i]
                for a in range(parts):
                    total += values[first + i, a] * mean[a]
                score[i] = total
                top = max(top, total)
            total = 0.0
            for i in range(count):
                score[i] = max(score[i] - top, _LOWEST)
                plain[first + i] = np.exp(score[i]) if score[i] else 1.0
                total += plain[first + i]
            centre[:] = 0.0
            pull[:] = 0.0
            for i in range(count):
                for a in range(parts):
                    product = 0.0
                    for b in range(parts):
                        product += values[first + i, b] * covariance[a, b]
                    moved[i, a] = product
                share = plain[first + i] / total
                for a in range(parts):
                    centre[a] += share * values[first + i, a]
                    pull[a] += share * moved[i, a]

            # Predict: each option against the rest.
            whole = 0.0
            surprise = 0.0  # The chosen option's curvature, beyond the expected one.
            surprise_size = 0.0
            for i in range(count):
                rest = total - plain[first + i]
                plain[first + i] /= total
                others = rest / total
                size = 0.0
                for a in range(parts):
                    lead[i, a] = values[first + i, a] - centre[a]
                    moved[i, a] -= pull[a]
                    size += moved[i, a] * lead[i, a]
                odds, first_order, second_order = mean_log_odds(
                    score[i] - np.log(rest), max(size, 0.0) / others**2
                )
                against = 1 / (1 + np.exp(odds))
                chance[i] = 1 - against if odds > -1 else np.exp(odds) * against
                whole += chance[i]
                slope[first + i] = first_order * against / others
                if first + i == chosen[step]:
                    surprise = -second_order * against / others**2
                    surprise_size = surprise * size
            pull[:] = 0.0
            centre[:] = 0.0
            learned = max(surprise_size, 0.0)
            for i in range(count):
                chance[i] /= whole
                log_policy[first + i] = np.log(chance[i])
                for a in range(parts):
                    pull[a] += chance[i] * slope[first + i] * moved[i, a]
                    centre[a] += chance[i] * slope[first + i] * lead[i, a]

            # Condition on the choice.
            if chosen[step] >= 0:
                taken = chosen[step] - first
                for i in range(count):
                    for a in range(parts):
                        shift = slope[first + i] * moved[i, a] - pull[a]
                        gain[first + i, a] = chance[i] * shift
                        learned += chance[i] * shift * (slope[first + i] * lead[i, a] - centre[a])
                guard = MOST_LEARNED / max(learned, MOST_LEARNED)
                for a in range(parts):
                    mean[a] += gain[first + taken, a] / chance[taken]
                    factor = guard * surprise * moved[taken, a]
                    for b in range(a + 1):
                        covariance[a, b] -= factor * moved[taken, b]
                for i in range(count):
                    factor = guard / chance[i]
                    for a in range(parts):
                        share = factor * gain[first + i, a]
                        for b in range(a + 1):
                            covariance[a, b] -= share * gain[first + i, b]

        for a in range(parts):
            after[person[place], a] = mean[a]
            mean[a] *= decays[a]
            for b in range(a + 1):
                covariance[a, b] *= kept[a, b]
                covariance[b, a] = covariance[a, b]
            covariance[a, a] += (1 - kept[a, a]) * variances[a]
    return log_policy, before, after, plain, slope, gain


@compiled
def _innovations(
    timeline: Timeline,
    values: Array,
    decays: Array,
    plain: Array,
    slope: Array,
    gain: Array,
    features: Array,
) -> Array:
    order, person, starts, _ = timeline
    found = np.empty(features.shape[::-1])
    parts = len(decays)
    width = features.shape[1]
    absorbed = np.zeros((parts, width))
    centre = np.zeros(width)
    for place, step in enumerate(order):
        if place == 0 or person[place] != person[place - 1]:
            absorbed[:] = 0.0
        centre[:] = 0.0
        for i in range(starts[step], starts[step + 1]):
            row = features[i]
            for a in range(parts):
                value = values[i, a]
                for c in range(width if value else 0):
                    row[c] -= value * absorbed[a, c]
            for c in range(width):
                centre[c] += plain[i] * row[c]
        for i in range(starts[step], starts[step + 1]):
            row = features[i]
            for c in range(width):
                row[c] = slope[i] * (row[c] - centre[c])
            for c in range(width):
                found[c, i] = row[c]
            for a in range(parts):
                share = gain[i, a]
                for c in range(width):
                    absorbed[a, c] += share * row[c]
        for a in range(parts):
            if decays[a] < 1:
                for c in range(width):
                    absorbed[a, c] *= decays[a]
    return found


@compiled
def persistence(timeline: Timeline, scores: Array, information: Array, decay: float) -> Array:
    """How far a person's scores (C, S) follow the fading sum of their earlier ones.

    Returns:
        (3, C): the sum of the products; its variance if the scores are uncorrelated; and its mean
        for a deviation of variance 1 that fades by `decay`, given each score's `information`.
    """
    order, person, _, _ = timeline
    found = np.zeros((3, len(scores)))
    for c in range(len(scores)):
        earlier = 0.0
        known = 0.0
        for place, step in enumerate(order):
            if place and person[place] != person[place - 1]:
                earlier = 0.0
                known = 0.0
            found[0, c] += scores[c, step] * earlier
            found[1, c] += information[c, step] * earlier**2
            found[2, c] += information[c, step] * known
            earlier = decay * (earlier + scores[c, step])
            known = decay**2 * (known + information[c, step])
    return found
