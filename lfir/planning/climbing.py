"""Acts on a measure of progress alone, without any policy rule."""

import math
import time
from collections.abc import Callable, Hashable
from itertools import pairwise

import numpy as np

from lfir.logic.packed import Array
from lfir.logic.states import States
from lfir.planning.environment import TIE, Environment

LOOK_AHEAD = 3
"""The depth for PDDL, where one gain can take a few moves."""
_BATCH = 512
_WIDEST = 2000  # States that a look-ahead goes on from, at each depth.

Progress = Callable[[States], Array]
Paths = dict[Hashable, list[Array]]


def climb(
    environment: Environment,
    start: Hashable,
    progress: Progress,
    depth: int,
    rng: np.random.Generator,
    deadline: float = math.inf,
) -> list[Array] | None:
    """Take the best-paying move. Where none pays, look up to `depth` moves ahead for a gain.

    No state is entered twice. Returns None if the problem is unsolved at its step limit.
    """
    plan: list[Array] = []
    state = start
    passed = {start}
    while not environment.solved(state):
        if len(plan) >= environment.step_limit(start) or time.monotonic() > deadline:
            return None
        level = _measured(environment, [state], progress)[0]
        paths: Paths = {state: []}
        seen = set(passed)
        best: tuple[float, Hashable, list[Array]] | None = None
        for _ in range(depth):
            if not (paths := _extended(environment, paths, seen)):
                break
            states = list(paths)
            values = _measured(environment, states, progress) + TIE * rng.random(len(states))
            order = np.argsort(-values)[:_WIDEST]
            if best is None or values[order[0]] > level + 2 * TIE:
                best = values[order[0]], states[order[0]], paths[states[order[0]]]
            if best[0] > level + 2 * TIE:
                break
            paths = {states[index]: paths[states[index]] for index in order}
        if best is None:
            return None
        _, state, moves = best
        passed.add(state)
        plan += moves
    return plan


def _extended(environment: Environment, paths: Paths, seen: set[Hashable]) -> Paths:
    """The paths one move longer that reach a new state, which then joins `seen`."""
    going = [state for state in paths if not environment.solved(state)]
    if not going:
        return {}
    _, options = environment.observe(going)
    rows = np.column_stack([options.kind.astype(np.int16), options.args])
    found = {}
    for state, (first, end) in zip(going, pairwise(options.starts), strict=True):
        for action in rows[first:end]:
            if (reached := environment.after(state, action)) not in seen:
                seen.add(reached)
                found[reached] = [*paths[state], action]
    return found


def _measured(environment: Environment, states: list[Hashable], progress: Progress) -> Array:
    batches = (states[start : start + _BATCH] for start in range(0, len(states), _BATCH))
    return np.concatenate([progress(environment.observe(batch)[0]) for batch in batches])
