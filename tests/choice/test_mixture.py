"""The mixture's arithmetic, against plain loops and finite differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax

from benchmarks.synthetic import people
from lfir.choice import mixture_selection as selection
from lfir.choice.choices import Choices
from lfir.choice.kinds import Kinds
from lfir.choice.mixture import Mixture, Sample, fit
from lfir.choice.mixture_likelihood import assign, information
from lfir.data.demonstrations import Options
from lfir.datamodules import TableData
from lfir.logic.parsing import parse_rule
from lfir.logic.weighted import WeightedRule


def random_choices(rng, count=40, rules=3):
    """Steps with one to four options, sparse features and uneven weights, in six groups."""
    sizes = rng.integers(1, 5, count)
    starts = np.append(0, sizes.cumsum())
    values = rng.normal(size=(starts[-1], rules)) * (rng.random((starts[-1], rules)) < 0.6)
    options = Options((), starts, np.zeros(starts[-1]), np.zeros(starts[-1]))
    chosen = starts[:-1] + rng.integers(sizes)
    made = sparse.csc_array(rng.integers(3, size=(6, count)) / 2 * (rng.random((6, count)) < 0.3))
    return Choices(sparse.csr_array(values), options, chosen, made)


def plain_likelihoods(choices, parameters):
    """Each group's, for parameters (K, R + 1) that end in the share's logit."""
    joint = np.tile(log_softmax(parameters[:, -1]), (choices.groups, 1))
    for n, (first, last) in enumerate(
        zip(choices.options.starts, choices.options.starts[1:], strict=False)
    ):
        logits = choices.features[first:last].toarray() @ parameters[:, :-1].T
        taken = log_softmax(logits, axis=0)[choices.chosen[n] - first]
        joint += choices.membership.toarray()[:, [n]] * taken
    return logsumexp(joint, axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_and_its_derivatives_are_those_of_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    choices = random_choices(rng)
    parameters = 0.5 * rng.normal(size=(3, 4))

    def at(values):
        shares = softmax(values[:, -1])
        assignment = assign(choices, shares, values[:, :-1])
        return assignment, information(choices, shares, assignment)

    assignment, found = at(parameters)
    assert assignment.log_likelihood == pytest.approx(plain_likelihoods(choices, parameters))
    for index, step in enumerate(1e-5 * np.eye(12).reshape(12, 3, 4)):
        up, down = parameters + step, parameters - step
        slope = (plain_likelihoods(choices, up) - plain_likelihoods(choices, down)) / 2e-5
        bend = (at(down)[1].gradients - at(up)[1].gradients).sum(0) / 2e-5
        assert found.gradients[:, index] == pytest.approx(slope, abs=1e-4)
        assert (found.complete - found.missing)[index] == pytest.approx(bend, abs=1e-3)


def test_merging_equal_choices_and_taking_groups_change_no_likelihood():
    rng = np.random.default_rng(0)
    choices = random_choices(rng).take(rng.integers(40, size=120))
    choices = replace(choices, chosen=choices.options.best(rng.random(len(choices.options))))
    parameters = rng.normal(size=(2, 4))
    expected = plain_likelihoods(choices, parameters)
    kept = np.arange(6) % 2 == 0
    assert len(choices.merged().chosen) < 90
    assert plain_likelihoods(choices.merged(), parameters) == pytest.approx(expected)
    assert plain_likelihoods(choices.of_groups(kept), parameters) == pytest.approx(expected[kept])


def test_prediction_follows_bayes_rule_through_a_groups_episodes_in_order_of_time():
    rng = np.random.default_rng(0)
    frame = people.kinds(6, 4, 0).frame.rename(columns={"person": "visit"})
    frame["person"] = frame.visit % 2
    days = rng.permutation(6)[frame.visit] * 10 + frame.step
    frame["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    frame["other"] = rng.random(len(frame)) < 0.5
    columns = {"episode": "visit", "time": "date", "action": ["act", "other"], "group": "person"}
    data = TableData(frame, **columns, validation=0, test=0).task.data
    rules = [WeightedRule(parse_rule(text), 0.3) for text in ("act <- alarm", "other <- true")]
    kinds = Kinds((0.7, 0.3), {rules[0].rule: (1.0, -2.0), rules[1].rule: (-1.0, 1.5)})
    course = kinds.follow(rules, data)
    step = np.argsort(data.row)
    for person, own in frame.sort_values("date").groupby("person"):
        belief = np.array([0.7, 0.3])
        for row in own.itertuples():
            logits = np.array([row.alarm * np.array([1.3, -1.7]), [-0.7, 1.8]])
            taken = 1 / (1 + np.exp(np.where([[row.act], [row.other]], -logits, logits)))
            for decision, log_p, by_kind in zip(
                data.decisions, course.log_policy, taken, strict=False
            ):
                assert np.exp(log_p[decision.chosen[step[row.Index]]]) == pytest.approx(
                    belief @ by_kind
                )
            belief = belief * taken.prod(0) / (belief @ taken.prod(0))
        assert course.after[person] == pytest.approx(belief)


def planted_sample(weights, texts, seed=0):
    frame = people.acting(weights, 40, np.random.default_rng(seed))
    data = TableData(frame, **people.COLUMNS).task.data
    ones = np.ones(len(texts))
    choices = Choices.of([parse_rule(text) for text in texts], data)
    return Sample(choices, ones, 0.05 * ones, 0 * ones, ones > 0)


def test_kinds_differ_on_a_rule_with_a_mean_weight_of_zero_and_share_the_others():
    weights = np.zeros((80, 4))
    weights[:, 1] = np.tile([2.0, -2.0], 40)
    weights[:, 2] = -1.0
    texts = ["act <- true", "act <- alarm", "act <- busy", "act <- idle0"]
    sample = planted_sample(weights, texts)
    alike = fit(sample, Mixture.single(np.zeros(4)))
    assert abs(alike.mixture.centre[1]) < 0.3
    assert selection.count_kinds(sample, alike.mixture.centre, seed=0) == 2
    mixture = selection.share(sample, selection.grow(sample, alike.mixture, 2)).mixture
    assert (mixture.spread > 0).tolist() == [False, True, False, False]
    assert sorted(mixture.weights[:, 1]) == pytest.approx([-2, 2], abs=0.35)


def test_the_error_of_a_mean_weight_counts_people_where_they_differ_and_steps_where_not():
    weights = np.tile([0.0, 0.0, -1.0, 0.0], (60, 1))
    weights[:, 1] = np.random.default_rng(1).choice([2.0, -2.0], 60)
    sample = planted_sample(weights, ["act <- true", "act <- alarm", "act <- busy"])
    mixture = selection.grow(sample, Mixture.single(np.zeros(3)), 2).mixture
    errors, bounds = selection.mean_intervals(sample, mixture)
    assert errors[1] == pytest.approx(2 / 60**0.5, rel=0.35)
    assert errors[2] < 0.14
    assert (bounds[:, 0] < [0, 0, -1]).all()
    assert (bounds[:, 1] > [0, 0, -1]).all()
