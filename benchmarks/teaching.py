"""How much sooner an agent learns a sparse task with advice from lfir's rules."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import SEEDS, each, fit, table
from benchmarks.synthetic import agents
from benchmarks.synthetic.agents import GRID, grid_expert, grid_world
from benchmarks.synthetic.blocks import Blocks
from benchmarks.synthetic.learning_agents import (
    DISCOUNT,
    Progress,
    episodes_until,
    greedy_return,
    ppo,
    q_learning,
)
from lfir.gym import AddReward, minigrid, record

SHOWN = 10_000  # The first seed of the demonstrations.
TEACHERS = ("its own reward", "a cost per step", "the rules' advice", "a clone's advice")
PICTURE = Path(__file__).parents[1] / "docs/teaching.svg"


class Lesson(NamedTuple):
    """A task to be learned, with the expert's demonstrations from which advice is made.

    Attributes:
        made: Gives a new environment, its three functions by name, and the expert for it.
        starts: How many first states a learner must master.
        step_cost: What the task itself charges for a step.
        deep: Whether the learner is PPO rather than Q-learning.
        most: The episodes, or PPO's updates, after which it is given up.
    """

    shown: list
    made: Callable[[], tuple[gymnasium.Env, dict, Callable]]
    starts: int = 1
    step_cost: float = 0
    deep: bool = False
    most: int = 1000


def _grid(small: list[str], large: Callable[[], gymnasium.Env], **options) -> Lesson:
    def made():
        env = agents.Numbered(large())
        words = GRID | {"describe": cache(lambda state: minigrid.describe(env.seen[state]))}
        return env, words, lambda state: grid_expert(env.seen[state])

    count = 50 // len(small)
    shown = [x for y in small for x in record(grid_world(y), grid_expert, count, SHOWN, **GRID)]
    return Lesson(shown, made, **options)


def _toy(task: str, describe: Callable, step_cost: float = 0, starts: int = 1, **options) -> Lesson:
    env = gymnasium.make(task, max_episode_steps=200, **options)
    expert = agents.planned(env)
    shown = record(env, expert, 50, SHOWN, describe)
    words = {"describe": describe, "name_action": str}
    return Lesson(shown, lambda: (env, words, expert), starts, step_cost)


def _blocks() -> Lesson:
    shown = [x for y in map(Blocks, (4, 5)) for x in record(y, y.expert, 25, SHOWN, **y.words)]
    env = Blocks(7, hurry=0.9)
    return Lesson(shown, lambda: (env, env.words, env.expert))


def _cell(width: int, state: int) -> dict:
    return {"row": state // width, "column": state % width}


def _taxi(state: int) -> dict:
    places = {"passenger": "RGYBT"[state // 4 % 5], "destination": "RGYB"[state % 4]}
    return _cell(5, state // 20) | places


def _door_key(size: int, **options) -> Lesson:
    large = partial(grid_world, "DoorKey-5x5", size=size)
    return _grid(["DoorKey-5x5", "DoorKey-6x6"], large, **options)


LESSONS = {
    "DoorKey, 12 x 12": partial(_door_key, 12),
    "DoorKey, 10 x 10, PPO": partial(_door_key, 10, deep=True, most=50),
    "BlocksWorld, 7 blocks": _blocks,
    "LavaCrossing, 11 x 11": lambda: _grid(
        ["LavaCrossingS9N1"], partial(grid_world, "LavaCrossingS11N5")
    ),
    "FrozenLake, 8 x 8": lambda: _toy("FrozenLake8x8-v1", partial(_cell, 8), is_slippery=False),
    "CliffWalking": lambda: _toy("CliffWalking-v1", partial(_cell, 12), step_cost=1),
    "Taxi": lambda: _toy("Taxi-v4", _taxi, step_cost=1, starts=20),
}


def _inputs(state, action: str = "") -> dict:
    """A row as it is. Of facts, each with its objects' kinds, or with their places in an action."""
    if isinstance(state, dict) and "facts" not in state:
        return state
    facts = state["facts"] if isinstance(state, dict) else state
    if not action:
        return dict.fromkeys((fact.rsplit("_", 2)[0] for fact in facts), 1)
    places = dict(zip(re.findall(r"\w+", action)[1:], "XY", strict=False))
    words = (re.findall(r"\w+", fact) for fact in facts)
    return {" ".join([name, *(places.get(x, "_") for x in rest)]): 1 for name, *rest in words}


def _clone(lesson: Lesson, seed: int) -> Callable:
    """From a described state and some actions to a neural policy's chance of each."""
    network = MLPClassifier((64, 64), max_iter=500, random_state=seed)
    clone = make_pipeline(DictVectorizer(sparse=False), StandardScaler(), network)
    steps = [
        step
        for x in lesson.shown
        for step in zip(x.observations, x.actions, x.legal or x.actions, strict=False)
    ]
    if "(" in steps[0][1]:  # Actions on objects are judged one by one, and so at any size.
        options = [(_inputs(state, x), x == taken) for state, taken, menu in steps for x in menu]
        clone.fit(*zip(*options, strict=True))
        return lambda state, menu: clone.predict_proba([_inputs(state, x) for x in menu])[:, 1]
    clone.fit([_inputs(x[0]) for x in steps], [x[1] for x in steps])

    def chances(state, menu) -> np.ndarray:
        known = dict(zip(clone.classes_, clone.predict_proba([_inputs(state)])[0], strict=True))
        return np.array([known.get(x, 0) for x in menu])

    return chances


