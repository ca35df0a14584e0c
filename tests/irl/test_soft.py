"""Properties of the soft values on random MDPs."""

import numpy as np
import pytest
from scipy import sparse

from benchmarks.synthetic.mdps import machine
from benchmarks.synthetic.tables import draw
from lfir.data.demonstrations import Options
from lfir.irl.counting import Network, counted
from lfir.irl.dynamics import ENDED, FittedDynamics, MatrixDynamics
from lfir.irl.soft import anchor_reward, optimal_q, policy_q, soft_policy
from lfir.logic.formula import Action

ACTIONS = [Action(name) for name in "abc"]


@pytest.fixture(params=range(12))
def mdp(request):
    rng = np.random.default_rng(request.param)
    legal = rng.random((int(rng.integers(2, 15)), 3)) < 0.8
    legal[:, 0] = True
    options, ends = Options.from_mask(ACTIONS, legal), request.param % 2
    matrix = rng.dirichlet(np.full(len(legal) + ends, 0.5), len(options))[:, : len(legal)]
    reward = rng.normal(0, 1.5, len(options)) * (options.kind > 0)
    discount = 1.0 if ends and request.param < 6 else rng.choice([0, 0.5, 0.95, 0.9999])
    return MatrixDynamics(options, sparse.csr_array(matrix)), reward, discount, rng.uniform(0.5, 2)


def test_each_iteration_improves_q(mdp):
    dynamics, reward, discount, temperature = mdp
    q = policy_q(dynamics, reward, soft_policy(dynamics.options, -reward), discount, temperature)
    for _ in range(5):
        policy = soft_policy(dynamics.options, q, temperature)
        q, before = policy_q(dynamics, reward, policy, discount, temperature), q
        assert (q >= before - 1e-7).all()


def test_the_optimum_satisfies_the_soft_bellman_equation(mdp):
    dynamics, reward, discount, temperature = mdp
    q = optimal_q(*mdp)
    value = temperature * np.logaddexp.reduceat(q / temperature, dynamics.options.starts[:-1])
    backed_up = reward + discount * dynamics.expect(value)
    np.testing.assert_allclose(q, backed_up, atol=1e-6, rtol=0)


def test_the_anchor_identity_returns_the_true_reward(mdp):
    dynamics, reward, discount, temperature = mdp
    policy = soft_policy(dynamics.options, optimal_q(*mdp), temperature)
    found = anchor_reward(dynamics, policy, dynamics.options.kind == 0, discount, temperature)
    np.testing.assert_allclose(found, reward, atol=1e-6, rtol=0)


def test_a_regression_on_state_indicators_matches_counting_and_both_have_true_adjoints():
    rng, states = np.random.default_rng(0), 5
    options = Options.from_mask(ACTIONS, np.ones((states, 3), bool))
    taken = rng.integers(len(options), size=60_000)
    reached = np.where(
        rng.random(len(taken)) < 0.1, ENDED, (taken + rng.integers(2, size=len(taken))) % states
    )
    basis = np.c_[np.ones(states), np.eye(states)[:, 1:]]
    policy, c, u = (
        soft_policy(options, rng.normal(size=15)),
        rng.normal(size=states),
        rng.normal(size=15),
    )
    both = counted(options, taken, reached), FittedDynamics(options, basis, taken, reached)
    futures = [dynamics.future(policy, 0.9) for dynamics in both]
    np.testing.assert_allclose(futures[0].after(c), futures[1].after(c), atol=0.01)
    for future in futures:
        assert u @ future.after(c) == pytest.approx(future.transposed(u) @ c)


@pytest.mark.parametrize("factored", [True, False])
def test_shrinkage_helps_where_columns_move_apart_and_does_no_harm_elsewhere(factored):
    rng, mdp = np.random.default_rng(0), machine(0)
    truth = mdp.transitions.transpose(1, 0, 2).reshape(240, 80)
    truth = 0.9 * (truth if factored else rng.dirichlet(np.full(80, 0.03), 240))
    options, taken = (
        Options.from_mask(ACTIONS, np.ones((80, 3), bool)),
        rng.integers(240, size=9000),
    )
    reached = draw(np.c_[np.full(240, 0.1), truth][taken], rng) - 1
    plain, shrunk = (
        np.abs(counted(options, taken, reached, network).matrix.toarray() - truth).sum()
        for network in (None, Network(options, mdp.states.to_numpy(), taken, reached))
    )
    assert shrunk < (0.4 if factored else 1.1) * plain
