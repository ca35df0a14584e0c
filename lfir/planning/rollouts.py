"""Plays rules without search, and shortens a plan by playing them from points along it."""

import math
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lfir.data.transitions import Scorer
from lfir.logic.packed import Array
from lfir.planning.world import World, rank

ROLLOUTS = 64  # One word of packed truth values, so rules take as long for these as for one.
_MOST_VISITS = 16
_BRANCHES = 8
_HOTTEST = 0.5


class Play(NamedTuple):
    """The actions that the rules took, the states from start to end, and whether that is solved."""

    actions: list[Array]
    states: list[Hashable]
    solved: bool

    @property
    def end(self) -> Hashable:
        return self.states[-1]


def roll_out(
    world: World,
    starts: Sequence[Hashable],
    score: Scorer,
    rng: np.random.Generator,
    *,
    limits: Sequence[int] | None = None,
    deadline: float = math.inf,
    temperature: Array | float = 0.0,
    remember: bool = True,
) -> list[Play]:
    """Follow the rules from several states side by side.

    Args:
        world: The simulator.
        starts: One state for each play.
        score: The rules' logits.
        rng: Breaks ties, and draws moves.
        limits: The most moves of each play. By default, the world's step limits.
        deadline: By `time.monotonic`.
        temperature: One for all plays, or (plays,). At 0, each move is one that the rules rank
            highest; at 1, it is drawn from their softmax.
        remember: Of equally good moves, take one to a state that was visited least, and give up a
            play that keeps coming back to one state. With false, the rules alone choose.
    """
    limits = [*map(world.step_limit, starts)] if limits is None else limits
    temperatures = np.broadcast_to(temperature, len(starts))
    plays = [Play([], [start], world.solved(start)) for start in starts]
    playing = [index for index, begun in enumerate(plays) if not begun.solved]
    visits = [Counter([start] if remember else ()) for start in starts]
    rngs = rng.spawn(len(starts))
    while playing and time.monotonic() < deadline:
        states = [plays[index].end for index in playing]
        own = [rngs[index] for index in playing]
        rankings = rank(world, states, score, own, temperatures[playing])
        going_on = []
        for index, state, (actions, regret) in zip(playing, states, rankings, strict=True):
            if not len(actions):
                continue
            play, seen = plays[index], visits[index]
            action, reached = _least_visited(world, state, actions[regret == regret[0]], seen)
            seen[reached] += remember
            play.actions.append(action.copy())  # A view would keep all of the state's actions.
            play.states.append(reached)
            if world.solved(reached):
                plays[index] = play._replace(solved=True)
            elif len(play.actions) < limits[index] and seen[reached] < _MOST_VISITS:
                going_on.append(index)
        playing = going_on
    return plays


def moves_to_solve(plays: Iterable[Play]) -> Array:
    """(plays,) the moves that each took; NaN where it did not solve its problem."""
    return np.array([len(play.actions) if play.solved else np.nan for play in plays], float)


def _least_visited(
    world: World, state: Hashable, actions: Array, visits: Counter[Hashable]
) -> tuple[Array, Hashable]:
    """The first of the actions whose successor was visited least, and that successor."""
    moves = []
    for action in actions:
        moves.append((action, reached := world.after(state, action)))
        if not visits[reached]:
            break
    return min(moves, key=lambda move: visits[move[1]])


def look_ahead(
    world: World,
    start: Hashable,
    plan: list[Array],
    score: Scorer,
    rng: np.random.Generator,
    deadline: float = math.inf,
) -> list[Array]:
    """One pass along a plan: at a few points, the best rollout replaces the rest if it is cheaper.

    The result is never dearer than the plan.
    """
    heat = np.linspace(0, _HOTTEST, ROLLOUTS)
    stride = max(1, math.ceil(len(plan) / _BRANCHES))
    taken = 0
    while taken < len(plan) and time.monotonic() < deadline:
        *_, state = accumulate(plan[:taken], world.after, initial=start)
        starts = [state] * ROLLOUTS
        limits = [len(plan) - taken + stride] * ROLLOUTS  # A longer one may trim to less.
        rests = roll_out(
            world, starts, score, rng, limits=limits, deadline=deadline, temperature=heat
        )
        whole = [plan[:taken] + rest.actions for rest in rests if rest.solved]
        if whole:
            best = min(whole, key=lambda other: world.cost(start, other))
            best = world.trim(start, best, deadline)
            if world.cost(start, best) < world.cost(start, plan):
                plan = best
        taken += stride
    return plan
