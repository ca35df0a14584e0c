"""Tabular Q-learning and PPO, each yielding its progress as it learns."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import gymnasium
import numpy as np

DISCOUNT = 0.99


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


class _OneMap(gymnasium.ObservationWrapper):
    """Always the same start. A numbered MiniGrid state is seen as its pose and its objects."""

    observation_space = gymnasium.spaces.MultiDiscrete([12, 12, 4, 2, 3])

    def __init__(self, env: gymnasium.Env, start: int) -> None:
        gymnasium.Wrapper.__init__(self, env)
        self._start = start

    def reset(self, **_):
        return super().reset(seed=self._start)

    def observation(self, state: int) -> np.ndarray:
        world = self.unwrapped
        (door,) = (x for x in self.get_wrapper_attr("things") if x.type == "door")
        return np.array([*world.agent_pos, world.agent_dir, bool(world.carrying), door.encode()[2]])


def ppo(made, start: int) -> Iterator[Progress]:
    """Stable-Baselines3's, with its defaults, on eight copies of one DoorKey map."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    copies = make_vec_env(lambda: _OneMap(made(), start), 8)
    agent = PPO("MlpPolicy", copies, n_steps=256, seed=start, device="cpu")
    tested = _OneMap(made(), start)

    def best(state: int) -> int:
        return int(agent.predict(tested.observation(state), deterministic=True)[0])

    while True:
        agent.learn(1, reset_num_timesteps=False)
        episodes = sum(map(len, copies.env_method("get_episode_lengths")))
        yield Progress(episodes, greedy_return(tested.env, best, start))
