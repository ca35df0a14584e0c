"""Small puzzles, and noisy players of them."""

from collections import deque
from collections.abc import Callable, Hashable
from itertools import permutations
from typing import TypeVar

import numpy as np
from scipy.special import softmax

from benchmarks.synthetic import planners
from benchmarks.synthetic.planners import Stacks

State = TypeVar("State", bound=Hashable)

Pegs = tuple[int, ...]
"""Towers of Hanoi: the peg of each disc, smallest first. The goal is peg 2."""


def _distances(goal: State, moves: Callable[[State], dict[str, State]]) -> dict[State, int]:
    distance = {goal: 0}
    queue = deque([goal])
    while queue:
        state = queue.popleft()
        for after in moves(state).values():
            if after not in distance:
                distance[after] = distance[state] + 1
                queue.append(after)
    return distance


def _play(
    steps: int,
    rng: np.random.Generator,
    start: Callable[[], State],
    distance: dict[State, int],
    moves: Callable[[State], dict[str, State]],
    facts: Callable[[State], list[str]],
) -> list[dict]:
    """Players of mixed skill: partly planners, partly drawn to the last peg, partly random."""
    records = []
    episode = 0
    while len(records) < steps:
        state = start()
        episode = episode + 1
        skill = rng.uniform(0.2, 2.0)
        greed = rng.uniform(0, 1.5)
        for _ in range(60):
            if not distance[state]:
                break
            options = moves(state)
            liking = [greed * a.endswith("p2)") - skill * distance[s] for a, s in options.items()]
            action = str(rng.choice(list(options), p=0.9 * softmax(liking) + 0.1 / len(options)))
            records.append(
                {"episode": episode, "facts": facts(state), "legal": [*options], "action": action}
            )
            state = options[action]
    return records[:steps]


def hanoi(steps: int, seed: int, discs: int) -> list[dict]:
    rng = np.random.default_rng(seed)
    order = [f"smaller(d{a},d{b})" for b in range(discs) for a in range(b)]

    def start() -> Pegs:
        return tuple(rng.integers(3, size=discs).tolist())

    def moves(state: Pegs) -> dict[str, Pegs]:
        tops = {peg: state.index(peg) if peg in state else discs for peg in range(3)}
        return {
            f"move(d{tops[a]},p{b})": (*state[: tops[a]], b, *state[tops[a] + 1 :])
            for a, b in permutations(range(3), 2)
            if tops[a] < tops[b]
        }

    def facts(state: Pegs) -> list[str]:
        return [*(f"on(d{d},p{peg})" for d, peg in enumerate(state)), *order, "goal(p2)"]

    return _play(steps, rng, start, _distances((2,) * discs, moves), moves, facts)


def london(steps: int, seed: int) -> list[dict]:
    rng = np.random.default_rng(seed)
    goal = (("red",), ("green", "blue"), ())
    moves = planners.moves

    def placed(name: str, state: Stacks) -> list[str]:
        return [f"{name}({ball},p{peg})" for peg, stack in enumerate(state) for ball in stack]

    def facts(state: Stacks) -> list[str]:
        on = [f"on({s[k + 1]},{s[k]})" for s in state for k in range(len(s) - 1)]
        return [*placed("at", state), *on, *placed("goal", goal)]

    distance = _distances(goal, moves)
    states = list(distance)
    return _play(steps, rng, lambda: states[rng.integers(len(states))], distance, moves, facts)
