"""Rules as agents in Gymnasium: their return, and what a step costs."""

import sys
import time

import gymnasium
import numpy as np

import lfir
from benchmarks.common import SEEDS, discovered, each, fit, listing, table
from benchmarks.synthetic.agents import CONTROL, GRID, grid_expert, grid_world
from lfir.gym import AddReward, Policy, play, record
from lfir.gym.playing import Walk, returns_of

NEW = 10_000  # The first seed of the episodes that no fit saw.


class _Replay(gymnasium.Env):
    """Shows recorded observations, so that only the wrapper's time is measured."""

    def __init__(self, env: gymnasium.Env, seen: list) -> None:
        self.action_space, self._seen = env.action_space, iter(seen)

    def reset(self, **_):
        return next(self._seen), {}

    def step(self, action):
        return next(self._seen), 0.0, False, False, {}


def _milliseconds(env: gymnasium.Env, model: lfir.Model, expert, **words) -> list[str]:
    """For each of the expert's steps on new episodes: to act, and to pay."""
    seen = [x for seed in range(NEW, NEW + 30) for x, _ in Walk(env, expert, seed)]
    policy = Policy(model, env.action_space, **words)
    paying = AddReward(_Replay(env, seen), model, **words)
    paying.reset()
    found = []
    for step in (policy, lambda _: paying.step(0)):
        began = time.process_time()
        for observation in seen[1:]:
            step(observation)
        found.append(f"{1000 * (time.process_time() - began) / len(seen):.2f}")
    return found


def control() -> str:
    rows, listings = [], []
    for task, corrected in [*((x, False) for x in CONTROL), ("MountainCar-v0", True)]:
        (names, expert), env = CONTROL[task], gymnasium.make(task)
        options = {"names": names} | ({"env": env, "expert": expert} if corrected else {})
        models = [fit(record(env, expert, 30, 100 * x), seed=x, **options) for x in SEEDS]
        best = f"{returns_of(env, expert, 30, NEW).mean():.0f}"
        returns = each((play(env, model, 30, NEW).mean() for model in models), ".0f")
        counts = each((len(discovered(model)) for model in models), "d")
        name = task + ", corrected" * corrected
        rows.append([name, best, returns, counts, *_milliseconds(env, models[0], expert)])
        listings.append(listing(models[0].rules))
        print(rows[-1], *models, sep="\n", file=sys.stderr, flush=True)
    env = grid_world("DoorKey-5x5", size=12)
    model = fit(record(grid_world("DoorKey-6x6"), grid_expert, 50, **GRID))
    returns = returns_of(env, grid_expert, 30, NEW), play(env, model, 30, NEW, **GRID)
    played = [*(f"{np.mean(x):.2f}" for x in returns), len(discovered(model))]
    rows.append(["DoorKey, 12 x 12", *played, *_milliseconds(env, model, grid_expert, **GRID)])
    headers = ["task", "expert's return", "rules' return", "rules", "ms to act", "ms to pay"]
    return "\n\n".join([table(headers, rows), *listings, listing(model.rules)])
