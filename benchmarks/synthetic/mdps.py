"""A far-sighted operator of a machine. Servicing and stocking cost now and pay later."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from benchmarks.synthetic.tables import draw

COLUMNS = {"episode": "machine", "time": "day", "action": "action"}
ACTIONS = ["idle", "run", "service"]
DISCOUNT = 0.9
LENGTH = 40
PLANTED_RULES = 6
RULES = """
reward run <- wear > 4
reward run <- demand > 1 and wear <= 6
reward service <- busy
reward service <- wear > 7
"""


class Planted(NamedTuple):
    """`states` has a row per state; `reward` is (S, A) and `transitions` (A, S, S)."""

    states: pd.DataFrame
    reward: np.ndarray
    transitions: np.ndarray


def _reward(wear, demand, crew_busy, rng: np.random.Generator) -> np.ndarray:
    """Two intercepts and four rules, with weights between 0.5 and 4."""
    w = rng.uniform([1, 2.5, 1, 1, 0.5, 0.5], [2, 4, 2.5, 2, 1.5, 1.5])
    run = w[0] - w[1] * (wear > 4) + w[2] * ((demand > 1) & (wear <= 6))
    service = -w[3] - w[4] * crew_busy - w[5] * (wear > 7)
    return np.stack([0 * run, run, service], axis=-1)


def machine(seed: int, changed: bool = False) -> Planted:
    """With `changed`, the reward is the same, but idling repairs and servicing seldom does."""
    states = pd.DataFrame(
        product(range(10), range(4), range(2)), columns=["wear", "demand", "busy"]
    )
    wear = np.zeros((3, 10, 10))
    for level in range(10):
        for change, p in {-2: 0.7, 0: 0.3}.items() if changed else {0: 0.7, 1: 0.3}.items():
            wear[0, level, np.clip(level + change, 0, 9)] += p
        for change, p in {0: 0.2, 1: 0.4, 2: 0.3, 3: 0.1}.items():
            wear[1, level, min(level + change + changed, 9)] += p
        fixed = 0.1 if changed else 0.7
        wear[2, level, :3] += fixed / 3
        wear[2, level, level] += 1 - fixed
    outside = np.kron(0.6 * np.eye(4) + 0.1, np.full((2, 2), 0.5))
    reward = _reward(*states.to_numpy().T, np.random.default_rng(seed))
    return Planted(states, reward, np.stack([np.kron(some, outside) for some in wear]))


def solve(mdp: Planted, soft: bool) -> np.ndarray:
    """Q (S, A) by plain value iteration."""
    value = np.zeros(len(mdp.states))
    for _ in range(400):
        q = mdp.reward + DISCOUNT * (mdp.transitions @ value).T
        value = logsumexp(q, axis=1) if soft else q.max(1)
    return q


def worth(mdp: Planted, policy: np.ndarray) -> float:
    """The mean discounted reward of a policy (S, A) over all starting states."""
    chain = np.einsum("sa,ast->st", policy, mdp.transitions)
    per_step = (policy * mdp.reward).sum(1)
    return float(np.linalg.solve(np.eye(len(chain)) - DISCOUNT * chain, per_step).mean())


def _trajectories(
    mdp: Planted, steps: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    policy = softmax(solve(mdp, soft=True), axis=1)
    episodes = steps // LENGTH
    state = rng.integers(len(mdp.states), size=episodes)
    days = []
    visited = []
    for day in range(LENGTH):
        action = draw(policy[state], rng)
        days.append(
            mdp.states.iloc[state].assign(
                machine=range(episodes), day=day, action=np.array(ACTIONS)[action]
            )
        )
        visited.append(state)
        state = draw(mdp.transitions[action, state], rng)
    return pd.concat(days, ignore_index=True), np.concatenate(visited)


def demonstrate(mdp: Planted, steps: int, seed: int) -> pd.DataFrame:
    return _trajectories(mdp, steps, np.random.default_rng([seed, 1]))[0]


def continuous(steps: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Real-valued wear and demand and a useless column, with each row's true reward (steps, A).

    The expert is solved on a fine grid; a row's values lie anywhere within their cell.
    """
    rng = np.random.default_rng([seed, 2])
    wear = np.arange(50) / 5 + 0.1
    demand = np.arange(20) / 5 + 0.1

    def drift(grid: np.ndarray, mean: np.ndarray, spread: float) -> np.ndarray:
        return softmax(-((grid - mean[:, None]) ** 2) / (2 * spread**2), axis=1)

    moves = [
        drift(wear, wear + 0.2, 0.4),
        drift(wear, wear + 1.3, 0.8),
        drift(wear, 0.3 * wear, 1.0),
    ]
    outside = drift(demand, 0.8 + 0.6 * demand, 0.8)
    states = pd.DataFrame(product(wear, demand), columns=["wear", "demand"])
    reward = _reward(
        states.wear.to_numpy(), states.demand.to_numpy(), 0, np.random.default_rng(seed)
    )
    mdp = Planted(states, reward, np.stack([np.kron(some, outside) for some in moves]))
    frame, visited = _trajectories(mdp, steps, rng)
    frame[["wear", "demand"]] += rng.uniform(-0.1, 0.1, (len(frame), 2))
    return frame.assign(noise=rng.normal(size=len(frame))), reward[visited]
