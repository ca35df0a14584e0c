"""Forward reasoning: act on a learned reward."""

from lfir.irl.dynamics import Dynamics
from lfir.irl.soft import optimal_q, soft_policy
from lfir.logic.packed import Array

_NEARLY_ONE = 1 - 1e-7  # Keeps values finite if a reward favours going round in circles.


def plan(dynamics: Dynamics, reward: Array, discount: float, temperature: float = 0.0) -> Array:
    """(P,) the best policy for a reward; with a temperature, the soft-optimal one."""
    q = optimal_q(dynamics, reward, min(discount, _NEARLY_ONE), temperature)
    return soft_policy(dynamics.options, q, temperature)
