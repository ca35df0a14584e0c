"""The likelihood of an amount with its derivatives, and the filter for it.

`lfir.data.amounts.Amount` describes the model. An amount can come about in several ways: a dose of
10 may be kept from last time, or be new and rounded, or be new and exact. Each way's gradient and
curvature count by its share of the likelihood. The heads are taken not to bend one another.
"""

from typing import NamedTuple

import numpy as np

from lfir.choice.filter import MOST_LEARNED, Timeline, mean_log_odds
from lfir.choice.forecasts import SCALE_PER_SD, SLACK
from lfir.data.amounts import CENTRE, NOISE, NONE, ROUND, SAME, Amount, last_of
from lfir.logic.kernel import compiled
from lfir.logic.packed import Array
from lfir.logic.states import States

_FLATTEST = 0.02  # Of the squared gradient: the least curvature, so that Newton steps stay finite.


class Recorded(NamedTuple):
    """An `Amount` and its steps, as compiled code takes them.

    Attributes:
        value: (S,) the amounts, as multiples of the grain.
        last: (S,) the previous ones; NaN where none can be kept.
        roles: (H,) those of each step's options.
    """

    value: Array
    last: Array
    roles: Array
    grain: float
    round: float
    low: float
    high: float

    @classmethod
    def of(cls, amount: Amount, states: States) -> "Recorded":
        value = amount.snapped(np.nan_to_num(states.numbers(amount.name)))
        last = amount.snapped(last_of(amount.name, states)) if amount.same else value * np.nan
        sizes = map(float, (amount.grain, amount.round, *amount.limits))
        return cls(value, last, np.array(amount.roles), *sizes)


@compiled
def _log_sigmoid(x: float) -> tuple[float, float]:
    """`log(sigmoid(x))`, and `sigmoid(x)`."""
    small = np.exp(-abs(x))
    return min(x, 0.0) - np.log1p(small), (1.0 if x >= 0 else small) / (1 + small)


@compiled
def _rounded_to(
    value: float, step: float, centre: float, scale: float, recorded: Recorded
) -> tuple[float, float, float, float, float]:
    """The log-chance that a new amount rounds to `value`; then its gradient and curvature in the
    centre, and in the noise.

    Between the edges a and b, a logistic has the mass sigmoid(-a) sigmoid(b) (1 - exp(a - b)).
    """
    has_low = value > recorded.low + recorded.grain / 2
    has_high = value < recorded.high - recorded.grain / 2
    a = ((np.floor((value - recorded.grain) / step + SLACK) + 0.5) * step - centre) / scale
    b = ((np.floor(value / step + SLACK) + 0.5) * step - centre) / scale
    mass = pull = bend = stretch = stiffness = 0.0
    if has_low and has_high:
        if b <= a:
            return -np.inf, 0.0, 0.0, 0.0, 0.0
        inside = -np.expm1(a - b)
        mass = np.log(inside)
        stretch = -(b - a) * (1 - inside) / inside
        stiffness = -stretch * (b - a) / inside
    for edge, sign, has in ((-a, 1.0, has_low), (b, -1.0, has_high)):
        if has:
            log_p, p = _log_sigmoid(edge)
            mass += log_p
            pull += sign * (1 - p)
            bend += p * (1 - p)
            stretch -= edge * (1 - p)
            stiffness += edge * edge * p * (1 - p)
    bend = max(bend, _FLATTEST * pull * pull)
    return mass, pull / scale, bend / scale**2, stretch, max(stiffness + stretch, 0.0)


@compiled
def _at_step(
    recorded: Recorded, step: int, score: Array, gradient: Array, curvature: Array, doubt: float
) -> float:
    """One step's log-likelihood, from the scores (5,) by role. It fills the other two arrays.

    With `doubt`, that much of the noise's variance is a normal doubt about the centre. The centre's
    gradient is then that of a normal near the middle, and that of the remaining noise far out.
    """
    value = recorded.value[step]
    held = min(max(value, recorded.low), recorded.high)
    scale = SCALE_PER_SD * np.exp(min(max(score[NOISE], -100.0), 100.0))
    fresh = new = exact = 0.0  # Log-chances of not keeping, of not giving none, of not rounding.
    kept = none = rounded = -np.inf
    same = nothing = coarse = 0.0
    if not np.isnan(recorded.last[step]):
        fresh, other = _log_sigmoid(-score[SAME])
        same = 1 - other
        kept = fresh + score[SAME] if value == recorded.last[step] else -np.inf
    if score[NONE] > -np.inf:
        new, other = _log_sigmoid(-score[NONE])
        nothing = 1 - other
        if value == 0:
            none = fresh + new + score[NONE]
            new = new if held == 0 else -np.inf
    fine = rough = _rounded_to(held, recorded.grain, score[CENTRE], scale, recorded)
    if recorded.round:
        exact, other = _log_sigmoid(-score[ROUND])
        coarse = 1 - other
        rough = _rounded_to(held, recorded.round, score[CENTRE], scale, recorded)
        rounded = fresh + new + exact + score[ROUND] + rough[0]
    exact += fresh + new + fine[0]

    top = max(kept, none, rounded, exact)
    kept, none = np.exp(kept - top), np.exp(none - top)
    rounded, exact = np.exp(rounded - top), np.exp(exact - top)
    total = kept + none + rounded + exact
    kept, none, rounded, exact = kept / total, none / total, rounded / total, exact / total
    gradient[NOISE] = exact * fine[3] + rounded * rough[3]
    curvature[NOISE] = exact * fine[4] + rounded * rough[4]
    steeper = 1.0
    if doubt > 0 and exact + rounded > 0:
        own = np.sqrt(max(scale**2 - doubt * SCALE_PER_SD**2, 1e-12 * scale**2))
        steeper = 1 + doubt / (2 * own**2)
        fine = _rounded_to(held, recorded.grain, score[CENTRE], steeper * own, recorded)
        if rounded > 0:
            rough = _rounded_to(held, recorded.round, score[CENTRE], steeper * own, recorded)
    gradient[CENTRE] = steeper * (exact * fine[1] + rounded * rough[1])
    curvature[CENTRE] = steeper * (exact * fine[2] + rounded * rough[2])
    forks = (
        (SAME, same, kept, 1.0),
        (NONE, nothing, none, 1 - kept),
        (ROUND, coarse, rounded, rounded + exact),
    )
    for role, chance, taken, reached in forks:
        gradient[role] = pull = taken - reached * chance
        # Doubt about which way was taken leaves less information (Louis, 1982).
        doubt = taken * (1 - chance) ** 2 + (reached - taken) * chance**2 - pull * pull
        curvature[role] = max(reached * chance * (1 - chance) - doubt, 0.0)
    return top + np.log(total)


