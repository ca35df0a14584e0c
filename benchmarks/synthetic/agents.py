"""Experts for Gymnasium's tasks and MiniGrid's."""

import gymnasium
import numpy as np

from lfir.gym import minigrid as words

GRID = {"describe": words.describe, "name_action": words.name_action}
_TURNS = {"to_left": 0, "to_right": 1, "ahead": 2}
_AT = {"key": 3, "door": 5, "goal": 2}


def _mountain_car(seen: np.ndarray) -> int:
    """Pushes right between two curves, which are those of Xiao (2019)."""
    x, speed = seen
    low = min(0.03 - 0.09 * (x + 0.25) ** 2, 0.3 * (x + 0.9) ** 4 - 0.008)
    return 2 * int(low < speed < 0.07 - 0.07 * (x + 0.38) ** 2)


CONTROL = {
    "CartPole-v1": (["x", "speed", "angle", "spin"], lambda x: int(x[2] + 0.5 * x[3] > 0)),
    "Acrobot-v1": (
        ["cos1", "sin1", "cos2", "sin2", "spin1", "spin2"],
        lambda x: 2 * int(x[5] > x[4]),
    ),
    "MountainCar-v0": (["x", "speed"], _mountain_car),
}
"""By task, the names of its observation's values, and a controller."""


def grid_world(name: str, **options) -> gymnasium.Env:
    from minigrid.wrappers import FullyObsWrapper

    return FullyObsWrapper(gymnasium.make(f"MiniGrid-{name}-v0", **options))


def grid_expert(observation: dict) -> int:
    """Goes to the goal if it can, and otherwise to the key, or with the key to the door."""
    facts = [fact.rstrip(")").split("(") for fact in words.describe(observation)]
    ways = {x.split("_")[0]: name for name, x in facts if name == "facing" or name in _TURNS}
    target = next(kind for kind in ("goal", "key", "door") if kind in ways)
    return _TURNS.get(ways[target], _AT[target])


class Numbered(gymnasium.Wrapper):
    """MiniGrid with each state as a number, and without the cost of drawing a view at each step."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env.unwrapped)
        self._full = env.observation
        self._numbers: dict[tuple, int] = {}
        self.seen: list[dict] = []
        self.env.gen_obs = dict

    def _number(self) -> int:
        world = self.env
        things = [(*(() if x.cur_pos is None else x.cur_pos), x.encode()) for x in self._things]
        key = (*world.agent_pos, world.agent_dir, *things)
        if key not in self._numbers:
            self._numbers[key] = len(self.seen)
            self.seen.append(self._full({"direction": world.agent_dir}))
        return self._numbers[key]

    def reset(self, **options):
        self.env.reset(**options)
        self._things = [x for x in self.env.grid.grid if x and x.type in ("key", "door")]
        return self._number(), {}

    def step(self, action):
        _, *rest = self.env.step(action)
        return self._number(), *rest


def planned(env: gymnasium.Env, discount: float = 0.99):
    """The best policy of a deterministic toy-text task, by value iteration."""
    table = env.unwrapped.P
    moves = np.array([[table[x][action][0] for action in table[x]] for x in table], float)
    _, following, reward, ends = np.moveaxis(moves, -1, 0)
    q = np.zeros_like(reward)
    for _ in range(500):
        q = reward + discount * (1 - ends) * q.max(1)[following.astype(int)]
    return lambda state: int(q[state].argmax())
