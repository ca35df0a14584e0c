"""The filter and Laplace's method, against sums over a grid of people's weights."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax, logit, logsumexp

from lfir.choice.filter import Filter, Timeline, mean_log_odds
from lfir.choice.laplace import marginal

GRID = np.linspace(-7, 7, 141)
DENSITY = np.exp(-(GRID**2) / 2) / np.exp(-(GRID**2) / 2).sum()


def simulated(seed, options, people=30, steps=12, decay=1.0):
    """A timeline whose steps are stored out of order, scores (P,) and values (P, 2)."""
    rng = np.random.default_rng(seed)
    count = people * steps
    values = rng.normal(size=(count, options, 2)) * [0.5, 0.5]
    scores = rng.normal(size=(count, options))
    own = rng.normal(size=(people, steps, 2))
    for step in range(1, steps):
        own[:, step] = decay * own[:, step - 1] + np.sqrt(1 - decay**2) * own[:, step]
    order = rng.permutation(count)
    own = own.reshape(count, 2)[np.argsort(order)]
    utility = scores + (values * own[:, None]).sum(2) + rng.gumbel(size=scores.shape)
    starts = np.arange(count + 1) * options
    timeline = Timeline(order, np.arange(count) // steps, starts, starts[:-1] + utility.argmax(1))
    return timeline, scores.ravel(), values.reshape(-1, 2)


def exact(timeline, scores, values):
    """Each person's log-likelihood, and the posterior mean of their two lasting parts."""
    points = np.stack(np.meshgrid(GRID, GRID), axis=-1).reshape(-1, 2)
    joint = np.tile(np.log(np.outer(DENSITY, DENSITY)).ravel(), (timeline.people, 1))
    for step, person in zip(timeline.order, timeline.person, strict=True):
        own = slice(*timeline.starts[step : step + 2])
        log_p = log_softmax(scores[own] + points @ values[own].T, axis=1)
        joint[person] += log_p[:, timeline.chosen[step] - own.start]
    total = logsumexp(joint, axis=1)
    return total, np.exp(joint - total[:, None]) @ points


@pytest.mark.parametrize("variance", [0.1, 1.0, 4.0])
@pytest.mark.parametrize("odds", [-12.0, -3.0, 0.0, 0.5, 6.0])
def test_the_mean_chance_is_right_near_even_odds_and_in_the_tails(odds, variance):
    expected = logit(DENSITY @ expit(odds + GRID * variance**0.5))
    assert mean_log_odds(odds, variance)[0] == pytest.approx(expected, rel=0.04, abs=1e-9)


@pytest.mark.parametrize("options", [2, 3, 5])
def test_both_approximations_give_the_marginal_likelihood(options):
    timeline, scores, values = simulated(options, options)
    likelihood, means = exact(timeline, scores, values)
    run = Filter(timeline, scores, values, np.ones(2), np.ones(2))
    alike = log_softmax(scores.reshape(-1, options), axis=1).ravel()[timeline.chosen].sum()
    assert likelihood.sum() > alike + 5
    assert run.log_policy[timeline.chosen].sum() == pytest.approx(likelihood.sum(), abs=1.5)
    assert np.abs(run.after - means).mean() < 0.04
    found = marginal(timeline, np.ones(360), scores, values, np.zeros((30, 2)))
    assert found == pytest.approx(likelihood.sum(), abs=1.0)


def test_a_drift_is_followed_as_a_filter_over_a_grid_follows_it():
    timeline, scores, values = simulated(0, 2, people=5, steps=150, decay=0.95)
    values = 2 * values[:, :1]
    kernel = np.exp(-((GRID[:, None] - 0.95 * GRID) ** 2) / (2 * (1 - 0.95**2)))
    expected = []
    for place, step in enumerate(timeline.order):
        if place % 150 == 0:
            belief = DENSITY
        own = slice(2 * step, 2 * step + 2)
        p = np.exp(log_softmax(scores[own] + GRID[:, None] * values[own, 0], axis=1))
        expected.append(belief @ p[:, 0])
        belief = kernel @ (belief * p[:, timeline.chosen[step] % 2])
        belief = belief / belief.sum()
    run = Filter(timeline, scores, values, np.ones(1), np.array([0.95]))
    assert np.abs(np.exp(run.log_policy[2 * timeline.order]) - expected).mean() < 0.005


def test_without_variance_it_is_the_softmax_and_a_missed_step_teaches_nothing():
    timeline, scores, values = simulated(0, 3)
    plain = log_softmax(scores.reshape(-1, 3), axis=1).ravel()
    assert Filter(timeline, scores, values, np.zeros(2), np.ones(2)).log_policy == pytest.approx(
        plain
    )
    missed = timeline._replace(chosen=np.full(360, -1))
    assert not Filter(missed, scores, values, np.ones(2), np.ones(2)).after.any()


def test_huge_spreads_and_scores_leave_the_predictions_finite():
    timeline, scores, values = simulated(0, 5, steps=100)
    run = Filter(timeline, 40 * scores, values, np.full(2, 1e4), np.array([1.0, 0.9]))
    assert np.exp(run.log_policy).reshape(-1, 5).sum(1) == pytest.approx(1)


@pytest.mark.parametrize("options", [2, 4])
def test_innovations_are_what_a_weight_adds_to_the_logits(options):
    timeline, scores, values = simulated(1, options)
    arguments = values, np.ones(2), np.array([1.0, 0.9])
    run = Filter(timeline, scores, *arguments)
    nudged = Filter(timeline, scores + 1e-6 * values[:, 0], *arguments)
    slopes = [(nudged.log_policy - run.log_policy) / 1e-6, run.innovations(values[:, :1].copy())[0]]
    slopes.append(values[:, 0])
    exact, found, raw = (np.diff(x.reshape(-1, options)) for x in slopes)
    assert np.std(found - exact) < 0.3 * np.std(raw - exact)