@compiled
def terms(recorded: Recorded, scores: Array) -> tuple[Array, Array, Array]:
    """(S,) each step's log-likelihood, and (P,) its gradient and curvature in each score."""
    steps, heads = len(recorded.value), len(recorded.roles)
    found, gradient, curvature = np.empty(steps), np.empty(len(scores)), np.empty(len(scores))
    score, pull, bend = np.full(5, -np.inf), np.zeros(5), np.zeros(5)
    for step in range(steps):
        for k in range(heads):
            score[recorded.roles[k]] = scores[step * heads + k]
        found[step] = _at_step(recorded, step, score, pull, bend, 0.0)
        for k in range(heads):
            gradient[step * heads + k] = pull[recorded.roles[k]]
            curvature[step * heads + k] = bend[recorded.roles[k]]
    return found, gradient, curvature


@compiled
def follow(
    recorded: Recorded,
    timeline: Timeline,
    values: Array,
    decays: Array,
    scores: Array,
    variances: Array,
) -> tuple[Array, ...]:
    """As the softmax's filter, with each head as one observation of the state.

    In place of log-probabilities it gives the scores that allow for the doubt about the person's
    weights. Doubt about the centre adds to the noise, and doubt about log-odds flattens them.
    """
    order, person, chosen = timeline.order, timeline.person, timeline.chosen
    options, parts = values.shape
    heads = len(recorded.roles)
    predicted = np.empty(options)
    before = np.empty((len(order), parts))
    after = np.empty((person[-1] + 1, parts))
    slope = np.ones(options)
    gain = np.zeros((options, parts))
    mean, covariance = np.zeros(parts), np.zeros((parts, parts))
    kept = np.outer(decays, decays)
    moved, doubt = np.zeros((heads, parts)), np.zeros(heads)
    score, pull, bend = np.full(5, -np.inf), np.zeros(5), np.zeros(5)
    for place, step in enumerate(order):
        if place == 0 or person[place] != person[place - 1]:
            mean[:] = 0.0
            covariance[:] = 0.0
            for a in range(parts):
                covariance[a, a] = variances[a]
        first = step * heads
        for k in range(heads):
            total = scores[first + k]
            doubt[k] = 0.0
            moved[k] = 0.0
            for a in range(parts):
                value = values[first + k, a]
                total += value * mean[a]
                for b in range(parts if value else 0):
                    moved[k, b] += value * covariance[a, b]
            for a in range(parts):
                doubt[k] += moved[k, a] * values[first + k, a]
            if k == NOISE:
                own = np.exp(min(max(2 * total + doubt[k], -200.0), 200.0))
                total = np.log(own + max(doubt[CENTRE], 0.0)) / 2
                slope[first + k] = own / (own + max(doubt[CENTRE], 0.0))
            elif k != CENTRE and doubt[k] > 0:
                total, flattened, _ = mean_log_odds(total, doubt[k])
                slope[first + k] = flattened
            predicted[first + k] = total
            score[recorded.roles[k]] = total
        before[step] = mean

        if chosen[step] >= 0:
            _at_step(recorded, step, score, pull, bend, doubt[CENTRE])
            for k in range(heads):
                if doubt[k] > 0:
                    role, flattened = recorded.roles[k], slope[first + k]
                    learned = bend[role] * flattened**2 * doubt[k]
                    guard = MOST_LEARNED / max(learned, MOST_LEARNED) * flattened
                    for a in range(parts):
                        mean[a] += guard * pull[role] * moved[k, a]
                        gain[first + k, a] = guard * bend[role] * moved[k, a]
                        for b in range(parts):
                            covariance[a, b] -= gain[first + k, a] * flattened * moved[k, b]

        for a in range(parts):
            after[person[place], a] = mean[a]
            mean[a] *= decays[a]
            for b in range(parts):
                covariance[a, b] *= kept[a, b]
            covariance[a, a] += (1 - kept[a, a]) * variances[a]
    return predicted, before, after, np.zeros(options), slope, gain
