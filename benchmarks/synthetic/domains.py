"""Small relational domains, written only as strings, the way a user's log would be."""

import json
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np


class Ferry:
    """A ferry carries one car at a time to its goal port."""

    def __init__(self, size: int, rng: Random) -> None:
        self.ports = [f"p{index}" for index in range(size)]
        self.goal = {f"c{index}": rng.choice(self.ports) for index in range(size)}
        self.at = {car: rng.choice(self.ports) for car in self.goal}
        self.here = rng.choice(self.ports)
        self.aboard = None

    def facts(self) -> list[str]:
        facts = [f"at({car},{port})" for car, port in self.at.items()]
        facts += [f"goal({car},{port})" for car, port in self.goal.items()]
        return [*facts, f"ferry({self.here})", f"aboard({self.aboard})" if self.aboard else "empty"]

    def legal(self) -> list[str]:
        sails = [f"sail({port})" for port in self.ports if port != self.here]
        if self.aboard:
            return [*sails, f"debark({self.aboard},{self.here})"]
        return sails + [f"board({car})" for car, port in self.at.items() if port == self.here]

    def expert(self) -> list[str]:
        if self.aboard:
            goal = self.goal[self.aboard]
            return [f"debark({self.aboard},{goal})" if goal == self.here else f"sail({goal})"]
        waiting = [car for car, port in self.at.items() if port != self.goal[car]]
        boarding = [f"board({car})" for car in waiting if self.at[car] == self.here]
        return boarding or sorted({f"sail({self.at[car]})" for car in waiting})

    def do(self, name: str, *args: str) -> None:
        if name == "sail":
            self.here = args[0]
        elif name == "board":
            self.aboard = args[0]
            del self.at[args[0]]
        else:
            self.at[args[0]] = self.here
            self.aboard = None

    def solved(self) -> bool:
        return self.at == self.goal


class Lift:
    """A lift moves one floor at a time, fetching and delivering one passenger after another."""

    def __init__(self, size: int, rng: Random) -> None:
        self.floors = size + 1
        self.here = rng.randrange(size + 1)
        self.riding = None
        trips = {f"p{index}": rng.sample(range(self.floors), 2) for index in range(size)}
        self.waiting = {person: trip[0] for person, trip in trips.items()}
        self.wants = {person: trip[1] for person, trip in trips.items()}

    def facts(self) -> list[str]:
        facts = [f"above(f{floor + 1},f{floor})" for floor in range(self.floors - 1)]
        facts += [f"waits({person},f{floor})" for person, floor in self.waiting.items()]
        facts += [f"wants({person},f{floor})" for person, floor in self.wants.items()]
        return [*facts, f"lift(f{self.here})", f"rides({self.riding})" if self.riding else "empty"]

    def legal(self) -> list[str]:
        moves = [f"go(f{f})" for f in (self.here - 1, self.here + 1) if 0 <= f < self.floors]
        if self.riding:
            return [*moves, "wait", f"leave({self.riding},f{self.here})"]
        return [*moves, "wait", *(f"enter({p})" for p, f in self.waiting.items() if f == self.here)]

    def expert(self) -> list[str]:
        """Deliver the rider; when empty, take whoever is here, else head for the highest call."""
        goal = self.wants[self.riding] if self.riding else max(self.waiting.values())
        if entering := [action for action in self.legal() if action.startswith("enter")]:
            return entering
        if goal == self.here:
            return [f"leave({self.riding},f{goal})"]
        return [f"go(f{self.here + (1 if goal > self.here else -1)})"]

    def do(self, name: str, *args: str) -> None:
        if name == "go":
            self.here = int(args[0][1:])
        elif name == "enter":
            self.riding = args[0]
            del self.waiting[args[0]]
        elif name == "leave":
            self.riding = None
            if self.wants[args[0]] == self.here:
                del self.wants[args[0]]
            else:
                self.waiting[args[0]] = self.here

    def solved(self) -> bool:
        return not self.wants


Policy = Callable[[Ferry | Lift], list[str]]


def act(world: Ferry | Lift, action: str) -> None:
    world.do(*action.replace("(", ",").rstrip(")").split(","))


def demonstrate(domain: type, steps: int, seed: int, sizes: tuple[int, int] = (3, 6)) -> list[dict]:
    """The expert, acting at random in 5% of steps."""
    rng = Random(seed)
    records = []
    episode = 0
    while len(records) < steps:
        world = domain(rng.randint(*sizes), rng)
        episode = episode + 1
        while not world.solved():
            action = rng.choice(world.legal() if rng.random() < 0.05 else world.expert())
            step = {"facts": world.facts(), "legal": world.legal(), "action": action}
            records.append({"episode": episode} | step)
            act(world, action)
    return records[:steps]


def greedy(model) -> Policy:
    def best(world):
        p = model.action_probabilities(world.facts(), world.legal())
        return [action for action in p if p[action] >= max(p.values()) * (1 - 1e-9)]

    return best


def moves(domain: type, size: int, seed: int, policy: Policy) -> float:
    """The moves that a policy takes on one new problem, NaN if it does not finish."""
    rng = Random(seed)
    world = domain(size, rng)
    for turn in range(3 * size * (size + 4)):
        if world.solved():
            return turn
        act(world, rng.choice(policy(world)))
    return np.nan


def write_jsonl(records: list[dict], path: Path) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
