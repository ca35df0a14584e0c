"""Plays rules without search, and shortens a plan by playing them from points along it."""

import math
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lfir.data.transitions import Scorer
from lfir.datamodules.facts.scenes import Scene, pack_scenes
from lfir.logic.packed import Array
from lfir.planning.world import World, rank

ROLLOUTS = 64  # One word of packed truth values, so rules take as long for these as for one.
_MOST_VISITS = 16
_BRANCHES = 8
_HOTTEST = 0.5


class Play(NamedTuple):
    """The actions that the rules took, the state that they ended in, and whether that is solved."""

    actions: list[Array]
    end: Hashable
    solved: bool


def roll_out(
    world: World,
    starts: Sequence[Hashable],
    limits: Sequence[int],
    score: Scorer,
    rng: np.random.Generator,
    deadline: float = math.inf,
    temperature: Array | float = 0.0,
) -> list[Play]:
    """Follow the rules from several states side by side, each for at most its limit of moves.

    Each move is one that the rules rank highest, or at a temperature the one drawn. Of equally
    good moves, one to a state that was visited least is taken. A play that keeps coming back to
    one state is given up.
    """
    temperatures = np.broadcast_to(temperature, len(starts))
    plays = [Play([], start, world.solved(start)) for start in starts]
    playing = [index for index, begun in enumerate(plays) if not begun.solved]
    visits = [Counter([start]) for start in starts]
    rngs = rng.spawn(len(starts))
    while playing and time.monotonic() < deadline:
        states = [plays[index].end for index in playing]
        own = [rngs[index] for index in playing]
        rankings = rank(world, states, score, own, temperatures[playing])
        going_on = []
        for index, state, (actions, regret) in zip(playing, states, rankings, strict=True):
            if not len(actions):
                continue
            tied = actions[regret == regret[0]]
            action, reached = _least_visited(world, state, tied, visits[index])
            visits[index][reached] += 1
            taken = plays[index].actions
            taken.append(action)
            plays[index] = Play(taken, reached, solved := world.solved(reached))
            if not solved and len(taken) < limits[index] and visits[index][reached] < _MOST_VISITS:
                going_on.append(index)
        playing = going_on
    return plays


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


def play(
    world: World,
    starts: Sequence[Hashable],
    score: Scorer,
    rng: np.random.Generator,
    trace: list[tuple[Scene, int]] | None = None,
) -> Array:
    """The moves that the bare policy takes on each problem; NaN if it is unsolved at its limit.

    Unlike `roll_out`, it remembers no state that it has passed. Actions are greedy with random
    ties; with `trace`, they are drawn from the softmax and recorded there.
    """
    moves = np.array([0.0 if world.solved(state) else np.nan for state in starts])
    limits = [world.step_limit(state) for state in starts]
    playing = {index: state for index, state in enumerate(starts) if not world.solved(state)}
    for turn in range(1, max(limits) + 1):
        seen = {index: world.scene(state) for index, state in playing.items()}
        scenes = {index: scene for index, scene in seen.items() if len(scene.legal)}
        if not scenes:
            break
        states, options = pack_scenes([*scenes.values()], world.schema)
        noise = rng.gumbel(size=len(options)) * (1e-9 if trace is None else 1.0)
        choices = options.best(score(states, options) + noise) - options.starts[:-1]
        going_on = {}
        for (index, scene), choice in zip(scenes.items(), choices.tolist(), strict=True):
            if trace is not None:
                trace.append((scene, choice))
            reached = world.after(playing[index], scene.legal[choice])
            if world.solved(reached):
                moves[index] = turn
            elif turn < limits[index]:
                going_on[index] = reached
        playing = going_on
    return moves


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
    temperatures = np.linspace(0, _HOTTEST, ROLLOUTS)
    stride = max(1, math.ceil(len(plan) / _BRANCHES))
    taken = 0
    while taken < len(plan) and time.monotonic() < deadline:
        *_, state = accumulate(plan[:taken], world.after, initial=start)
        limits = [len(plan) - taken + stride] * ROLLOUTS  # A longer one may trim to less.
        rests = roll_out(world, [state] * ROLLOUTS, limits, score, rng, deadline, temperatures)
        whole = [plan[:taken] + rest.actions for rest in rests if rest.solved]
        if whole:
            best = min(whole, key=lambda other: world.cost(start, other))
            best = world.trim(start, best, deadline)
            if world.cost(start, best) < world.cost(start, plan):
                plan = best
        taken += stride
    return plan
