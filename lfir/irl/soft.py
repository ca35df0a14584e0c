"""Maximum-entropy values and policies (eqs. 1 to 7, 17 to 22). Arrays are over options."""

import numpy as np
from scipy.special import entr

from lfir.data.demonstrations import Options, log_of
from lfir.irl.dynamics import Dynamics
from lfir.logic.packed import Array


def soft_policy(options: Options, q: Array, temperature: float = 1.0) -> Array:
    """The Boltzmann policy (eq. 7); at temperature 0, uniform over the best options."""
    if temperature:
        return np.exp(options.log_softmax(q / temperature))
    top = q[options.best(q)][options.step]
    best = (q >= top - 1e-9 * (1 + np.abs(top))).astype(float)
    return best / options.per_step(best)[options.step]


def agreement(options: Options, counts: Array, scores: Array) -> float:
    """How often the option with the highest score, ties at random, is the one that was chosen."""
    return float(counts @ soft_policy(options, scores, 0.0) / counts.sum())


def policy_q(
    dynamics: Dynamics, reward: Array, policy: Array, discount: float, temperature: float = 1.0
) -> Array:
    """Reward now, plus discounted reward and entropy under the policy from then on (eq. 2)."""
    per_step = dynamics.options.per_step(policy * reward + temperature * entr(policy))
    return reward + dynamics.future(policy, discount).after(per_step)


def optimal_q(
    dynamics: Dynamics, reward: Array, discount: float, temperature: float = 1.0
) -> Array:
    """Soft policy iteration from the uniform policy; each round improves Q (eq. 6)."""
    policy = soft_policy(dynamics.options, np.zeros(len(reward)))
    for _ in range(200):
        q = policy_q(dynamics, reward, policy, discount, temperature)
        policy, before = soft_policy(dynamics.options, q, temperature), policy
        if np.abs(policy - before).max() < 1e-11:
            break
    return q


def anchor_reward(
    dynamics: Dynamics, policy: Array, anchor: Array, discount: float, temperature: float = 1.0
) -> Array:
    """The reward that makes `policy` soft-optimal and is zero on the anchor (eqs. 20 to 22).

    `anchor` (P,) is true on one option of each state.
    """
    options = dynamics.options
    log_policy = temperature * log_of(policy)
    gap = -log_policy[anchor]  # V - Q(anchor), eq. 20
    value = gap + dynamics.future(anchor.astype(float), discount).after(gap)[anchor]
    return value[options.step] + log_policy - discount * dynamics.expect(value)
