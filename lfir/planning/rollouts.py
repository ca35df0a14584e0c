"""Plays rules without search, and shortens a plan by playing them from points along it."""

import math
import time
from collections.abc import Hashable, Sequence
from itertools import accumulate

import numpy as np

from lfir.data.transitions import Scorer
from lfir.logic.packed import Array
from lfir.planning.environment import Environment, rank

ROLLOUTS = 64  # One word of packed truth values, so rules take as long for these as for one.
_BRANCHES = 8
_HOTTEST = 0.5


def roll_out(
    environment: Environment,
    starts: Sequence[Hashable],
    limits: Sequence[int],
    score: Scorer,
    rng: np.random.Generator,
    deadline: float = math.inf,
    temperature: Array | float = 0.0,
) -> list[list[Array] | None]:
    """Follow the rules from several states side by side. Returns each plan, or None.

    Each move is one that the rules rank highest, or at a temperature the one drawn. Of equally
    good moves, those that return to an earlier state are passed over; if all do, the play fails.
    """
    temperatures = np.broadcast_to(temperature, len(starts))
    found: list[list[Array] | None] = [[] if environment.solved(x) else None for x in starts]
    active = {index: state for index, state in enumerate(starts) if found[index] is None}
    plans: list[list[Array]] = [[] for _ in starts]
    visited = [{state} for state in starts]
    while active and time.monotonic() < deadline:
        playing = list(active)
        rankings = rank(environment, [*active.values()], score, rng, temperatures[playing])
        for index, (actions, regret) in zip(playing, rankings, strict=True):
            state = active.pop(index)
            for action in actions[regret <= regret[:1]]:
                if (reached := environment.after(state, action)) not in visited[index]:
                    visited[index].add(reached)
                    plans[index].append(action)
                    if environment.solved(reached):
                        found[index] = plans[index]
                    elif len(plans[index]) < limits[index]:
                        active[index] = reached
                    break
    return found


def look_ahead(
    environment: Environment,
    start: Hashable,
    plan: list[Array],
    score: Scorer,
    rng: np.random.Generator,
    deadline: float = math.inf,
) -> list[Array]:
    """One pass along a plan: at a few points, the best rollout replaces the rest if it is cheaper.

    The result is never dearer than the plan.
    """
    temperatures = np.linspace(0, _HOTTEST, ROLLOUTS)
    stride = max(1, math.ceil(len(plan) / _BRANCHES))
    taken = 0
    while taken < len(plan) and time.monotonic() < deadline:
        *_, state = accumulate(plan[:taken], environment.after, initial=start)
        limits = [len(plan) - taken + stride] * ROLLOUTS  # A longer one may trim to less.
        rests = roll_out(
            environment, [state] * ROLLOUTS, limits, score, rng, deadline, temperatures
        )
        whole = [plan[:taken] + rest for rest in rests if rest is not None]
        if whole:
            best = min(whole, key=lambda other: environment.cost(start, other))
            best = environment.trim(start, best, deadline)
            if environment.cost(start, best) < environment.cost(start, plan):
                plan = best
        taken += stride
    return plan
