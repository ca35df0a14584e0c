"""Connects one search with the generator: what to sample for, and what to learn."""

from collections.abc import Iterable

import numpy as np

from lfir.generator.generator import Generator, TreeBatch, sample_uniformly
from lfir.generator.symbols import spell
from lfir.irl.problem import Fit, Problem
from lfir.logic.formula import Rule, negate
from lfir.logic.grammar import Grammar
from lfir.logic.packed import Array
from lfir.logic.vocabulary import Vocabulary
from lfir.search.windows import WindowMaker

_TREES_PER_WINDOW = 8
_TOP_K = 3
_LESSON_WINDOWS = 24
_PULL = 0.5  # How much a tree's gain elsewhere counts in ranking it for a window.
_TAUGHT = 32
_ALIKE = 0.7  # The correlation of per-step gains above which a tree is a near copy.


class TreeSampler:
    def __init__(
        self, problem: Problem, vocabulary: Vocabulary, episode: Array, nodes: int = 12
    ) -> None:
        self.problem = problem
        self.grammar = Grammar(vocabulary, problem.actions, nodes)
        self.spelling = spell(self.grammar)
        self.windows = WindowMaker(problem, self.grammar, episode)
        self.trees: list[list[int]] = []

    def _starts(self, p: Array, count: int, rng: np.random.Generator) -> Array:
        """Window starts, drawn in proportion to how badly the policy explains the step."""
        miss = self.problem.options.per_step(self.problem.counts * (1.001 - p))
        return rng.choice(len(miss), count, p=miss / miss.sum())

    def propose(
        self, generator: Generator | None, fit: Fit, count: int, rng: np.random.Generator
    ) -> list[Rule]:
        """Rules from the generator, or from the grammar's prior if there is none."""
        if not count:
            return []
        if generator is None:
            samples = sample_uniformly(self.grammar, count, rng)
        else:
            p = fit.point.probabilities
            owner = np.arange(count) // _TREES_PER_WINDOW
            windows = self.windows(self._starts(p, owner[-1] + 1, rng), p)
            samples = generator.sample(self.grammar, self.spelling, windows, owner, rng)
        return [self.grammar.decode(tree) for tree in dict.fromkeys(map(tuple, samples.trees))]

    def choose_targets(self, fit: Fit, rules: Iterable[Rule]) -> None:
        """Keep a varied few of the best trees, given best first, and what each explains.

        Near copies would crowd out all else, and the generator would learn to write only them.
        """
        self.trees = []
        self.probabilities = fit.point.probabilities
        kept = np.zeros((_TAUGHT, self.problem.options.steps), np.float32)
        directions = np.zeros_like(kept)
        for rule in rules:
            if rule.is_intercept or rule.scale or len(self.trees) == _TAUGHT:
                continue
            weight, gains = step_gains(self.problem, fit, rule)
            direction = (gains - gains.mean()) / (np.linalg.norm(gains - gains.mean()) + 1e-9)
            tree = self.grammar.encode(
                rule if weight > 0 else rule._replace(body=negate(rule.body))
            )
            if tree and (directions @ direction.astype(np.float32)).max() < _ALIKE:
                kept[len(self.trees)] = gains
                directions[len(self.trees)] = direction
                self.trees.append(tree)
        self.gains = kept[: len(self.trees)]

    def best_trees(self, starts: Array) -> Array:
        """(B, K) for each window, the trees that explain it best."""
        steps, real = self.windows.steps(starts)
        local = (self.gains[:, steps] * real).sum(-1).T
        overall = self.gains.mean(1) * real.sum(1, keepdims=True)
        return np.argsort(-(local + _PULL * overall), axis=1, kind="stable")[:, :_TOP_K]

    def batch(self, rng: np.random.Generator, windows: int = _LESSON_WINDOWS) -> TreeBatch:
        starts = self._starts(self.probabilities, windows, rng)
        best = self.best_trees(starts)
        owner = np.arange(len(starts)).repeat(best.shape[1])
        trees = [self.trees[index] for index in best.ravel()]
        tokens = self.windows(starts, self.probabilities)
        return TreeBatch(self.grammar, self.spelling, tokens, owner, trees)


def step_gains(problem: Problem, fit: Fit, rule: Rule) -> tuple[float, Array]:
    """A rule's weight, and (S,) the log-likelihood that it adds, to the model without it."""
    options = problem.options
    where = problem.fires(rule).where
    index = fit.rules.index(rule) if rule in fit.rules else None
    p = fit.point.probabilities if index is None else problem.without(fit, index)
    mass = np.bincount(options.step[where], p[where], options.steps).clip(0, 1)
    hits = np.bincount(options.step[where], problem.counts[where], options.steps)
    share = np.array([hits.sum(), problem.visits @ mass]) + 0.5
    odds = share / (problem.visits.sum() + 1 - share)
    weight = np.log(odds[0] / odds[1]) if index is None else np.clip(fit.weights[index], -20, 20)
    return weight, weight * hits - problem.visits * np.log1p(np.expm1(weight) * mass)
