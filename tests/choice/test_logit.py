from random import Random

import numpy as np
import pytest
import torch

from lfir.choice.logit import candidate_terms
from lfir.choice.problem import EXACT, ROUGH, Observed
from lfir.irl.adversarial import Adversarial, discriminate
from lfir.irl.objectives import Likelihood
from lfir.logic.formula import Rule, scope_of
from tests.support import random_demonstrations, random_formula


@pytest.fixture
def setting():
    problem, rng = (
        Likelihood(l2=0.3).problem(random_demonstrations(0, 300)[1], 0, None),
        Random(3),
    )
    return problem, [Rule(a, random_formula(rng, scope_of(a), 2)) for a in problem.actions * 3]


def log_policy(problem, rules, weights):
    logits = torch.tensor(problem.features(rules).toarray()) @ weights
    return torch.cat(
        [part.log_softmax(0) for part in logits.split(np.diff(problem.options.starts).tolist())]
    )


def test_derivatives_agree_with_autograd(setting):
    problem, rules = setting
    fit = problem.fit(rules[:5], np.zeros(5), EXACT)

    def value(weights):
        return torch.tensor(problem.counts) @ log_policy(problem, rules, weights)

    at = torch.tensor([*fit.weights, 0, 0, 0, 0])
    gradient, curvature = torch.func.grad(value)(at), -torch.func.hessian(value)(at)
    ridge = problem.precision(rules[:5]).diagonal()
    np.testing.assert_allclose(gradient[:5], ridge * fit.weights, atol=1e-4)
    np.testing.assert_allclose(fit.point.curvature - np.diag(ridge), curvature[:5, :5], atol=1e-8)
    terms = candidate_terms(problem.features(rules[5:]), problem.derivatives(fit))
    for found, expected in zip(
        terms, (gradient[5:], curvature.diag()[5:], curvature[5:, :5]), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-8)


def test_a_fixed_sign_holds_against_the_data(setting):
    problem, rules = setting
    free = problem.fit(rules, np.zeros(9), EXACT).weights
    strongest = int(np.abs(free).argmax())
    problem.signs = {rules[strongest]: -int(np.sign(free[strongest]))}
    assert problem.fit(rules, free, EXACT).weights[strongest] == 0


def test_the_discriminators_gradient_agrees_with_autograd(setting):
    (problem, rules), rng = setting, np.random.default_rng(0)
    weights, sampled = (
        torch.tensor(rng.normal(size=9), requires_grad=True),
        rng.random(len(problem.options)),
    )
    sampler = problem.options.log_softmax(rng.normal(size=len(sampled)))
    logit, sigmoid = (
        log_policy(problem, rules, weights) - torch.tensor(sampler),
        torch.nn.functional.logsigmoid,
    )
    value = 2 * (
        torch.tensor(problem.counts) @ sigmoid(logit) + torch.tensor(sampled) @ sigmoid(-logit)
    )
    value.backward()
    expert = Observed(problem.states, problem.options, problem.counts)
    found = discriminate(
        problem.features(rules).tocsr(), expert, sampled, sampler, weights.detach().numpy()
    )
    assert found[0] == pytest.approx(value.item())
    np.testing.assert_allclose(found[1], weights.grad, atol=1e-8)


def test_a_tight_tolerance_brings_the_adversarial_fit_to_rest(setting):
    rules = setting[1]
    problem = Adversarial(l2=0.3).problem(random_demonstrations(0, 300)[1], 0, None)

    def nats_left(tol):
        fit = problem.converge(rules, np.full(9, 4.0), tol)
        moved = problem.converge(rules, fit.weights, EXACT).weights - fit.weights
        return moved @ fit.point.curvature @ moved / 2

    assert nats_left(EXACT) < min(ROUGH, nats_left(ROUGH) / 5)
