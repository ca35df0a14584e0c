"""From a simulator and its expert to a task."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.task import Task, split_groups
from lfir.data.transitions import Scorer, Simulation, StateGraph
from lfir.errors import InputError
from lfir.logic.packed import Array
from lfir.planning.rollouts import look_ahead, roll_out
from lfir.sources.facts.scenes import Scene, demonstrate, fact_vocabulary, pack_scenes
from lfir.sources.worlds.world import ExpertWorld, World, play, record

MAX_SIMULATED_STATES = 100_000


@dataclass(frozen=True, eq=False)
class WorldSimulation(Simulation):
    """A world, and the problems on which a task uses it.

    Attributes:
        world: The simulator.
        visited: Its state at each demonstrated step; None if the steps come from a log.
        test_sizes: The sizes of the new problems that test the rules.
        test_problems: How many of each size.
        seed: Chooses them.
        look_ahead: Whether rollouts shorten the plans for them.
    """

    world: World
    visited: Sequence[Hashable] | None
    test_sizes: Sequence[int]
    test_problems: int
    seed: int
    look_ahead: bool = False

    def problems(self, size: int) -> list[Hashable]:
        """The test problems of one size."""
        rng = np.random.default_rng([self.seed, 1, size])
        return [self.world.problem(size, rng, test=True) for _ in range(self.test_problems)]

    def evaluate(self, score: Scorer) -> dict[str, float]:
        found = {}
        rng = np.random.default_rng([self.seed, 2])
        for size in self.test_sizes:
            moves = self.moves(self.problems(size), score, rng)
            found[f"solved_{size}"] = float(np.isfinite(moves).mean())
            if np.isfinite(moves).any():
                found[f"moves_{size}"] = float(np.nanmean(moves))
        return found

    def moves(self, starts: Sequence[Hashable], score: Scorer, rng: np.random.Generator) -> Array:
        """The moves taken on each problem, NaN if it is not solved."""
        world = self.world
        if not self.look_ahead:
            return play(world, starts, score, rng)
        plays = roll_out(world, starts, [*map(world.step_limit, starts)], score, rng)
        moves = [
            len(look_ahead(world, start, plan, score, rng)) if solved else np.nan
            for start, (plan, _, solved) in zip(starts, plays, strict=True)
        ]
        return np.array(moves, float)

    def rollouts(self, score: Scorer, episodes: int, rng: np.random.Generator) -> Demonstrations:
        trace: list[tuple[Scene, int]] = []
        starts = [self.world.training_problem(rng) for _ in range(episodes)]
        play(self.world, starts, score, rng, trace)
        scenes, choices = zip(*trace, strict=True)
        return demonstrate(scenes, choices, [0] * len(trace), self.world.schema)

    def explore(self) -> StateGraph:
        if self.visited is None:
            raise InputError(
                "A reward needs the simulator's state at each step, which a log does not hold. "
                "Remove --model.discount, or give the simulator an expert and remove --data.path."
            )
        world = self.world
        number = {state: index for index, state in enumerate(dict.fromkeys(self.visited))}
        queue = list(number)
        scenes = []
        moves = []
        option = 0
        for state in queue:
            scenes.append(world.scene(state))
            if not len(scenes[-1].legal):
                raise InputError(
                    "A reward needs a legal action in every unsolved state, and this world has "
                    "states with none. Remove --model.discount."
                )
            for action in scenes[-1].legal:
                if not world.solved(reached := world.after(state, action)):
                    if reached not in number:
                        number[reached] = len(queue)
                        queue.append(reached)
                    moves.append((option, number[reached]))
                option += 1
            if len(queue) > MAX_SIMULATED_STATES:
                raise InputError(
                    f"A reward needs every reachable state, and this world has more than "
                    f"{MAX_SIMULATED_STATES:,}. Use smaller problems, as in --data.sizes '[3, 4]'."
                )
        visited = np.array([number[state] for state in self.visited])
        pairs = np.array(moves, int).reshape(-1, 2).T
        return StateGraph(*pack_scenes(scenes, world.schema), pairs, visited)


def world_task(
    world: ExpertWorld,
    steps: int,
    noise: float,
    test_sizes: Sequence[int],
    test_problems: int,
    seed: int,
    look_ahead: bool = False,
) -> Task:
    """Record the world's expert. `WorldData` documents the arguments."""
    data, visited = record(world, steps, noise, np.random.default_rng([seed, 0]))
    split = split_groups(data.group, 0.15, 0.15, 0)
    vocabulary = fact_vocabulary(data.states.take(np.flatnonzero(split == 0)), world.schema)
    simulation = WorldSimulation(world, visited, test_sizes, test_problems, seed, look_ahead)
    return Task(world.schema, vocabulary, data, split, simulation=simulation)
