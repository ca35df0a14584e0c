"""Tower of London players who plan on a planted reward, with a new goal in every episode."""

from functools import cache
from itertools import permutations, product

import numpy as np
from scipy.special import logsumexp, softmax

Stacks = tuple[tuple[str, ...], ...]
"""The balls on each peg, lowest first. The pegs hold 3, 2 and 1."""

BALLS = ("red", "green", "blue")
COST = 0.5
BONUS = 3.0
PER_SETTLED = 1.5
DISCOUNT = 0.6
STATES = [
    (order[:a], order[a : a + b], order[a + b :])
    for order in permutations(BALLS)
    for a, b in product(range(4), range(3))
    if 0 <= 3 - a - b <= 1
]
_LIMIT = 40


def moves(state: Stacks) -> dict[str, Stacks]:
    found = {}
    for a, b in permutations(range(3), 2):
        if state[a] and len(state[b]) < 3 - b:
            after = list(state)
            after[a] = state[a][:-1]
            after[b] = state[b] + state[a][-1:]
            found[f"move({state[a][-1]},p{b})"] = tuple(after)
    return found


def facts(state: Stacks, goal: Stacks) -> list[str]:
    """Each ball is on another or on its peg."""
    return [
        f"{name}({ball},{below})"
        for name, stacks in (("on", state), ("goal_on", goal))
        for peg, stack in enumerate(stacks)
        for ball, below in zip(stack, (f"p{peg}", *stack), strict=False)
    ]


def settled(state: Stacks, goal: Stacks) -> int:
    """The balls that are in place, with all those beneath them."""
    pegs = zip(state, goal, strict=True)
    return sum(a[: k + 1] == b[: k + 1] for a, b in pegs for k in range(len(a)))


@cache
def policy(goal: Stacks) -> dict[Stacks, dict[str, float]]:
    """The soft-optimal chance of each move."""
    value = dict.fromkeys(STATES, 0.0)

    def q(state: Stacks) -> list[float]:
        return [
            PER_SETTLED * (settled(after, goal) - settled(state, goal))
            + (BONUS if after == goal else DISCOUNT * value[after])
            - COST
            for after in moves(state).values()
        ]

    for _ in range(30):
        value = {state: logsumexp(q(state)) for state in STATES}
    return {state: dict(zip(moves(state), softmax(q(state)), strict=True)) for state in STATES}


def play(steps: int, seed: int, goals: int = len(STATES)) -> list[dict]:
    """Records of a facts file. Each step also has its true `chance`."""
    rng = np.random.default_rng(seed)
    records = []
    episode = 0
    while steps > 0:
        episode += 1
        state = STATES[rng.integers(len(STATES))]
        goal = STATES[-1 - rng.integers(goals)]
        for _ in range(_LIMIT if state != goal else 0):
            chances = policy(goal)[state]
            action = str(rng.choice(list(chances), p=list(chances.values())))
            step = {"episode": episode, "facts": facts(state, goal), "legal": [*chances]}
            records.append(step | {"action": action, "chance": chances[action]})
            steps -= 1
            if (state := moves(state)[action]) == goal:
                records.append({"episode": episode, "facts": facts(state, goal), "done": True})
                break
    return records
