"""Presents a user's `Simulator` as a `World`, and checks what it returns."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral

import numpy as np

from lfir.datamodules.facts.records import Step, atoms, scene_of
from lfir.datamodules.facts.scenes import Scene
from lfir.datamodules.facts.schema import FactSchema
from lfir.errors import InputError, nearest
from lfir.logic.packed import Array
from lfir.planning.world import World
from lfir.planning.worlds.simulator import Simulator

_DRAWS = 1000
_TRIAL_PROBLEMS = 3
_TRIAL_MOVES = 50


class CheckedSimulator:
    """Calls a simulator's methods, and refuses answers that break their contracts."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.name = type(simulator).__name__

    def problem(self, size: int, rng: np.random.Generator) -> Hashable:
        """The start of an unsolved problem."""
        for _ in range(_DRAWS):
            state = self._hashable(self.simulator.problem(size, rng), "problem")
            if not self.simulator.solved(state):
                return state
        raise InputError(
            f"{self.name}: {_DRAWS:,} problems of size {size} were all solved at the start. "
            "Correct `problem` or `solved`, or use larger sizes."
        )

    def step(self, state: Hashable) -> Step:
        """A state's facts and legal actions, sorted so that sets give repeatable runs."""
        facts = self._strings(self.simulator.facts(state), "facts")
        if self.simulator.solved(state):
            return Step(facts, [], place=self.name)
        legal = self._strings(self.simulator.legal(state), "legal")
        if not legal:
            raise InputError(
                f"{self.name}.legal gave no action in the unsolved state {reprlib.repr(state)}. "
                'At a dead end, offer one that changes nothing, such as "wait".'
            )
        return Step(facts, legal, place=self.name)

    def after(self, state: Hashable, action: str) -> Hashable:
        """The next state."""
        return self._hashable(self.simulator.after(state, action), "after")

    def check_move(self, state: Hashable, step: Step, action: str) -> None:
        """Make sure that a move is repeatable, and leaves its state, which gave `step`, alone."""
        if self.after(state, action) != self.after(state, action) or self.step(state) != step:
            raise InputError(
                f"{self.name}.after gave two results for {action} in one state, or changed that "
                "state. Make it deterministic, and return a new state that compares by content."
            )

    def step_limit(self, start: Hashable) -> int:
        """A problem's limit on moves."""
        limit = self.simulator.step_limit(start)
        if not isinstance(limit, Integral) or limit < 1:
            raise InputError(f"{self.name}.step_limit gave {limit!r}. Return an int above 0.")
        return int(limit)

    def expert(self, state: Hashable, step: Step) -> Array:
        """(n,) 1 for each action of `step.legal` that the expert would take, and 0 elsewhere."""
        answer = self.simulator.expert(state)
        best = self._strings([answer] if isinstance(answer, str) else answer, "expert")
        if not best:
            raise InputError(
                f"{self.name}.expert gave no action in the unsolved state {reprlib.repr(state)}. "
                "Return at least one. If random moves led there, --data.noise 0 turns them off."
            )
        if illegal := sorted(set(best).difference(step.legal)):
            raise InputError(
                f"{self.name}.expert chose {illegal[0]!r}, which is not legal in the state "
                f"{reprlib.repr(state)}. {nearest(illegal[0], step.legal)}"
            )
        return np.isin(step.legal, best).astype(float)

    def _strings(self, answer: Iterable[str], method: str) -> list[str]:
        if isinstance(answer, str) or not isinstance(answer, Iterable):
            raise InputError(
                f"{self.name}.{method} gave {reprlib.repr(answer)}. Return a list of strings."
            )
        texts = list(answer)
        atoms(texts, f"{self.name}.{method}")  # Refuses what cannot be read.
        return sorted(set(texts))

    def _hashable(self, state: Hashable, method: str) -> Hashable:
        try:
            hash(state)
        except TypeError as error:
            raise InputError(
                f"{self.name}.{method} gave a state that is not hashable ({error}). "
                "Use tuples, frozensets or a frozen dataclass."
            ) from error
        if state is None:
            raise InputError(f"{self.name}.{method} gave None. Return the new state.")
        return state


@dataclass(frozen=True)
class ParsedState:
    """A simulator's state, whose strings are parsed once, when they are first needed."""

    value: Hashable
    world: SimulatorWorld = field(compare=False, repr=False)

    @cached_property
    def parsed(self) -> tuple[Scene, dict[int, str]]:
        """The scene, and the simulator's string for each row of its legal actions."""
        step = self.world.checked.step(self.value)
        known = self.world.schema.actions
        for name, *_ in atoms(step.legal, step.place):
            if name not in known:
                raise InputError(
                    f"{step.place}.legal offers the action {name!r}, which was never legal in the "
                    f"demonstrations (they have {', '.join(known)}). Demonstrate on problems "
                    "that offer it, or change --data.test_sizes."
                )
        scene, _, rows = scene_of(step, self.world.schema)
        return scene, dict(zip(rows, step.legal, strict=True))


class SimulatorWorld(World[ParsedState]):
    """A user's simulator, read with the facts and actions of its demonstrations."""

    def __init__(self, simulator: Simulator, schema: FactSchema, sizes: tuple[int, int]) -> None:
        super().__init__(sizes)
        self.simulator = simulator
        self.checked = CheckedSimulator(simulator)
        self.schema = schema

    def problem(self, size: int, rng: np.random.Generator, test: bool = False) -> ParsedState:
        return ParsedState(self.checked.problem(size, rng), self)

    def scene(self, state: ParsedState) -> Scene:
        return state.parsed[0]

    def after(self, state: ParsedState, action: Array) -> ParsedState:
        scene, texts = state.parsed
        return ParsedState(self.checked.after(state.value, texts[scene.position(action)]), self)

    def solved(self, state: ParsedState) -> bool:
        return bool(self.simulator.solved(state.value))

    def step_limit(self, start: ParsedState) -> int:
        return self.checked.step_limit(start.value)


def try_out(world: SimulatorWorld, sizes: Iterable[int]) -> list[str]:
    """Make a few random moves at each size, so that a fault shows before the fit and not after.

    Returns:
        A note if the simulator has facts that the demonstrations lack.
    """
    rng = np.random.default_rng(0)
    names: set[str] = set()
    for size in sorted(set(sizes)) * _TRIAL_PROBLEMS:
        state = world.problem(size, rng)
        for _ in range(min(world.step_limit(state), _TRIAL_MOVES)):
            step = world.checked.step(state.value)
            names.update(name for name, *_ in atoms(step.facts, step.place))
            action = rng.choice(world.scene(state).legal)
            world.checked.check_move(state.value, step, rng.choice(step.legal).item())
            state = world.after(state, action)
            if world.solved(state):
                break
    if unknown := sorted(names.difference(world.schema.facts)):
        return [f"No rule can use facts that the demonstrations lack: {', '.join(unknown)}."]
    return []
