"""The distribution of an amount: against a simulation, and the compiled code against NumPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from lfir.choice import amounts
from lfir.choice.filter import Filter, Timeline
from lfir.choice.forecasts import SCALE_PER_SD, OfAmount
from lfir.data.amounts import CENTRE, NOISE, NONE, ROUND, SAME, Amount
from lfir.logic.packed import pack
from lfir.logic.states import States

SHAPES = [
    Amount("dose", 1.0, [-1, 0, 5, 10, 20], 1.0, 20.0, 5.0, none=True, same=True),
    Amount("dose", 0.5, [-10, 0, 10]),
    Amount("dose", 2.0, [-10, -2, 0, 10], -8.0, 12.0, 10.0, none=True),
    Amount("dose", 0.1, [-0.1, 2, 4], 0.0, same=True),
]


def states_of(values, episode):
    return States(episode, pack(np.ones((1, len(values)), bool)), columns={"dose": values})


def drawn(amount, scores, last, rng):
    """Amounts from scores (5, S), made step by step as `Amount` says."""
    x = rng.logistic(scores[CENTRE], SCALE_PER_SD * np.exp(scores[NOISE]))
    happens = rng.random(scores.shape) < expit(scores)
    step = np.where(happens[ROUND], amount.round, amount.grain)
    new = (np.round(x / step) * step).clip(*amount.limits)
    return np.where(happens[SAME], last, np.where(happens[NONE], 0.0, new)).round(9)


@pytest.mark.parametrize("amount", SHAPES)
def test_the_forecast_is_that_of_a_simulation(amount):
    rng = np.random.default_rng(0)
    scores = np.array([6.3, 1.2, -1.0, -0.7, 0.2])[amount.roles]
    forecast = OfAmount(amount, np.tile(scores, 2), states_of(np.array([4.0, 0]), np.zeros(2, int)))
    values = drawn(amount, forecast.scores[:, 1:].repeat(200_000, axis=1), 4.0, rng)
    for value in np.unique(values)[::3]:
        at = np.full(2, value)
        below, upto = (x[1] for x in forecast.around(at))
        assert (below, upto) == pytest.approx(
            [(values < value).mean(), (values <= value).mean()], abs=4e-3
        )
        assert np.exp(forecast.log_chance(at)[1]) == pytest.approx(upto - below, abs=1e-9)
    for share in (0.07, 0.5, 0.93):
        simulated = np.quantile(values, share, method="inverted_cdf")
        assert forecast.quantile(share)[1] == pytest.approx(simulated, abs=amount.grain / 2 + 0.06)
    assert forecast.mean()[1] == pytest.approx(values.mean(), abs=0.25)
    bins = np.bincount(amount.bin_of(values), minlength=len(amount.bins)) / len(values)
    assert forecast.binned()[1] == pytest.approx(bins, abs=4e-3)
    covered = [forecast.covered(np.full(2, value))[1] for value in values[:3000]]
    assert np.mean(covered) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("amount", SHAPES)
def test_the_compiled_likelihood_and_its_gradient_are_the_forecasts(amount):
    rng = np.random.default_rng(1)
    steps = 400
    scores = rng.normal([5, 1, -1, -1, 0], [3, 0.5, 1, 1, 1], (steps, 5))[:, amount.roles].ravel()
    values = amount.snapped(rng.choice([0, 0, 4, 4, 10, 12, 20, 6, 2], steps).astype(float))
    states = states_of(values, np.arange(steps) // 8)

    def oracle(some):
        return OfAmount(amount, some, states).log_chance(values)

    found, gradient, curvature = amounts.terms(amounts.Recorded.of(amount, states), scores)
    assert found == pytest.approx(oracle(scores), abs=1e-8)
    assert (curvature >= 0).all()
    for head in range(len(amount.roles)):
        nudge = 1e-5 * (np.arange(len(scores)) % len(amount.roles) == head)
        slope = (oracle(scores + nudge) - oracle(scores - nudge)) / 2e-5
        assert gradient[head :: len(amount.roles)] == pytest.approx(slope, abs=1e-5)


def test_the_filter_gives_the_marginal_likelihood_of_peoples_own_levels():
    amount, rng = Amount("dose", 0.1, [-10, 0, 10]), np.random.default_rng(2)
    people, steps = 60, 12
    person = np.arange(people).repeat(steps)
    values = amount.snapped(rng.logistic(rng.normal(0, 1.5, people)[person], SCALE_PER_SD))
    states = states_of(values, person)
    recorded = amounts.Recorded.of(amount, states)
    starts = 2 * np.arange(len(values) + 1)
    timeline = Timeline(np.arange(len(values)), person, starts, starts[:-1])
    own = np.tile([[1.0], [0.0]], (len(values), 1))
    run = Filter(
        timeline,
        np.zeros(len(own)),
        own,
        np.array([1.5**2]),
        np.ones(1),
        lambda *given: amounts.follow(recorded, *given),
    )
    grid = np.linspace(-7, 7, 281)
    given = [OfAmount(amount, x * own[:, 0], states).log_chance(values) for x in grid]
    each = np.exp(np.reshape(given, (len(grid), people, steps)).sum(-1))
    exact = np.log(stats.norm(0, 1.5).pdf(grid) @ each * (grid[1] - grid[0])).sum()
    alike = OfAmount(amount, np.tile([0, np.log(values.std())], len(values)), states)
    found = amounts.terms(recorded, run.log_policy)[0].sum()
    assert abs(found - exact) < 0.06 * (exact - alike.log_chance(values).sum())
