"""Plays a domain's training problems. Keeps the best plan for each, and corrections of mistakes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import cast

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.transitions import Practice, Scorer
from lfir.logic.packed import Array
from lfir.planning.rollouts import ROLLOUTS, roll_out
from lfir.planning.search import search
from lfir.sources.facts.scenes import Scene
from lfir.sources.facts.schema import FactSchema
from lfir.sources.pddl.world import PddlWorld, Situation, Step

Solved = tuple[Situation, list[Array]]
"""The start of a problem, and a plan for it."""

_MOST_MOVES = 2000
_MOST_CELLS = 6_000_000  # Moves times objects squared.
_MOST_OPTIONS = 300_000
_TEMPERATURES = (0.0, 0.0, 1.0)
_RESCUES = 24  # Failed plays that a round tries to correct.
_STATES_PER_MOVE = 4  # That a search may visit, for each move that a play may take.
_CORRECTIONS = 3  # From each rescue.
_STEP_WEIGHT = 0.3  # A plan repeats one decision many times, so its steps say less than they seem.
_CORRECTION_WEIGHT = 2.0


class _RememberingWorld(PddlWorld):
    """Rule sets that differ little pass through the same states, so their scenes are kept."""

    def __init__(self, schema: FactSchema) -> None:
        super().__init__(schema)
        self._scene = lru_cache(15 * _MOST_MOVES)(super().scene)

    def scene(self, state: Situation) -> Scene:
        return self._scene(state)


class PddlPractice(Practice):
    """Its effort is counted in moves and states, never in seconds, so that a seed repeats a fit."""

    def __init__(self, schema: FactSchema, given: Sequence[Solved], rounds: int) -> None:
        self.rounds = rounds
        self.world = _RememberingWorld(schema)
        self.best = dict(_affordable(self.world, given))
        self.corrections: dict[Situation, Array] = {}
        self.starts = list(self.best)
        self.limits = [2 * len(plan) + 10 for plan in self.best.values()]
        self.given_costs = [self._cost(*solved) for solved in self.best.items()]

    def _cost(self, start: Situation, plan: list[Array]) -> float:
        """Moves count a little even where they are free."""
        return self.world.cost(start, plan) + 0.01 * len(plan)

    def demonstrations(self) -> Demonstrations:
        plans = [self.world.steps(*solved) for solved in self.best.items()]
        data = self.world.demonstrate([*plans, *([step] for step in self.corrections.items())])
        weight = np.where(data.episode < len(plans), _STEP_WEIGHT, _CORRECTION_WEIGHT)
        return replace(data, weight=weight)

    def play(self, score: Scorer, seed: int) -> Array:
        plays = roll_out(self.world, self.starts, self.limits, score, np.random.default_rng(seed))
        costs = [
            self._cost(start, play.actions) if play.solved else np.nan
            for start, play in zip(self.starts, plays, strict=True)
        ]
        return np.array(costs) / self.given_costs

    def improve(self, score: Scorer, rng: np.random.Generator) -> None:
        """Play each problem a few times, and search for a way out of some of the failures."""
        failures = []
        for temperature in _TEMPERATURES:
            plays = roll_out(
                self.world, self.starts, self.limits, score, rng, math.inf, temperature
            )
            for start, limit, play in zip(self.starts, self.limits, plays, strict=True):
                if play.solved:
                    self._offer(start, play.actions)
                elif not temperature:
                    failures.append((start, cast(Situation, play.end), limit))
        for index in rng.permutation(len(failures))[:_RESCUES]:
            start, end, limit = failures[index]
            most = _STATES_PER_MOVE * limit
            if plan := search(self.world, end, score, rng, most=most // 2):
                self._correct(end, plan, score)
            elif plan := search(self.world, start, score, rng, most=most):  # It was a dead end.
                self._correct(start, plan, score)
                self._offer(start, plan)

    def _offer(self, start: Situation, plan: list[Array]) -> None:
        """A plan replaces one that is no cheaper, and so sheds that one's arbitrary habits."""
        plan = self.world.trim(start, plan, math.inf)
        if self._cost(start, plan) <= self._cost(start, self.best[start]):
            self.best[start] = plan

    def _correct(self, start: Situation, plan: list[Array], score: Scorer) -> None:
        """Keep the steps of a plan that the rules were least likely to take."""
        steps: list[Step] = self.world.steps(start, self.world.trim(start, plan, math.inf))
        data = self.world.demonstrate([steps])
        (decision,) = data.decisions
        chances = decision.options.log_softmax(score(data.states, decision.options))
        worst = np.argsort(chances[decision.chosen], kind="stable")[:_CORRECTIONS]
        self.corrections.update(steps[index] for index in worst)


def _affordable(world: PddlWorld, given: Sequence[Solved]) -> list[Solved]:
    """As many as the budget allows, evenly spread over the plans' lengths, and with the longest."""
    ordered = sorted(given, key=lambda solved: -len(solved[1]))
    for count in range(min(len(ordered), ROLLOUTS), 0, -1):
        places = np.linspace(0, len(ordered), count, endpoint=False).astype(int)
        some = [ordered[place] for place in places]
        moves = sum(len(plan) for _, plan in some)
        objects = max(len(start.problem.objects) for start, _ in some)
        options = sum(len(plan) * len(world.scene(start).legal) for start, plan in some)
        if moves <= min(_MOST_MOVES, _MOST_CELLS / objects**2) and options <= _MOST_OPTIONS:
            break
    return some
