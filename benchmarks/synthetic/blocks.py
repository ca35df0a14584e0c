"""BlocksWorld as a Gymnasium environment that pays only at its goal."""

from functools import cache
from itertools import permutations

import gymnasium
import numpy as np

from lfir.datamodules.facts.records import step_of
from lfir.planning.worlds.blocksworld import BlocksWorld, Towers
from lfir.planning.worlds.experts import noisy_choice


class Blocks(gymnasium.Env):
    """Build one tower from any start. It pays 1, less `hurry` times the share of moves used."""

    def __init__(self, blocks: int = 5, hurry: float = 0.0) -> None:
        self.blocks, self.hurry = blocks, hurry
        self.world = BlocksWorld((blocks, blocks))
        self.names = self.world.names(blocks + 1)
        self.goal = (*range(1, blocks + 1),)
        self.pairs = [pair for pair in permutations(range(blocks + 1), 2) if pair[0] < blocks]
        self.action_space = gymnasium.spaces.Discrete(len(self.pairs))
        self.describe, self.legal = cache(self._describe), cache(self._legal)
        self.words = {"describe": self.describe, "name_action": self.name, "legal": self.legal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = Towers(self.goal, self.goal)
        while self.world.solved(self.state):
            self.state = self.world.problem(self.blocks, self.np_random)._replace(goal=self.goal)
        self.left = self.limit = self.world.step_limit(self.state)
        return self.state, {}

    def step(self, action):
        self.state = self.world.after(self.state, (0, *self.pairs[action]))
        self.left -= 1
        solved = self.world.solved(self.state)
        paid = solved * (1 - self.hurry * (1 - self.left / self.limit))
        return self.state, paid, solved, not self.left, {}

    def expert(self, state: Towers) -> int:
        wanted = self.world.expert(state, self.world.scene(state).legal)
        return self.legal(state)[noisy_choice(wanted, 0, np.random.default_rng(state[0]))]

    def name(self, action: int) -> str:
        return "move({},{})".format(*(self.names[x] for x in self.pairs[action]))

    def _legal(self, state: Towers) -> list[int]:
        return [self.pairs.index((x, y)) for _, x, y in self.world.scene(state).legal.tolist()]

    def _describe(self, state: Towers) -> list[str]:
        return step_of(self.world.scene(state), self.names, self.world.schema).facts
