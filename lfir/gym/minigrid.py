"""Describes MiniGrid's full grid, as its `FullyObsWrapper` gives it, by facts about its objects."""

from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from lfir.errors import InputError

# MiniGrid's codes, by their numbers.
_KINDS = {4: "door", 5: "key", 6: "ball", 7: "box", 8: "goal"}
_EMPTY, _FLOOR, _DOOR, _GOAL, _AGENT = 1, 3, 4, 8, 10
_COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")
_DOOR_STATES = ("open", "closed", "locked")
_ACTIONS = ("left", "right", "forward", "pickup", "drop", "toggle", "done")
_STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))

Cell = tuple[int, int]
Pose = tuple[Cell, int]
"""Where the agent is, and which way it faces."""


def name_action(action: int) -> str:
    """MiniGrid's own name for an action."""
    return _ACTIONS[action]


def describe(observation: Mapping[str, Any]) -> list[str]:
    """Each object's kind and colour, a door's state, and the way to the object.

    `facing(o)` holds right in front of it. Otherwise `ahead(o)`, `to_left(o)` or `to_right(o)` is
    the first move of a shortest way to face it, if walls, lava and closed doors leave one.
    """
    grid = np.asarray(observation["image"])
    kinds = grid[..., 0]
    agent = np.argwhere(kinds == _AGENT)
    if len(agent) != 1:
        raise InputError("This describes the whole grid. Wrap the environment in FullyObsWrapper.")
    pose = (int(agent[0, 0]), int(agent[0, 1])), int(observation["direction"])
    passable = (kinds == _DOOR) & (grid[..., 2] == 0)
    for kind in (_EMPTY, _FLOOR, _AGENT):
        passable |= kinds == kind
    floor = passable.tobytes(), kinds.shape
    facts = []
    for x, y in np.argwhere((kinds >= _DOOR) & (kinds <= _GOAL)).tolist():
        kind, colour, state = grid[x, y].tolist()
        names = [_KINDS[kind], _COLOURS[colour], *[_DOOR_STATES[state]] * (kind == _DOOR)]
        names += _way(_moves_to((x, y), *floor), pose)
        facts += [f"{name}({_KINDS[kind]}_{x}_{y})" for name in names]
    return facts


def _way(moves: Mapping[Pose, int], pose: Pose) -> list[str]:
    if pose not in moves:
        return []
    (x, y), facing = pose
    after = {
        "facing": pose,
        "ahead": ((x + _STEPS[facing][0], y + _STEPS[facing][1]), facing),
        "to_left": ((x, y), (facing - 1) % 4),
        "to_right": ((x, y), (facing + 1) % 4),
    }
    return [min(after, key=lambda name: moves.get(after[name], np.inf))]


@lru_cache(256)
def _moves_to(target: Cell, floor: bytes, shape: tuple[int, int]) -> dict[Pose, int]:
    """From each pose that can, the fewest moves until the agent faces a cell."""
    free = {(x, y) for x, y in np.argwhere(np.frombuffer(floor, bool).reshape(shape)).tolist()}

    def behind(cell: Cell, facing: int) -> Pose:
        return (cell[0] - _STEPS[facing][0], cell[1] - _STEPS[facing][1]), facing

    moves = {pose: 0 for facing in range(4) if (pose := behind(target, facing))[0] in free}
    waiting = deque(moves)
    while waiting:
        cell, facing = pose = waiting.popleft()
        for earlier in (behind(cell, facing), (cell, (facing + 1) % 4), (cell, (facing - 1) % 4)):
            if earlier[0] in free and earlier not in moves:
                moves[earlier] = moves[pose] + 1
                waiting.append(earlier)
    return moves