class _Charged(gymnasium.Wrapper):
    """Charges as advice does, by each action's chance; without those, its most at every step."""

    def __init__(self, env: gymnasium.Env, words: dict, weight: float, chances=None) -> None:
        super().__init__(env)
        self._scale = weight * (1 - DISCOUNT)

        @cache
        def fitness(state) -> dict:
            menu = words["legal"](state) if "legal" in words else range(env.action_space.n)
            found = chances(words["describe"](state), [*map(words["name_action"], menu)])
            return dict(zip(menu, found / found.max(), strict=True))

        self._fitness = fitness if chances else lambda state: {}

    def reset(self, **options):
        self._state, info = self.env.reset(**options)
        return self._state, info

    def step(self, action):
        added = self._scale * (self._fitness(self._state).get(action, 0) - 1)
        self._state, reward, ended, cut, _ = self.env.step(action)
        return self._state, reward + added, ended, cut, {"lfir_reward": added}


def _learners(lesson: Lesson, seed: int) -> tuple[float, list[Iterator[Progress]]]:
    """The expert's return, and a learner under each of the `TEACHERS`."""
    env, words, expert = lesson.made()
    starts = range(seed * lesson.starts, (seed + 1) * lesson.starts)
    best = np.mean([greedy_return(env, expert, start) for start in starts])
    weight = max(best + lesson.step_cost / (1 - DISCOUNT), 1)
    model, clone = fit(lesson.shown, seed=seed), _clone(lesson, seed)
    if not seed:
        print(model, file=sys.stderr, flush=True)
    wrappers = (
        lambda env, _: env,
        lambda env, words: _Charged(env, words, weight),
        lambda env, words: AddReward(env, model, weight=weight, discount=DISCOUNT, **words),
        lambda env, words: _Charged(env, words, weight, clone),
    )

    def made(wrapper: Callable) -> tuple[gymnasium.Env, Callable]:
        env, words, _ = lesson.made()
        return wrapper(env, words), words["describe"]

    if lesson.deep:
        return best, [ppo(partial(made, wrapper), seed) for wrapper in wrappers]
    return best, [q_learning(x(env, words), starts, words.get("legal")) for x in wrappers]


def _draw(curves: dict[str, np.ndarray]) -> None:
    """By task, (seeds, teachers, episodes) the share of the expert's return."""
    from matplotlib import pyplot, ticker

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "lfir", "font.size": 9}
    figure, axes = pyplot.subplots(1, len(curves), figsize=(9, 2.8), sharey=True, layout="tight")
    styles = (("#555555", "-"), ("#e69f00", "-"), ("#0072b2", "-"), ("#009e73", "--"))
    for axis, (name, shares) in zip(axes, curves.items(), strict=True):
        for label, mean, (colour, line) in zip(TEACHERS, shares.mean(0), styles, strict=True):
            smooth = [mean[int(0.6 * end) : end + 1].mean() for end in range(len(mean))]
            axis.plot(1 + np.arange(len(mean)), smooth, line, color=colour, label=label)
        axis.set(
            title=name,
            xlabel="updates of 2,048 steps" if "PPO" in name else "episodes",
            xscale="log",
        )
        axis.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:.0f}"))
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("greedy return / expert's")
    axes[1].legend(frameon=False, loc="upper left")
    figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})


def _curve(learner: Iterator[Progress], most: int) -> np.ndarray:
    """(most,) the greedy return after each episode; 0 for a loop."""
    curve = np.zeros(most)
    for episodes, greedy in takewhile(lambda x: x.episodes <= most, learner):
        curve[max(episodes - 1, 0) :] = max(greedy, 0)
    return curve


def episodes() -> str:
    rows, curves = [], {}
    for name, made in LESSONS.items():
        lesson, counts, drawn = made(), [], len(curves) < 3
        for seed in SEEDS:
            best, learners = _learners(lesson, seed)
            enough = best - 0.1 * abs(best)
            if drawn:
                found = np.array([_curve(x, lesson.most) for x in learners])
                curves.setdefault(name, []).append(found / best)
                learners = [(Progress(*x) for x in enumerate(some, 1)) for some in found]
            counts.append([episodes_until(x, enough, lesson.most) for x in learners])
        rows.append([name, *(each(some, "d") for some in np.transpose(counts).tolist())])
        print(rows[-1], file=sys.stderr, flush=True)
    _draw({name: np.array(some) for name, some in curves.items()})
    return table(["task", *TEACHERS], rows)
