"""What a task does with its world: it tests rules on new problems, and finds where moves lead."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Demonstrations
from lfir.data.transitions import MOST_STATES, Arrivals, Progress, Scorer, Simulation
from lfir.datamodules.facts.scenes import Scene, demonstrate, pack_scenes
from lfir.errors import InputError
from lfir.logic.packed import Array
from lfir.planning.climbing import climb
from lfir.planning.rollouts import look_ahead, moves_to_solve, roll_out
from lfir.planning.world import World

_MOST_CELLS = 8_000_000  # Successors times objects squared, for a measure of progress.
_LEAST_CELLS = 144
_SHARES = (0.7, 0.15, 0.15)  # Of those, for training, validation and test.
_CLIMBED = 50  # Test problems. Each move needs the facts of every successor.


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

    def test_rng(self) -> np.random.Generator:
        """Breaks the ties in a test, alike each time."""
        return np.random.default_rng([self.seed, 2])

    def evaluate(self, score: Scorer) -> dict[str, float]:
        found: dict[str, float] = {}
        rng = self.test_rng()
        for size in self.test_sizes:
            found |= _figures(self._moves(self.problems(size), score, rng), size)
        return found

    def _moves(self, starts: Sequence[Hashable], score: Scorer, rng: np.random.Generator) -> Array:
        """The moves taken on each problem, NaN if it is not solved."""
        plays = roll_out(self.world, starts, score, rng, remember=self.look_ahead)
        moves = moves_to_solve(plays)
        for index in np.flatnonzero(np.isfinite(moves)).tolist() if self.look_ahead else ():
            plan = look_ahead(self.world, starts[index], plays[index].actions, score, rng)
            moves[index] = len(plan)
        return moves

    def rollouts(self, score: Scorer, episodes: int, rng: np.random.Generator) -> Demonstrations:
        world = self.world
        starts = [world.training_problem(rng) for _ in range(episodes)]
        plays = roll_out(world, starts, score, rng, temperature=1.0, remember=False)
        scenes = [world.scene(state) for play in plays for state in play.states[:-1]]
        actions = [action for play in plays for action in play.actions]
        choices = [scene.position(action) for scene, action in zip(scenes, actions, strict=True)]
        return demonstrate(scenes, choices, [0] * len(scenes), world.schema)

    def evaluate_progress(self, progress: Progress) -> dict[str, float]:
        if not self.test_sizes:
            return {}
        size = min(self.test_sizes)
        return _figures(self.climbed(self.problems(size)[:_CLIMBED], progress, 1), size)

    def climbed(self, starts: Sequence[Hashable], progress: Progress, depth: int) -> Array:
        """The moves that `climb` takes on each problem, NaN if it is not solved."""
        rng = self.test_rng()
        plans = [climb(self.world, start, progress, depth, rng) for start in starts]
        return np.array([np.nan if plan is None else len(plan) for plan in plans], float)

    def _states(self) -> Sequence[Hashable]:
        if self.visited is None:
            raise InputError(
                "A reward needs the simulator's state at each step, which a log does not hold. "
                "Remove --model.discount, or give the simulator an expert and remove --data.path."
            )
        return self.visited

    def expand(self, split: Array) -> Arrivals:
        world = self.world
        demonstrated = self._states()
        visited = np.full(len(split), -1)
        deciding: dict[Hashable, int] = {}
        scenes: list[Scene] = []
        for part, share in enumerate(_SHARES):
            cells = 0
            for step in np.random.default_rng(0).permutation(np.flatnonzero(split == part)):
                if demonstrated[step] not in deciding:
                    deciding[demonstrated[step]] = len(scenes)
                    scenes.append(scene := world.scene(demonstrated[step]))
                    cells += len(scene.legal) * max(scene.objects**2, _LEAST_CELLS)
                visited[step] = deciding[demonstrated[step]]
                if cells > share * _MOST_CELLS:
                    break
        number = dict(deciding)
        reached = [
            number.setdefault(world.after(state, action), len(number))
            for state, scene in zip(deciding, scenes, strict=True)
            for action in scene.legal
        ]
        scenes += map(world.scene, list(number)[len(deciding) :])
        states, options = pack_scenes(scenes, world.schema)
        options = options.take(np.arange(len(deciding)))
        entries = np.ones(len(reached)), reached, np.arange(len(reached) + 1)
        moves = sparse.csr_array(entries, (len(reached), len(number)))
        arrivals = moves.T @ np.isin(options.step, visited[split == 0])
        solved = np.array([world.solved(state) for state in number])
        return Arrivals(states, options, moves, visited, (arrivals * solved, arrivals * ~solved))

    def explore(self) -> Arrivals | None:
        world = self.world
        number = {state: index for index, state in enumerate(dict.fromkeys(self._states()))}
        queue = list(number)
        scenes = []
        moves = []
        option = 0
        for state in queue:
            scenes.append(world.scene(state))
            if not len(scenes[-1].legal):
                return None
            for action in scenes[-1].legal:
                if not world.solved(reached := world.after(state, action)):
                    if reached not in number:
                        number[reached] = len(queue)
                        queue.append(reached)
                    moves.append((option, number[reached]))
                option += 1
            if len(queue) > MOST_STATES:
                return None
        visited = np.array([number[state] for state in self._states()])
        pairs = np.array(moves, int).reshape(-1, 2).T
        matrix = sparse.csr_array((np.ones(len(moves)), pairs), (option, len(queue)))
        return Arrivals(*pack_scenes(scenes, world.schema), matrix, visited)


def _figures(moves: Array, size: int) -> dict[str, float]:
    solved = np.isfinite(moves)
    found = {f"solved_{size}": float(solved.mean())}
    if solved.any():
        found[f"moves_{size}"] = float(moves[solved].mean())
    return found
