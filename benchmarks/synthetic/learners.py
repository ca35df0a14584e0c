"""People who learn by the delta rule, with weights of their own."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.synthetic.tables import draw

COLUMNS = {"episode": "block", "group": "person", "time": "trial", "action": "action"}
COLUMNS |= {"outcomes": ["payoff", "seconds"]}


class Learner(NamedTuple):
    """`habit` is the half-life of a habit, or 0. With `graded`, payoffs are numbers around 0."""

    actions: int = 3
    rate: float = 0.3
    forgetting: float = 0.0
    stimuli: int = 1
    habit: float = 0.0
    graded: bool = False
    weight: float = 4.0
    rate_spread: float = 0.0


def drawn(seed: int) -> Learner:
    """Every five seeds go through 2 to 6 actions, and every other one has a stimulus."""
    rng = np.random.default_rng([1, seed])
    return Learner(
        actions=2 + seed % 5,
        rate=float(rng.choice([0.1, 0.2, 0.35, 0.6])),
        forgetting=float(rng.choice([0.0, 0.0, 0.05, 0.15])),
        stimuli=int(rng.choice([2, 3, 4])) if seed % 2 else 1,
        habit=float(rng.choice([0.0, 0.0, 2.0])),
        graded=bool(rng.random() < 0.3),
    )


def play(learner: Learner, seed: int, people: int = 40, trials: int = 100) -> pd.DataFrame:
    """Two blocks each, in which the actions' worth drifts. `loss` is the true policy's log loss.

    `seconds`, `noise` and `room` play no part.
    """
    rng = np.random.default_rng(seed)
    count, shape = 2 * people, (2 * people, learner.stimuli, learner.actions)
    person = np.arange(count) // 2
    weight = (learner.weight * rng.normal(1, 0.25, people))[person, None]
    bias = rng.normal(0, 0.4, (people, learner.actions))[person]
    rate = (learner.rate * rng.lognormal(0, learner.rate_spread, people))[person].clip(max=1)
    worth, value, habit = rng.normal(0, 1, shape), np.zeros(shape), np.zeros(bias.shape)
    each, rows = np.arange(count), []
    for trial in range(trials):
        shown = rng.integers(learner.stimuli, size=count)
        p = softmax(bias + weight * value[each, shown] + 1.5 * habit, axis=1)
        action = draw(p, rng)
        place = each, shown, action
        payoff = (0.4 * rng.normal(worth[place], 0.7)).round(2)
        payoff = payoff if learner.graded else 1.0 * (payoff > 0)
        learned = value[place] + rate * (payoff - value[place])
        value *= 1 - learner.forgetting
        value[place] = learned
        if learner.habit:
            habit += (1 - 0.5 ** (1 / learner.habit)) * (np.eye(learner.actions)[action] - habit)
        worth = 0.98 * worth + rng.normal(0, 0.2, shape)
        columns = {"person": person, "block": each, "trial": trial, "payoff": payoff}
        columns |= {"action": np.array([*"abcdef"])[action], "loss": -np.log(p[each, action])}
        columns |= {"stimulus": np.array([*"pqrs"])[shown]} if learner.stimuli > 1 else {}
        columns |= {"seconds": rng.lognormal(size=count).round(2)}
        columns |= {"noise": rng.normal(size=count).round(2), "room": rng.choice([*"uvw"], count)}
        rows.append(pd.DataFrame(columns))
    return pd.concat(rows).sort_values(["block", "trial"], ignore_index=True)
