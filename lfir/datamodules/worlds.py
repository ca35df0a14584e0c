"""Demonstrations by the experts of the puzzle simulators."""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lfir.data.task import Task, split_groups
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.facts.records import step_of
from lfir.datamodules.facts.scenes import Scene, fact_vocabulary
from lfir.errors import InputError
from lfir.files import write_text
from lfir.planning.simulation import WorldSimulation
from lfir.planning.worlds.blocksworld import BlocksWorld
from lfir.planning.worlds.experts import ExpertWorld, record
from lfir.planning.worlds.path import FindingPath
from lfir.planning.worlds.sorting import Sorting
from lfir.planning.worlds.toll import TollRoads


def check_recording(steps: int, noise: float, test_problems: int) -> None:
    """Refuse options with which no expert can be recorded, or no rules tested."""
    if not 0 <= noise <= 1 or min(steps, test_problems) < 1:
        raise InputError("Keep --data.noise from 0 to 1, and steps and test_problems above 0.")


def check_sizes(sizes: tuple[int, int], test_sizes: Sequence[int], smallest: int) -> None:
    """Refuse sizes for which no problem can be made."""
    if not smallest <= sizes[0] <= sizes[1] <= 255:
        raise InputError(f"--data.sizes must rise, from {smallest} to 255 at most.")
    if any(size < smallest for size in test_sizes):
        raise InputError(f"--data.test_sizes must be at least {smallest}.")


def write_steps(run_dir: Path, records: Iterable[Mapping[str, Any]]) -> None:
    """Leave recorded steps in a run folder, as a facts file for `predict` and `explain`."""
    write_text(run_dir / "steps.jsonl", "".join(json.dumps(line) + "\n" for line in records))


def write_visited(run_dir: Path, task: Task, names: Callable[[Any, Scene], Sequence[str]]) -> None:
    """`write_steps` for a task with a world. `names` gives the objects of a state and its scene."""
    simulation = task.simulation
    assert isinstance(simulation, WorldSimulation) and simulation.visited is not None
    (decision,) = task.data.decisions
    world = simulation.world

    def line(state: Hashable, episode: int, choice: int) -> dict[str, Any]:
        scene = world.scene(state)
        facts, legal, *_ = step_of(scene, names(state, scene), world.schema)
        label = task.groups[episode] if task.groups else episode
        return {"episode": label, "facts": facts, "legal": legal, "action": legal[choice]}

    episodes = task.data.episode.tolist()
    write_steps(run_dir, map(line, simulation.visited, episodes, decision.position))


class WorldData(DemonstrationData):
    """Records an expert, and tests the rules on new problems.

    Args:
        steps: How many steps to record.
        sizes: The fewest and most blocks, slots or nodes in a recorded problem.
        noise: The share of steps at which the expert acts at random.
        test_sizes: The sizes of the new problems.
        test_problems: How many of each size.
        look_ahead: Shorten the plan for each of them by rollouts of the rules.
        seed: For the recorded and the new problems. By default it follows `seed_everything`.
    """

    world_class: type[ExpertWorld]
    smallest = 2

    def __init__(
        self,
        steps: int = 4000,
        sizes: tuple[int, int] = (4, 12),
        noise: float = 0.05,
        test_sizes: tuple[int, ...] = (10, 50),
        test_problems: int = 200,
        look_ahead: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        check_sizes(sizes, test_sizes, self.smallest)
        check_recording(steps, noise, test_problems)
        self.world = self.world_class(sizes)
        self.steps = steps
        self.noise = noise
        self.test_sizes = test_sizes
        self.test_problems = test_problems
        self.look_ahead = look_ahead

    def load(self) -> Task:
        world = self.world
        data, visited = record(world, self.steps, self.noise, np.random.default_rng([self.seed, 0]))
        split = split_groups(data.group, 0.15, 0.15, 0)
        vocabulary = fact_vocabulary(data.states.take(np.flatnonzero(split == 0)), world.schema)
        simulation = WorldSimulation(
            world, visited, self.test_sizes, self.test_problems, self.seed, self.look_ahead
        )
        return Task(world.schema, vocabulary, data, split, simulation=simulation)

    def export(self, run_dir: Path) -> None:
        write_visited(run_dir, self.task, lambda _, scene: self.world.names(scene.objects))


class BlocksWorldData(WorldData):
    """Restack blocks into goal towers."""

    world_class = BlocksWorld


class SortingData(WorldData):
    """Sort an array by swaps."""

    world_class = Sorting


class PathData(WorldData):
    """Walk a shortest path to a target node."""

    world_class = FindingPath
    smallest = 8  # Smaller graphs of this kind have hardly any long paths.


class TollRoadsData(WorldData):
    """Walk to a target node, where some nodes charge a toll."""

    world_class = TollRoads
    smallest = 5
