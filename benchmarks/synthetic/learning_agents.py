"""Tabular Q-learning and PPO, each yielding its progress as it learns."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import NamedTuple

import gymnasium
import numpy as np

DISCOUNT = 0.99
_TOLD = ("facing", "ahead", "to_left", "to_right", "open", "closed", "locked")
_FACTS = [f"{name}({kind}" for name in _TOLD for kind in ("key", "door", "goal")]


class Progress(NamedTuple):
    """The mean return of greedy play after some episodes; minus infinity if it loops."""

    episodes: int
    greedy: float


def greedy_return(env: gymnasium.Env, policy, start: int) -> float:
    """Without what a wrapper added. In a deterministic task, a state that comes back is a loop."""
    state, _ = env.reset(seed=start)
    visited, total = set(), 0.0
    while state not in visited:
        visited.add(state)
        state, reward, ended, cut, info = env.step(policy(state))
        total += reward - info.get("lfir_reward", 0)
        if ended or cut:
            return total
    return -np.inf


def episodes_until(progress: Iterator[Progress], enough: float, most: int) -> int:
    """Those that a learner needs for a return, or `most`."""
    return min(next(x.episodes for x in progress if x.greedy >= enough or x.episodes >= most), most)


def q_learning(env: gymnasium.Env, starts, legal=None) -> Iterator[Progress]:
    """From some seeds in turn. Values start at 0, and one move in twenty is random."""
    rng = np.random.default_rng(starts[0])
    legal = legal or (lambda state: range(env.action_space.n))
    q = defaultdict(dict)

    def values(state) -> dict:
        if state not in q:
            q[state] = {action: 1e-12 * rng.random() for action in legal(state)}
        return q[state]

    def best(state) -> int:
        return max(values(state), key=values(state).get)

    episodes = 0
    while True:
        for start in starts:
            state, _ = env.reset(seed=start)
            ended = cut = False
            while not (ended or cut):
                own = values(state)
                action = [*own][rng.integers(len(own))] if rng.random() < 0.05 else best(state)
                state, reward, ended, cut, _ = env.step(action)
                own[action] = reward + (0 if ended else DISCOUNT * max(values(state).values()))
        episodes += len(starts)
        yield Progress(episodes, np.mean([greedy_return(env, best, start) for start in starts]))


class _Seen(gymnasium.ObservationWrapper):
    """One DoorKey map, seen as a 1 for each fact that holds of a kind of object."""

    observation_space = gymnasium.spaces.MultiBinary(len(_FACTS))

    def __init__(self, env: gymnasium.Env, describe, start: int) -> None:
        gymnasium.Wrapper.__init__(self, env)
        self._start = start
        self.observation = cache(
            lambda state: np.isin(_FACTS, [x.rsplit("_", 2)[0] for x in describe(state)])
        )

    def reset(self, **_):
        return super().reset(seed=self._start)


def ppo(made, start: int) -> Iterator[Progress]:
    """Stable-Baselines3's, on eight copies of a map. It counts its updates, not its episodes.

    `made` gives a new environment and its `describe`.
    """
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    copies = VecNormalize(DummyVecEnv([lambda: _Seen(*made(), start)] * 8), norm_obs=False)
    settings = {"n_steps": 256, "batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3}
    agent = PPO("MlpPolicy", copies, **settings, seed=start, device="cpu")
    tested = _Seen(*made(), start)

    def best(state: int) -> int:
        return int(agent.predict(tested.observation(state), deterministic=True)[0])

    for updates in count(1):
        agent.learn(1, reset_num_timesteps=False)
        yield Progress(updates, greedy_return(tested.env, best, start))
