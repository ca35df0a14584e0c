"""Windows of consecutive steps as tokens."""

import numpy as np

from lfir.choice.problem import Problem
from lfir.generator.windows import EVIDENCE, STEPS, Windows
from lfir.logic.grammar import Grammar
from lfir.logic.packed import Array
from lfir.logic.tokens import PAIR

FACTS = 4


class WindowMaker:
    def __init__(self, problem: Problem, grammar: Grammar, episode: Array) -> None:
        self.problem = problem
        self.episode = episode
        self.chosen = problem.options.best(problem.counts)
        self.first_literal = len(grammar.tokens) - len(grammar.literals)
        heads = {t.name: i for i, t in enumerate(grammar.tokens) if t.kind == "action"}
        self.heads = np.array([heads.get(action.name, 0) for action in problem.options.actions])
        self.arity = np.array(
            [max(action.arity, problem.options.alternatives) for action in problem.options.actions]
        )
        self.needs = np.array([max(x.args, default=-1) + 1 for x in grammar.literals], int)
        self.now = grammar.allowed[PAIR, self.first_literal :]  # Outcomes come after the choice.
        truths = [problem.states.truth(x.predicate) for x in grammar.literals]
        self.about_objects = [
            (row, x.args, truths[row]) for row, x in enumerate(grammar.literals) if x.args
        ]
        blank = np.zeros(problem.states.words, np.uint64)
        self.plain = np.array([t if t.ndim == 1 else blank for t in truths] or [blank])[
            : len(truths)
        ]
        self.usual = np.bitwise_count(self.plain).sum(1) / problem.states.steps

    def steps(self, starts: Array) -> tuple[Array, Array]:
        """(B, STEPS) the steps of each window, and which of them lie within its episode."""
        wanted = starts[:, None] + np.arange(STEPS)
        steps = np.minimum(wanted, len(self.episode) - 1)
        return steps, (wanted == steps) & (self.episode[steps] == self.episode[starts, None])

    def __call__(self, starts: Array, probabilities: Array) -> Windows:
        steps, real = self.steps(starts)
        steps, chosen = steps.ravel(), self.chosen[steps.ravel()]
        kind = self.problem.options.kind[chosen]
        holds, expected = self._facts(steps, probabilities)
        surprise = np.where(self.now & (self.needs <= self.arity[kind, None]), holds - expected, 0)
        picked = np.argsort(-np.abs(surprise), axis=1, kind="stable")[:, :FACTS]
        token = np.column_stack([self.heads[kind], picked + self.first_literal])
        sign = np.column_stack([np.ones(len(steps)), 2 * np.take_along_axis(holds, picked, 1) - 1])
        size = np.column_stack([1 - probabilities[chosen], np.take_along_axis(surprise, picked, 1)])
        links = np.take_along_axis(self._links(steps, chosen), picked[..., None], 1)
        evidence = np.dstack([sign, size, np.pad(links, ((0, 0), (1, 0), (0, 0)))])
        batch = len(starts)
        per_step = token.shape[1]
        return Windows(
            token.reshape(batch, -1),
            np.tile(np.arange(STEPS).repeat(per_step), (batch, 1)),
            evidence.reshape(batch, -1, EVIDENCE).astype(np.float32),
            real.repeat(per_step, axis=1),
        )

    def _links(self, steps: Array, chosen: Array) -> Array:
        """(steps, literals, 4) the degrees of the chosen action's objects, scaled to -2..2."""
        links = np.zeros((len(steps), len(self.needs), 4))
        words = steps >> 6
        objects = self.problem.options.args[chosen, :2].T
        others = np.maximum(_bit(self.problem.states.present[:, words], steps).sum(0) - 1, 1)
        for row, args, truth in self.about_objects:
            if len(args) == 2:
                ends = [
                    side[:, own, words] for own in objects for side in (truth, truth.swapaxes(0, 1))
                ]
                links[:, row] = (4 * _bit(np.array(ends), steps).sum(1) / others - 2).T
        return links

    def _facts(self, steps: Array, probabilities: Array) -> tuple[Array, Array]:
        """(steps, literals): whether each holds for the chosen action, and the chance of that."""
        options = self.problem.options
        holds = _bit(self.plain[:, steps >> 6], steps).T
        expected = np.tile(self.usual, (len(steps), 1))
        where = options.indices(steps)
        owner = np.repeat(np.arange(len(steps)), np.diff(options.starts)[steps])
        chosen = where == self.chosen[steps][owner]
        for row, args, truth in self.about_objects:
            objects = tuple(options.args[where, slot] for slot in args)
            bits = _bit(truth[(*objects, steps[owner] >> 6)], steps[owner])
            holds[:, row] = bits[chosen]
            expected[:, row] = np.bincount(owner, bits * probabilities[where])
        return holds, expected


def _bit(words: Array, steps: Array) -> Array:
    return (words >> (steps & 63).astype(np.uint64) & np.uint64(1)).astype(float)
