"""Restack blocks into goal towers."""

from typing import NamedTuple

import numpy as np

from lfir.datamodules.facts.scenes import Scene
from lfir.datamodules.facts.schema import FactSchema
from lfir.logic.packed import Array
from lfir.planning.worlds.experts import ExpertWorld, legal_rows


class Towers(NamedTuple):
    """What each block rests on, and should. The ground is the object after the last block."""

    below: tuple[int, ...]
    goal: tuple[int, ...]


class BlocksWorld(ExpertWorld[Towers]):
    """A clear block moves onto another, or onto the ground."""

    schema = FactSchema({"on": 2, "goal_on": 2, "clear": 1, "ground": 1}, {"move": 2})

    def problem(self, size: int, rng: np.random.Generator, test: bool = False) -> Towers:
        return Towers(_random_towers(size, rng), _random_towers(size, rng))

    def scene(self, state: Towers) -> Scene:
        ground = len(state.below)
        blocks = np.arange(ground)
        below = np.array(state.below)
        free = np.ones(ground + 1, bool)
        free[below] = False
        free[ground] = True
        legal = free[:ground, None] & free
        legal[blocks, blocks] = legal[blocks, below] = False
        facts = {
            "on": np.column_stack([blocks, below]),
            "goal_on": np.column_stack([blocks, state.goal]),
            "clear": np.argwhere(free[:ground]),
            "ground": np.array([[ground]]),
        }
        return Scene(ground + 1, facts, legal_rows(np.argwhere(legal)))

    def after(self, state: Towers, action: Array) -> Towers:
        below = list(state.below)
        below[action[1]] = int(action[2])
        return Towers(tuple(below), state.goal)

    def solved(self, state: Towers) -> bool:
        return state.below == state.goal

    def step_limit(self, start: Towers) -> int:
        return 4 * len(start.below)

    def expert(self, state: Towers, legal: Array) -> Array:
        """A move into final position if there is one, else a misplaced block to the ground."""
        ground = len(state.below)
        below = np.array([*state.below, ground])
        goal = np.array([*state.goal, ground])
        settled = below == goal
        for _ in range(ground):
            settled &= settled[below]
        block = legal[:, 1]
        target = legal[:, 2]
        final = (goal[block] == target) & settled[target]
        return (final if final.any() else ~settled[block] & (target == ground)).astype(float)

    def names(self, objects: int) -> list[str]:
        return [*(f"b{index}" for index in range(objects - 1)), "floor"]


def _random_towers(blocks: int, rng: np.random.Generator) -> tuple[int, ...]:
    below = [blocks] * blocks
    tops: list[int] = []
    for block in rng.permutation(blocks).tolist():
        place = int(rng.integers(len(tops) + 1))
        if place < len(tops):
            below[block] = tops.pop(place)
        tops.append(block)
    return tuple(below)
