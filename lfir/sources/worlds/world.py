"""What a simulator offers, and how policies are run in it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.transitions import Scorer
from lfir.logic.packed import Array
from lfir.sources.facts.scenes import Scene, demonstrate, pack_scenes
from lfir.sources.facts.schema import FactSchema

State = TypeVar("State", bound=Hashable)


class World(ABC, Generic[State]):
    """A deterministic simulator. States are immutable; an action is a row of `Scene.legal`.

    Attributes:
        sizes: The least and most objects in a training problem.
    """

    schema: FactSchema

    def __init__(self, sizes: tuple[int, int]) -> None:
        self.sizes = sizes

    @abstractmethod
    def problem(self, size: int, rng: np.random.Generator, test: bool = False) -> State: ...

    @abstractmethod
    def scene(self, state: State) -> Scene: ...

    @abstractmethod
    def after(self, state: State, action: Array) -> State: ...

    @abstractmethod
    def solved(self, state: State) -> bool: ...

    @abstractmethod
    def step_limit(self, start: State) -> int: ...

    @abstractmethod
    def expert(self, state: State, legal: Array) -> Array:
        """The expert's relative preference for each legal action."""

    def names(self, objects: int) -> list[str]:
        return [f"o{index}" for index in range(objects)]

    def training_problem(self, rng: np.random.Generator) -> State:
        while self.solved(
            state := self.problem(int(rng.integers(*self.sizes, endpoint=True)), rng)
        ):
            pass
        return state


class Recording(NamedTuple):
    """Demonstrations, with the simulator's state at each step."""

    demonstrations: Demonstrations
    visited: list[Hashable]


def record(world: World, steps: int, noise: float, rng: np.random.Generator) -> Recording:
    """Whole episodes of the expert, who acts at random in a share `noise` of steps."""
    scenes: list[Scene] = []
    chosen, episodes, visited = [], [], []
    episode = 0
    while len(scenes) < steps:
        state = world.training_problem(rng)
        for _ in range(20 * world.sizes[1]):
            scene = world.scene(state)
            liking = world.expert(state, scene.legal)
            p = (1 - noise) * liking / liking.sum() + noise / len(liking)
            choice = int(rng.choice(len(p), p=p))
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
        if not active:
            break
        scenes = [world.scene(state) for state in active.values()]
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
