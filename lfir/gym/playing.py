"""Runs episodes: an expert's, to learn from, or the rules', to score them."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from lfir.datamodules.trajectories.episodes import Episode
from lfir.errors import InputError
from lfir.gym.policy import Policy
from lfir.gym.translation import Describe, Legal, NameAction, Translation
from lfir.logic.packed import Array
from lfir.model import Model

MOST_STEPS = 10_000
"""Cuts an episode off, since an environment need have no limit and rules may go round in a loop."""


def record(
    env: gymnasium.Env[Any, Any],
    policy: Callable[[Any], Any],
    episodes: int,
    seed: int = 0,
    describe: Describe | None = None,
    name_action: NameAction = str,
    legal: Legal | None = None,
) -> list[Episode]:
    """Demonstrations for `lfir.fit`, by a function from an observation to an action.

    Episode n starts from `seed + n`. `Policy` documents the last three arguments.
    """
    words = Translation(action_space(env), describe, name_action, legal)
    found = []
    for number in range(episodes):
        states, menus = [], []
        actions: list[Any] = []
        for observation, action in (walk := Walk(env, policy, seed + number)):
            states.append(words.state(observation))
            menus.append([*(words.offered(observation) or ())])
            actions.append(name_action(action) if menus[-1] else np.array(action))
        states.append(words.state(walk.observation))
        listed = legal or "facts" in states[0]
        found.append(Episode(states, actions, bool(walk.terminated), menus if listed else None))
    return found


def play(
    env: gymnasium.Env[Any, Any],
    model: Model,
    episodes: int = 100,
    seed: int = 0,
    describe: Describe | None = None,
    name_action: NameAction = str,
    legal: Legal | None = None,
) -> Array:
    """The return of each episode in which the rules' likeliest action is always taken.

    Episode n starts from `seed + n`. `Policy` documents the last three arguments.
    """
    policy = Policy(model, action_space(env), describe, name_action, legal)
    return returns_of(env, policy, episodes, seed)


class Walk:
    """One episode. Iterating gives each observation with the action that is about to be taken.

    Attributes:
        observation: The latest one.
        terminated: Whether the episode has really ended.
        earned: The return so far.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        policy: Callable[[Any], Any],
        seed: int,
        most: int = MOST_STEPS,
    ) -> None:
        self._env, self._policy, self._most = env, policy, most
        self.observation, _ = env.reset(seed=seed)
        self.terminated, self.earned = False, 0.0
        if isinstance(policy, Policy):
            policy.reset()

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for _ in range(self._most):
            action = self._policy(self.observation)
            yield self.observation, action
            self.observation, reward, self.terminated, truncated, _ = self._env.step(action)
            self.earned += float(reward)
            if self.terminated or truncated:
                return


def returns_of(
    env: gymnasium.Env[Any, Any],
    policy: Callable[[Any], Any],
    episodes: int,
    seed: int,
    most: int = MOST_STEPS,
) -> Array:
    returns = np.zeros(episodes)
    for number in range(episodes):
        deque(walk := Walk(env, policy, seed + number, most), maxlen=0)
        returns[number] = walk.earned
    return returns


def action_space(env: gymnasium.Env[Any, Any]) -> gymnasium.Space[Any]:
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError("record and play take one environment. Make it with gymnasium.make.")
    return env.action_space
