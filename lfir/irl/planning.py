"""Forward reasoning: act on a learned reward."""

from collections.abc import Hashable

import numpy as np

from lfir.irl.dynamics import Dynamics
from lfir.irl.mdp import explore
from lfir.irl.soft import optimal_q, soft_policy
from lfir.logic.packed import Array
from lfir.sources.worlds.world import Scorer, World

_NEARLY_ONE = 1 - 1e-7  # Keeps values finite if a reward favours going round in circles.


def plan(dynamics: Dynamics, reward: Array, discount: float, temperature: float = 0.0) -> Array:
    """(P,) the best policy for a reward; with a temperature, the soft-optimal one."""
    q = optimal_q(dynamics, reward, min(discount, _NEARLY_ONE), temperature)
    return soft_policy(dynamics.options, q, temperature)


def route(world: World, start: Hashable, reward: Scorer, discount: float) -> list[Hashable]:
    """The states that the best plan passes, up to a solved one or the first repeat."""
    states, dynamics, _ = explore(world, [start])
    options = dynamics.options
    best = options.best(plan(dynamics, reward(states, options), discount))
    passed, at = [start], 0
    while not world.solved(passed[-1]) and passed[-1] not in passed[:-1]:
        option = best[at]
        passed.append(world.after(passed[-1], np.r_[options.kind[option], options.args[option]]))
        at = int(dynamics.matrix[[option]].toarray().argmax())
    return passed
