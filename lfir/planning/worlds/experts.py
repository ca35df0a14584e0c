"""Records experts: those of the built-in puzzles, and that of a user's simulator."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.datamodules.facts.scenes import Scene, demonstrate
from lfir.logic.packed import Array
from lfir.planning.world import State, World
from lfir.planning.worlds.adapter import CheckedSimulator
from lfir.planning.worlds.simulator import Simulator


class ExpertWorld(World[State]):
    """A world that can demonstrate how its problems are solved."""

    @abstractmethod
    def expert(self, state: State, legal: Array) -> Array:
        """(n,) the expert's relative preference for each legal action (n, 3)."""

    @abstractmethod
    def names(self, objects: int) -> list[str]:
        """What the objects of a scene are called in an exported log."""


def legal_rows(pairs: Array) -> Array:
    """`Scene.legal` for a world with one action, from its argument tuples (n, 1 or 2)."""
    rows = np.zeros((len(pairs), 3), np.int16)
    rows[:, 1 : 1 + pairs.shape[1]] = pairs
    return rows


class Recording(NamedTuple):
    """Demonstrations, with the simulator's state at each step."""

    demonstrations: Demonstrations
    visited: list[Hashable]


def noisy_choice(preference: Array, noise: float, rng: np.random.Generator) -> int:
    """An index drawn in proportion to `preference` (n,), or with chance `noise` uniformly."""
    p = (1 - noise) * preference / preference.sum() + noise / len(preference)
    return int(rng.choice(len(p), p=p))


def record(world: ExpertWorld, steps: int, noise: float, rng: np.random.Generator) -> Recording:
    """Whole episodes of the expert, who acts at random in a share `noise` of steps."""
    scenes: list[Scene] = []
    chosen = []
    episodes = []
    visited = []
    episode = 0
    while len(scenes) < steps:
        state = world.training_problem(rng)
        for _ in range(20 * world.sizes[1]):
            scene = world.scene(state)
            choice = noisy_choice(world.expert(state, scene.legal), noise, rng)
            scenes.append(scene)
            chosen.append(choice)
            episodes.append(episode)
            visited.append(state)
            state = world.after(state, scene.legal[choice])
            if world.solved(state):
                break
        episode += 1
    return Recording(demonstrate(scenes, chosen, episodes, world.schema), visited)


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
