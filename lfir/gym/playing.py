"""Runs episodes: an expert's, to learn from, or the rules', to score them."""

from collections.abc import Callable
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
    words = Translation(_space(env), describe, name_action, legal)
    found = []
    for number in range(episodes):
        observation, _ = env.reset(seed=seed + number)
        if isinstance(policy, Policy):
            policy.reset()
        states, menus = [words.state(observation)], []
        actions: list[Any] = []
        terminated = truncated = False
        while not (terminated or truncated or len(actions) == MOST_STEPS):
            menus.append([*(words.offered(observation) or ())])
            action = policy(observation)
            actions.append(name_action(action) if menus[-1] else np.array(action))
            observation, _, terminated, truncated, _ = env.step(action)
            states.append(words.state(observation))
        listed = legal or "facts" in states[0]
        found.append(Episode(states, actions, bool(terminated), menus if listed else None))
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
    policy = Policy(model, _space(env), describe, name_action, legal)
    returns = np.zeros(episodes)
    for number in range(episodes):
        observation, _ = env.reset(seed=seed + number)
        policy.reset()
        for _ in range(MOST_STEPS):
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            returns[number] += float(reward)
            if terminated or truncated:
                break
    return returns


def _space(env: gymnasium.Env[Any, Any]) -> gymnasium.Space[Any]:
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError("record and play take one environment. Make it with gymnasium.make.")
    return env.action_space
