"""Plays a user's simulator before a fit: its expert for demonstrations, and a random policy."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from lfir.datamodules.facts.records import atoms
from lfir.planning.worlds.adapter import CheckedSimulator, SimulatorWorld
from lfir.planning.worlds.simulator import Simulator
from lfir.planning.worlds.world import noisy_choice

_TRIAL_PROBLEMS = 3
_TRIAL_MOVES = 50


class ExpertLog(NamedTuple):
    """An expert's episodes.

    Attributes:
        records: The steps, as the lines of a facts file.
        visited: The simulator's state at each.
        notes: What the user should know about them.
    """

    records: list[dict[str, Any]]
    visited: list[Hashable]
    notes: list[str]


def record_expert(
    simulator: Simulator, steps: int, sizes: tuple[int, int], noise: float, seed: int
) -> ExpertLog:
    """Whole episodes, until there are `steps` steps. `SimulatorData` documents the arguments."""
    checked = CheckedSimulator(simulator)
    rng = np.random.default_rng([seed, 0])
    log = ExpertLog([], [], [])
    episode = 0
    unsolved = 0
    while len(log.records) < steps:
        state = checked.problem(int(rng.integers(*sizes, endpoint=True)), rng)
        for _ in range(checked.step_limit(state)):
            step = checked.step(state)
            action = step.legal[noisy_choice(checked.expert(state, step), noise, rng)]
            checked.check_move(state, step, action)
            record = {"episode": episode, "facts": step.facts, "legal": step.legal}
            log.records.append(record | {"action": action})
            log.visited.append(state)
            state = checked.after(state, action)
            if simulator.solved(state):
                break
        else:
            unsolved += 1
        episode += 1
    if 2 * unsolved > episode:
        log.notes.append(
            f"The expert left {unsolved} of {episode} problems unsolved at the step limit. "
            f"Check {checked.name}.expert and step_limit, or lower --data.noise."
        )
    return log


def try_out(world: SimulatorWorld, sizes: Iterable[int]) -> list[str]:
    """Make a few random moves at each size, so that a fault shows before the fit and not after.

    Returns:
        A note if the simulator has facts that the demonstrations lack.
    """
    rng = np.random.default_rng(0)
    names: set[str] = set()
    for size in sorted(set(sizes)) * _TRIAL_PROBLEMS:
        state = world.problem(size, rng)
        for _ in range(min(world.step_limit(state), _TRIAL_MOVES)):
            step = world.checked.step(state.value)
            names.update(name for name, *_ in atoms(step.facts, step.place))
            action = rng.choice(world.scene(state).legal)
            world.checked.check_move(state.value, step, rng.choice(step.legal).item())
            state = world.after(state, action)
            if world.solved(state):
                break
    if unknown := sorted(names.difference(world.schema.facts)):
        return [f"No rule can use facts that the demonstrations lack: {', '.join(unknown)}."]
    return []
