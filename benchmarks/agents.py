"""Rules as agents in Gymnasium, and their advice as a reward that teaches."""

import sys
import time
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import gymnasium
import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import SEEDS, discovered, each, fit, listing, table
from benchmarks.synthetic import agents
from benchmarks.synthetic.agents import CONTROL, GRID, greedy_return, grid_expert, grid_world
from lfir.gym import AddReward, Policy, minigrid, play, record

NEW = 10_000  # The first seed of the episodes that no fit saw.
MOST_EPISODES = 1000
DISCOUNT = 0.99


def control() -> str:
    rows, listings = [], []
    for task, (names, expert) in CONTROL.items():
        env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(task), buffer_length=30)
        models = [fit(record(env, expert, 30, 100 * x), names=names, seed=x) for x in SEEDS]
        record(env, expert, 30, NEW)
        best = np.mean(env.return_queue)
        returns = [play(env, model, 30, NEW).mean() for model in models]
        seen = [env.observation_space.sample().clip(-1, 1) for _ in range(2000)]
        policy = Policy(models[0], env.action_space)
        policy(seen[0])
        began = time.process_time()
        for observation in seen:
            policy(observation)
        cost = 1000 * (time.process_time() - began) / len(seen)
        counts = each((len(discovered(model)) for model in models), "d")
        rows.append([task, f"{best:.0f}", each(returns, ".0f"), counts, f"{cost:.2f}"])
        listings.append(listing(models[0].rules))
        print(rows[-1], *models, sep="\n", file=sys.stderr, flush=True)
    headers = ["task", "expert's return", "rules' return", "rules", "ms per step"]
    return "\n\n".join([table(headers, rows), listings[0]])


class Lesson(NamedTuple):
    """A task to be learned, with the expert's demonstrations from which advice is made.

    Attributes:
        made: Gives a new environment, its `describe`, and the expert for it.
        starts: How many first states a learner must master.
        step_cost: What the task itself charges for a step.
    """

    shown: list
    made: Callable[[], tuple[gymnasium.Env, Callable, Callable]]
    name_action: Callable = str
    starts: int = 1
    step_cost: float = 0


def _grid(small: list[str], large: Callable[[], gymnasium.Env]) -> Lesson:
    def made():
        env = agents.Numbered(large())
        describe = cache(lambda state: minigrid.describe(env.seen[state]))
        return env, describe, lambda state: grid_expert(env.seen[state])

    count = 50 // len(small)
    shown = [x for name in small for x in record(grid_world(name), grid_expert, count, NEW, **GRID)]
    return Lesson(shown, made, minigrid.name_action)


def _toy(task: str, describe: Callable, step_cost: float = 0, starts: int = 1, **options) -> Lesson:
    env = gymnasium.make(task, max_episode_steps=200, **options)
    expert = agents.planned(env)
    shown = record(env, expert, 50, NEW, describe)
    return Lesson(shown, lambda: (env, describe, expert), str, starts, step_cost)


def _cell(width: int, state: int) -> dict:
    return {"row": state // width, "column": state % width}


def _taxi(state: int) -> dict:
    places = {"passenger": "RGYBT"[state // 4 % 5], "destination": "RGYB"[state % 4]}
    return _cell(5, state // 20) | places


LESSONS = {
    "DoorKey, 12 x 12": lambda: _grid(
        ["DoorKey-5x5", "DoorKey-6x6"], partial(grid_world, "DoorKey-5x5", size=12)
    ),
    "LavaCrossing, 11 x 11": lambda: _grid(
        ["LavaCrossingS9N1"], partial(grid_world, "LavaCrossingS11N5")
    ),
    "FrozenLake, 8 x 8": lambda: _toy("FrozenLake8x8-v1", partial(_cell, 8), is_slippery=False),
    "CliffWalking": lambda: _toy("CliffWalking-v1", partial(_cell, 12), step_cost=1),
    "Taxi": lambda: _toy("Taxi-v4", _taxi, step_cost=1, starts=20),
}


def _inputs(state) -> dict:
    """A row as it is. Of facts, each one together with the kind of its object."""
    if isinstance(state, dict) and "facts" not in state:
        return state
    facts = state["facts"] if isinstance(state, dict) else state
    return dict.fromkeys((fact.rsplit("_", 2)[0] for fact in facts), 1)


def _clone(lesson: Lesson, seed: int) -> Callable:
    """From a described state to a neural policy's chance of each action over its likeliest's."""
    steps = [x for one in lesson.shown for x in zip(one.observations, one.actions, strict=False)]
    network = MLPClassifier((64, 64), max_iter=500, random_state=seed)
    clone = make_pipeline(DictVectorizer(sparse=False), StandardScaler(), network)
    clone.fit([_inputs(state) for state, _ in steps], [action for _, action in steps])

    def fitness(state) -> dict:
        (chances,) = clone.predict_proba([_inputs(state)])
        return dict(zip(clone.classes_, chances / chances.max(), strict=True))

    return fitness


class _Charged(gymnasium.Wrapper):
    """Charges as advice does, by a function of the state and the action that is at most 1."""

    def __init__(self, env: gymnasium.Env, fitness: Callable, weight: float) -> None:
        super().__init__(env)
        self._fitness, self._scale = cache(fitness), weight * (1 - DISCOUNT)

    def reset(self, **options):
        self._state, info = self.env.reset(**options)
        return self._state, info

    def step(self, action):
        added = self._scale * (self._fitness(self._state, action) - 1)
        self._state, reward, ended, cut, _ = self.env.step(action)
        return self._state, reward + added, ended, cut, {"lfir_reward": added}


def _episodes(lesson: Lesson, seed: int) -> list[int]:
    """With the task's own reward, a cost per step, the rules' advice and the clone's."""
    env, describe, expert = lesson.made()
    starts = range(seed * lesson.starts, (seed + 1) * lesson.starts)
    best = np.mean([greedy_return(env, expert, start) for start in starts])
    weight, name = max(best + lesson.step_cost / (1 - DISCOUNT), 1), lesson.name_action
    model, clone = fit(lesson.shown, seed=seed), _clone(lesson, seed)
    if not seed:
        print(model, file=sys.stderr, flush=True)
    teachers = (
        env,
        _Charged(env, lambda *_: 0, weight),
        AddReward(env, model, describe, name, weight, DISCOUNT),
        _Charged(env, lambda state, x: clone(describe(state)).get(name(x), 0), weight),
    )
    return [agents.q_learning(x, starts, best - 0.1 * abs(best), MOST_EPISODES) for x in teachers]


def teaching() -> str:
    rows = []
    for name, made in LESSONS.items():
        lesson = made()
        counts = np.transpose([_episodes(lesson, seed) for seed in SEEDS]).tolist()
        rows.append([name, *(each(some, "d") for some in counts)])
        print(rows[-1], file=sys.stderr, flush=True)
    headers = ["task", "its own reward", "a cost per step", "the rules' advice", "a clone's advice"]
    return table(headers, rows)
