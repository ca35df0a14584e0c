"""Simulators on numbered objects, and how policies are run in them."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from lfir.data.demonstrations import Demonstrations, Options
from lfir.data.transitions import Scorer
from lfir.datamodules.facts.scenes import Scene, demonstrate, pack_scenes
from lfir.datamodules.facts.schema import FactSchema
from lfir.logic.packed import Array
from lfir.logic.states import States
from lfir.planning.environment import Environment, State


class World(Environment[State]):
    """A deterministic simulator. States are immutable; an action is a row of `Scene.legal`.

    Attributes:
        schema: Its facts and actions.
        sizes: The least and the greatest size of a training problem.
    """

    schema: FactSchema

    def __init__(self, sizes: tuple[int, int]) -> None:
        self.sizes = sizes

    @abstractmethod
    def problem(self, size: int, rng: np.random.Generator, test: bool = False) -> State:
        """The start of a random problem, for training or for a test."""

    @abstractmethod
    def scene(self, state: State) -> Scene:
        """The facts of a state and, unless it is solved, its legal actions."""

    def observe(self, states: Sequence[State]) -> tuple[States, Options]:
        return pack_scenes([self.scene(state) for state in states], self.schema)

    def training_problem(self, rng: np.random.Generator) -> State:
        """An unsolved problem of a random size within `sizes`."""
        while True:
            state = self.problem(int(rng.integers(*self.sizes, endpoint=True)), rng)
            if not self.solved(state):
                return state


class ExpertWorld(World[State]):
    """A world that can demonstrate how its problems are solved."""

    @abstractmethod
    def expert(self, state: State, legal: Array) -> Array:
        """(n,) the expert's relative preference for each legal action (n, 3)."""

    @abstractmethod
    def names(self, objects: int) -> list[str]:
        """What the objects of a scene are called in an exported log."""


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


def play(
    world: World,
    starts: Sequence[Hashable],
    score: Scorer,
    rng: np.random.Generator,
    trace: list[tuple[Scene, int]] | None = None,
) -> Array:
    """Moves taken per problem, NaN if unsolved. All problems advance in step.

    Actions are greedy with random ties; with `trace`, they are sampled and recorded there.
    """
    moves = np.array([0.0 if world.solved(state) else np.nan for state in starts])
    limits = [world.step_limit(state) for state in starts]
    active = {index: state for index, state in enumerate(starts) if not world.solved(state)}
    for turn in range(1, max(limits) + 1):
        seen = {index: world.scene(state) for index, state in active.items()}
        active = {index: state for index, state in active.items() if len(seen[index].legal)}
        if not active:
            break
        scenes = [seen[index] for index in active]
        states, options = pack_scenes(scenes, world.schema)
        noise = rng.gumbel(size=len(options)) * (1e-9 if trace is None else 1.0)
        choices = options.best(score(states, options) + noise) - options.starts[:-1]
        for (index, state), scene, choice in zip(
            list(active.items()), scenes, choices, strict=True
        ):
            if trace is not None:
                trace.append((scene, int(choice)))
            active[index] = world.after(state, scene.legal[choice])
            if world.solved(active[index]):
                moves[index] = turn
            if turn >= limits[index] or moves[index] == turn:
                del active[index]
    return moves


def legal_rows(pairs: Array) -> Array:
    """`Scene.legal` for a world with one action, from its argument tuples (n, 1 or 2)."""
    rows = np.zeros((len(pairs), 3), np.int16)
    rows[:, 1 : 1 + pairs.shape[1]] = pairs
    return rows
