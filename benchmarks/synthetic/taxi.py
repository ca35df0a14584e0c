"""Gymnasium's Taxi as four raw columns, with a soft-optimal driver."""

from typing import NamedTuple

import gymnasium
import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

COLUMNS = ["row", "col", "passenger", "destination"]
_MOVES = ["south", "north", "east", "west", "pickup", "dropoff"]
ACTIONS = sorted(_MOVES)
DISCOUNT = 0.95
_LIMIT = 200


class Taxi(NamedTuple):
    """`transitions` is (action, state, next state); a delivery ends the episode."""

    states: pd.DataFrame
    transitions: np.ndarray
    reward: np.ndarray
    start: np.ndarray


def taxi() -> Taxi:
    name = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    env = gymnasium.make(name).unwrapped
    count = env.observation_space.n
    transitions = np.zeros((len(ACTIONS), count, count))
    reward = np.zeros((count, len(ACTIONS)))
    for state, moves in env.P.items():
        for move, [(_, reached, paid, ended)] in moves.items():
            action = ACTIONS.index(_MOVES[move])
            transitions[action, state, reached] = not ended
            reward[state, action] = paid
    states = pd.DataFrame([[*env.decode(state)] for state in range(count)], columns=COLUMNS)
    return Taxi(states, transitions, reward, env.initial_state_distrib)


def expert(world: Taxi, temperature: float) -> np.ndarray:
    q = world.reward
    for _ in range(500):
        value = temperature * logsumexp(q / temperature, axis=1)
        q = world.reward + DISCOUNT * (world.transitions @ value).T
    return softmax(q / temperature, axis=1)


def demonstrate(world: Taxi, policy: np.ndarray, episodes: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    rows = []
    for episode in range(episodes):
        state = rng.choice(len(world.start), p=world.start)
        for step in range(_LIMIT):
            action = rng.choice(len(ACTIONS), p=policy[state])
            onward = world.transitions[action, state]
            rows.append((episode, step, state, ACTIONS[action], not onward.any()))
            if not onward.any():
                break
            state = onward.argmax()
    steps = pd.DataFrame(rows, columns=["trip", "step", "state", "action", "ended"])
    return steps.join(world.states, on="state")


def worth(world: Taxi, policy: np.ndarray) -> float:
    """The exact mean return within Gymnasium's limit on steps."""
    chain = np.einsum("sa,ast->st", policy, world.transitions)
    value = np.zeros(len(policy))
    for _ in range(_LIMIT):
        value = (policy * world.reward).sum(1) + chain @ value
    return float(world.start @ value)
