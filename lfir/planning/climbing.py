"""Acts on a measure of progress alone, without any policy rule."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from lfir.data.demonstrations import Options
from lfir.data.transitions import Progress
from lfir.logic.packed import Array
from lfir.logic.states import States
from lfir.planning.world import MOST_BYTES, TIE, World

LOOK_AHEAD = 3
"""The depth for PDDL, where one gain can take a few moves."""
_BATCH = 512  # States that are observed at once, or as many as have `_OPTIONS` legal actions.
_OPTIONS = 1_000_000
_WIDEST = 2000  # States that a look-ahead goes on from, at each depth.

Paths = dict[Hashable, list[Array]]
Observed = tuple[Sequence[Hashable], States, Options]


def climb(
    world: World,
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
    while not world.solved(state):
        if len(plan) >= world.step_limit(start) or time.monotonic() > deadline:
            return None
        facts, options = world.observe([state])
        level = progress(facts)[0]
        batch = max(1, min(_BATCH, _OPTIONS // max(1, len(options))))
        observe = partial(_observed, world, batch, deadline)
        paths: Paths = {state: []}
        seen = set(passed)
        best: tuple[float, Hashable, list[Array]] | None = None
        for _ in range(depth):
            if not (paths := _extended(world, observe, paths, seen)):
                break
            states = list(paths)
            values = np.concatenate([progress(facts) for _, facts, _ in observe(states)])
            values = values + TIE * rng.random(len(values))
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


def _observed(
    world: World, batch: int, deadline: float, states: Sequence[Hashable]
) -> Iterator[Observed]:
    """The states in batches. At the deadline, the rest are left out."""
    for start in range(0, len(states), batch):
        some = states[start : start + batch]
        yield some, *world.observe(some)
        if time.monotonic() > deadline:
            return


def _extended(
    world: World,
    observe: Callable[[Sequence[Hashable]], Iterator[Observed]],
    paths: Paths,
    seen: set[Hashable],
) -> Paths:
    """The paths one move longer that reach a new state, which then joins `seen`.

    If memory does not allow them all, the first of `paths` are extended.
    """
    found: Paths = {}
    held = 0
    for some, _, options in observe([state for state in paths if not world.solved(state)]):
        rows = options.rows()
        for state, (first, end) in zip(some, pairwise(options.starts), strict=True):
            for action in rows[first:end]:
                if (reached := world.after(state, action)) not in seen:
                    seen.add(reached)
                    found[reached] = [*paths[state], action.copy()]
                    if (held := held + world.footprint(reached)) > MOST_BYTES / LOOK_AHEAD:
                        return found
    return found
