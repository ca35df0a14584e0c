"""Demonstrations by the experts of the puzzle simulators."""

import json
from collections.abc import Hashable
from functools import partial
from pathlib import Path

import numpy as np

from lfir.data.dataset import SPLITS, Dataset, split_groups
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.facts import relational_dataset
from lfir.errors import InputError
from lfir.files import write_text
from lfir.irl.mdp import Mdp, explore
from lfir.model import Model, RewardScale, total
from lfir.sources.facts.records import step_of
from lfir.sources.worlds.blocksworld import BlocksWorld
from lfir.sources.worlds.path import FindingPath
from lfir.sources.worlds.sorting import Sorting
from lfir.sources.worlds.toll import TollRoads
from lfir.sources.worlds.world import World, play, record


class WorldData(DemonstrationData):
    """Records an expert, and tests the rules on new problems.

    Args:
        steps: How many steps to record.
        sizes: The fewest and most blocks, slots or nodes in a recorded problem.
        noise: The share of steps at which the expert acts at random.
        test_sizes: The sizes of the new problems.
        test_problems: How many of each size.
    """

    simulator: type[World]
    smallest = 2
    world: World

    def __init__(
        self,
        steps: int = 4000,
        sizes: tuple[int, int] = (4, 12),
        noise: float = 0.05,
        test_sizes: tuple[int, ...] = (10, 50),
        test_problems: int = 200,
    ) -> None:
        super().__init__()
        if min(*sizes, *test_sizes) < self.smallest or not sizes[0] <= sizes[1] <= 255:
            raise InputError(f"--data.sizes must rise, from {self.smallest} to 255 at most.")
        if not 0 <= noise <= 1 or min(steps, test_problems) < 1:
            raise InputError("Keep --data.noise from 0 to 1, and steps and test_problems above 0.")
        self.world = self.simulator(sizes)
        self.steps, self.noise = steps, noise
        self.test_sizes, self.test_problems = test_sizes, test_problems
        self._visited: list[Hashable] = []

    def load(self) -> Dataset:
        rng = np.random.default_rng([self.seed, 0])
        data, self._visited = record(self.world, self.steps, self.noise, rng)
        return relational_dataset(data, self.world.schema, split_groups(data.group, 0.15, 0.15, 0))

    def mdp(self, decision: int, scale: RewardScale) -> Mdp:
        if scale.anchor_action is not None:
            raise InputError("This world has no idle action. Remove --model.anchor_action.")
        dataset = self.dataset
        states, dynamics, number = explore(self.world, self._visited)
        made, options = dataset.data.decisions[0], dynamics.options
        starts = options.starts[[number[state] for state in self._visited]]
        chosen = starts + made.chosen - made.options.starts[:-1]
        counts = {
            name: np.bincount(chosen[dataset.steps(name)], minlength=len(options)).astype(float)
            for name in SPLITS
        }
        return Mdp(states, dynamics, "known", dataset.vocabulary, counts)

    def problems(self, size: int) -> list[Hashable]:
        rng = np.random.default_rng([self.seed, 1, size])
        return [self.world.problem(size, rng, test=True) for _ in range(self.test_problems)]

    def evaluate(self, model: Model) -> dict[str, float]:
        found, rng = {}, np.random.default_rng([self.seed, 2])
        for size in self.test_sizes:
            moves = play(self.world, self.problems(size), partial(total, model.rules), rng)
            found[f"solved_{size}"] = float(np.isfinite(moves).mean())
            if np.isfinite(moves).any():
                found[f"moves_{size}"] = float(np.nanmean(moves))
        return found

    def export(self, run_dir: Path) -> None:
        data, lines = self.dataset.data, []
        choices = data.decisions[0].chosen - data.decisions[0].options.starts[:-1]
        for state, episode, choice in zip(self._visited, data.episode, choices, strict=True):
            scene = self.world.scene(state)
            facts, legal, *_ = step_of(scene, self.world.names(scene.objects), self.world.schema)
            step = {
                "episode": int(episode),
                "facts": facts,
                "legal": legal,
                "action": legal[choice],
            }
            lines.append(json.dumps(step) + "\n")
        write_text(run_dir / "steps.jsonl", "".join(lines))


class BlocksWorldData(WorldData):
    """Restack blocks into goal towers."""

    simulator = BlocksWorld


class SortingData(WorldData):
    """Sort an array by swaps."""

    simulator = Sorting


class PathData(WorldData):
    """Walk a shortest path to a target node."""

    simulator = FindingPath
    smallest = 8  # Smaller graphs of this kind have hardly any long paths.


class TollRoadsData(WorldData):
    """Walk to a target node, where some nodes charge a toll."""

    simulator = TollRoads
    smallest = 5
