"""Plays a domain's training problems. Keeps the best plan for each, and corrections of mistakes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from lfir.data.demonstrations import Demonstrations, total
from lfir.data.transitions import Practice, Scorer
from lfir.datamodules.facts.scenes import Scene
from lfir.datamodules.facts.schema import FactSchema
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule
from lfir.planning.pddl.world import PddlWorld, Situation, Step
from lfir.planning.rollouts import ROLLOUTS, Play, roll_out
from lfir.planning.search import search

Solved = tuple[Situation, list[Array]]
"""The start of a problem, and a plan for it."""

_MOST_MOVES = 2000
_MOST_CELLS = 6_000_000  # Moves times objects squared.
_MOST_OPTIONS = 300_000
_REMEMBERED_BYTES = 256 << 20
_TEMPERATURES = (0.0, 1.0)
_WALKS = 128
_RECRUITS = 10  # Failed new starts that a round tries to add to the problems in play.
_RESCUES = 10  # Failed plays that a round tries to correct.
_STATES_PER_MOVE = 4  # That a search may visit, for each move that a play may take.
_CORRECTIONS = 3  # From each rescue.
_STEP_WEIGHT = 0.3  # A plan repeats one decision many times, so its steps say less than they seem.
_CORRECTION_WEIGHT = 2.0


class _RememberingWorld(PddlWorld):
    """Rule sets that differ little pass through the same states, so their scenes are kept."""

    def __init__(self, schema: FactSchema) -> None:
        super().__init__(schema)
        self._scenes: dict[Situation, Scene] = {}
        self._bytes = 0

    def scene(self, state: Situation) -> Scene:
        if state not in self._scenes:
            if self._bytes > _REMEMBERED_BYTES:
                self._scenes, self._bytes = {}, 0
            self._scenes[state] = super().scene(state)
            self._bytes += self._scenes[state].legal.nbytes + self.footprint(state)
        return self._scenes[state]


class PddlPractice(Practice):
    """Its effort is counted in moves and states, never in seconds, so that a seed repeats a fit."""

    def __init__(self, schema: FactSchema, given: Sequence[Solved], rounds: int) -> None:
        self.rounds = rounds
        self.world = _RememberingWorld(schema)
        self.given = {start.problem: (start, plan) for start, plan in given}
        self.best = dict(_affordable(self.world, given, ROLLOUTS))
        self.corrections: dict[Situation, Array] = {}

    def _limit(self, start: Situation) -> int:
        return 2 * len(self.given[start.problem][1]) + 10

    def _play(
        self,
        starts: Iterable[Situation],
        score: Scorer,
        rng: np.random.Generator,
        temperature: float = 0.0,
    ) -> dict[Situation, Play]:
        starts = list(starts)
        limits = [self._limit(start) for start in starts]
        plays = roll_out(self.world, starts, score, rng, limits=limits, temperature=temperature)
        return dict(zip(starts, plays, strict=True))

    def _cost(self, start: Situation, plan: list[Array]) -> float:
        """Moves count a little even where they are free."""
        return self.world.cost(start, plan) + 0.01 * len(plan)

    def demonstrations(self) -> Demonstrations:
        plans = [self.world.steps(*solved) for solved in self.best.items()]
        data = self.world.demonstrate([*plans, *([step] for step in self.corrections.items())])
        weight = np.where(data.episode < len(plans), _STEP_WEIGHT, _CORRECTION_WEIGHT)
        return replace(data, weight=weight)

    def play(self, rules: Sequence[WeightedRule], seed: int) -> Array:
        plays = self._play(self.best, partial(total, rules), np.random.default_rng(seed))
        costs = [
            self._cost(start, plan) / self._cost(*self.given[start.problem]) if solved else np.nan
            for start, (plan, _, solved) in plays.items()
        ]
        return np.array(costs)

    def improve(self, rules: Sequence[WeightedRule], rng: np.random.Generator) -> None:
        """Play each problem and some new starts, and search for a way out of the failures."""
        score = partial(total, rules)
        failures = []
        for temperature in _TEMPERATURES:
            for start, play in self._play(self.best, score, rng, temperature).items():
                if play.solved:
                    self._offer(start, play.actions)
                else:
                    failures.append((start, play))
        for index in rng.permutation(len(failures))[:_RESCUES]:
            start, play = failures[index]
            if plan := self._rescue(start, play, score, rng):
                self._offer(start, plan)
        plays = self._play(self._new_starts(rng), score, rng)
        for start in [start for start, play in plays.items() if not play.solved][:_RECRUITS]:
            if plan := self._rescue(start, plays[start], score, rng):
                self._offer(start, plan)

    def _new_starts(self, rng: np.random.Generator) -> list[Situation]:
        """The ends of random walks in the smaller problems. Some may have no plan.

        A coincidence that the rules overlook is commonest, and cheapest to meet, among few objects.
        """
        given = sorted(self.given.values(), key=lambda solved: len(solved[1]))
        smaller = given[: len(given) // 2 + 1]
        drawn = [smaller[index] for index in rng.integers(len(smaller), size=_WALKS)]
        drawn = _affordable(self.world, drawn, _WALKS)
        lengths = [int(rng.integers(2 * len(plan))) + 1 for _, plan in drawn]
        starts = [start for start, _ in drawn]
        walks = roll_out(self.world, starts, partial(total, []), rng, limits=lengths)
        ends = [cast(Situation, walk.end) for walk in walks if not walk.solved]
        return [ends[index] for index in rng.permutation(len(ends))]

    def _rescue(
        self, start: Situation, play: Play, score: Scorer, rng: np.random.Generator
    ) -> list[Array] | None:
        """A plan for a failed play's problem: on from its end, or anew if that is a dead end."""
        most = _STATES_PER_MOVE * self._limit(start)
        if plan := search(self.world, play.end, score, rng, most=most // 2):
            self._correct(cast(Situation, play.end), plan, score)
            return play.actions + plan
        if plan := search(self.world, start, score, rng, most=most):
            self._correct(start, plan, score)
        return plan

    def _offer(self, start: Situation, plan: list[Array]) -> None:
        """A plan replaces one that is no cheaper, and so sheds that one's arbitrary habits."""
        plan = self.world.trim(start, plan, math.inf)
        if self._cost(start, plan) <= self._cost(start, self.best.get(start, plan)):
            self.best[start] = plan

    def _correct(self, start: Situation, plan: list[Array], score: Scorer) -> None:
        """Keep the steps of a plan that the rules were least likely to take."""
        steps: list[Step] = self.world.steps(start, self.world.trim(start, plan, math.inf))
        data = self.world.demonstrate([steps])
        (decision,) = data.decisions
        chances = decision.options.log_softmax(score(data.states, decision.options))
        worst = np.argsort(chances[decision.chosen], kind="stable")[:_CORRECTIONS]
        self.corrections.update(steps[index] for index in worst)


def _affordable(world: PddlWorld, given: Sequence[Solved], most: int) -> list[Solved]:
    """As many as the budget allows, evenly spread over the plans' lengths, and with the longest."""
    ordered = sorted(given, key=lambda solved: -len(solved[1]))
    for count in range(min(len(ordered), most), 0, -1):
        places = np.linspace(0, len(ordered), count, endpoint=False).astype(int)
        some = [ordered[place] for place in places]
        moves = sum(len(plan) for _, plan in some)
        objects = max(len(start.problem.objects) for start, _ in some)
        options = sum(len(plan) * len(world.scene(start).legal) for start, plan in some)
        if moves <= min(_MOST_MOVES, _MOST_CELLS / objects**2) and options <= _MOST_OPTIONS:
            break
    return some
