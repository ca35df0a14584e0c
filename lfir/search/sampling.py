"""Connects one search with the generator: what to sample for, and what to learn."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch

from lfir.choice.problem import Fit, Problem
from lfir.generator.batches import TreeBatch, tree_batch
from lfir.generator.evidence import Evidence, Prefix
from lfir.generator.generator import Generator
from lfir.generator.symbols import Spelling, spell
from lfir.generator.windows import Windows
from lfir.generator.writing import sample_uniformly
from lfir.logic.formula import Rule, negate
from lfir.logic.grammar import Grammar
from lfir.logic.packed import Array
from lfir.logic.predicates import OfPast
from lfir.logic.vocabulary import Vocabulary
from lfir.search.proposals import Sampled
from lfir.search.residuals import DenseSteps
from lfir.search.search import Search
from lfir.search.windows import WindowMaker

_MOST_ACTIONS = 12  # Those whose evidence a round measures.
_TREES_PER_RULE = 32  # For so many trees, one more of the current rules is regrown,
_REGROWN = 14  # in so many of them.
_TOP_K = 2
_LESSON_WINDOWS = 4
_PULL = 0.5  # How much a tree's gain elsewhere counts in ranking it for a window.
_TAUGHT = 6
_WORTH_TEACHING = 15.0  # Nats. Trees that gain less may be noise.
_ALIKE = 0.7  # The correlation of per-step gains above which a tree is a near copy.


class TreeSampler:
    def __init__(
        self,
        problem: Problem,
        vocabulary: Vocabulary,
        episode: Array,
        nodes: int = 12,
        scaled: bool = True,
    ) -> None:
        self.problem = problem
        self.grammar = Grammar(vocabulary, problem.actions, nodes, scaled)
        self._episode = episode
        self._steps: DenseSteps | None = None
        self.trees: list[list[int]] = []
        self._evidence: Evidence | None = None

    @classmethod
    def of(cls, search: Search, episode: Array | None = None) -> "TreeSampler":
        """Within a search's limits. Windows keep to `episode` (S,), by default its steps' own."""
        problem, settings = search.problem, search.settings
        episode = problem.states.episode if episode is None else episode
        return cls(problem, search.vocabulary, episode, settings.max_nodes, settings.scaled)

    @cached_property
    def spelling(self) -> Spelling:
        return spell(self.grammar)

    @cached_property
    def windows(self) -> WindowMaker:
        return WindowMaker(self.problem, self.grammar, self._episode)

    def _starts(self, p: Array, count: int, rng: np.random.Generator) -> Array:
        """Window starts, drawn in proportion to how badly the policy explains the step."""
        miss = self.problem.options.per_step(self.problem.counts * (1.001 - p))
        return rng.choice(len(miss), count, p=miss / miss.sum())

    def propose(
        self, generator: Generator | None, fit: Fit, count: int, rng: np.random.Generator
    ) -> Sampled:
        """Rules from the generator, or from the grammar's prior if there is none."""
        if not count:
            return Sampled()
        old = [i for i in rng.permutation(len(fit.rules)) if self._regrowable(fit.rules[i])]
        old = old[: min(count // _TREES_PER_RULE, 6)]
        openings: list[Prefix] = []
        for number, index in enumerate(old, 1):
            for _ in range(_REGROWN):
                if tokens := self.grammar.opening(fit.rules[index], rng):
                    openings.append((number, *tokens))
        openings += [(0,)] * (count - len(openings))

        if generator is None:
            trees = sample_uniformly(self.grammar, openings, rng).trees
        else:
            self._evidence = self.evidence(fit, old, generator.start.device, rng)
            windows = self.windows_for(
                self.problem.distribution.chances(fit.point.policy), count, rng
            )
            trees = generator.sample(self._evidence, self.spelling, windows, openings, rng).trees
        fresh: list[Rule] = []
        regrown: dict[Rule, list[Rule]] = {}
        drawn = zip((opening[0] for opening in openings), map(tuple, trees), strict=True)
        for number, tree in dict.fromkeys(drawn):
            rule = self.grammar.decode(tree)
            before = fit.rules[old[number - 1]] if number else None
            if before and not (before.scale or rule.scale):
                regrown.setdefault(before, []).append(rule)
            elif rule.scale:
                fresh.append(self._with_numbers(rule, tree, before))
            else:  # Trees are written for a positive weight, but the opposite may be plainer.
                fresh += [rule, rule._replace(body=negate(rule.body))]
        return Sampled(fresh, regrown)

    def _with_numbers(self, rule: Rule, tree: Sequence[int], before: Rule | None) -> Rule:
        """A regrown rule that has kept its scale of the past keeps that scale's fitted rates."""
        if not (before and before.scale and rule.scale and isinstance(rule.scale.quantity, OfPast)):
            return rule
        if (self.grammar.encode(before) or tree)[1] != tree[1]:
            return rule
        kept: Any = before.scale.quantity
        quantity = replace(kept, test=rule.scale.quantity.test)
        return rule._replace(scale=rule.scale._replace(quantity=quantity))

    def _regrowable(self, rule: Rule) -> bool:
        return not rule.is_intercept and self.grammar.encode(rule) is not None

    def evidence(
        self, fit: Fit, old: Sequence[int], device: torch.device, rng: np.random.Generator
    ) -> Evidence:
        """For the fit's residual, and then for what each of some rules leaves if it is gone."""
        problem = self.problem
        steps = self._dense_steps(device, rng)
        actions = [problem.actions[i] for i in rng.permutation(len(problem.actions))]
        residuals = [steps.residual(problem.residual(fit), actions[:_MOST_ACTIONS], fit.rules)]
        for index in old:
            values = np.sign(fit.weights[index]) * problem.residual(fit, index)
            others = fit.rules[:index] + fit.rules[index + 1 :]
            residuals.append(steps.residual(values, [fit.rules[index].action], others))
        return steps.evidence(residuals)

    def _dense_steps(self, device: torch.device, rng: np.random.Generator) -> DenseSteps:
        """Scales are slow to evaluate, so a table keeps one sample, which no round's seed sets."""
        if self.grammar.quantifies:
            return DenseSteps(self.problem, self.grammar, device, rng)
        if self._steps is None or self._steps.device != device:
            self._steps = DenseSteps(self.problem, self.grammar, device, np.random.default_rng(0))
        return self._steps

    def windows_for(self, p: Array, count: int, rng: np.random.Generator) -> Windows:
        """A window for each of so many trees."""
        made = self.windows(self._starts(p, min(count, 16), rng), p)
        return Windows(*(field[np.arange(count) % len(field)] for field in made))

    def choose_targets(self, fit: Fit, rules: Iterable[Rule]) -> None:
        """Keep a varied few of the best trees, given best first, and what each explains.

        Near copies would crowd out all else, and the generator would learn to write only them.
        """
        self.trees = []
        evidence, self._evidence = self._evidence, None
        if evidence is None:
            return
        self.probabilities = self.problem.distribution.chances(fit.point.policy)
        kept = np.zeros((_TAUGHT, self.problem.options.steps), np.float32)
        directions = np.zeros_like(kept)
        for rule in islice((r for r in rules if r not in fit.rules), 4 * _TAUGHT):
            weight, gains = step_gains(self.problem, fit, rule)
            direction = (gains - gains.mean()) / (np.linalg.norm(gains - gains.mean()) + 1e-9)
            tree = self.grammar.encode(
                rule if weight > 0 or rule.scale else rule._replace(body=negate(rule.body))
            )
            new = (directions @ direction.astype(np.float32)).max() < _ALIKE
            if tree and new and gains.sum() > _WORTH_TEACHING and len(self.trees) < _TAUGHT:
                kept[len(self.trees)] = gains
                directions[len(self.trees)] = direction
                self.trees.append(tree)
        self.gains = kept[: len(self.trees)]
        if self.trees:
            self._found = evidence.along([(0, *tree) for tree in self.trees])

    def best_trees(self, starts: Array) -> Array:
        """(B, K) for each window, the trees that explain it best."""
        steps, real = self.windows.steps(starts)
        local = (self.gains[:, steps] * real).sum(-1).T
        overall = self.gains.mean(1) * real.sum(1, keepdims=True)
        return np.argsort(-(local + _PULL * overall), axis=1, kind="stable")[:, :_TOP_K]

    def batch(self, rng: np.random.Generator, windows: int = _LESSON_WINDOWS) -> TreeBatch:
        starts = self._starts(self.probabilities, windows, rng)
        best = self.best_trees(starts)
        trees = [self.trees[index] for index in best.ravel()]
        tokens = self.windows(starts.repeat(best.shape[1]), self.probabilities)
        return tree_batch(self.grammar, self.spelling, tokens, trees, self._found[best.ravel()])


def step_gains(problem: Problem, fit: Fit, rule: Rule) -> tuple[float, Array]:
    """A rule's weight, and (S,) the log-likelihood that it would add to a fit."""
    options = problem.options
    where = problem.fires(rule).where
    p = fit.point.policy
    if rule.scale or rule.action in options.graded:
        values = problem.fires(rule).dense(len(options))
        curvature = (problem.distribution.centred(values[None], p) ** 2).sum()
        weight = values @ problem.distribution.surprise(p) / (curvature + 1e-300)
        if rule.scale:
            return weight, weight / 2 * options.per_step(values * problem.distribution.surprise(p))
        holds = np.bincount(options.step[where], minlength=options.steps) > 0
        return weight, holds * problem.gains_by_step(p, rule.action, weight)
    mass = np.bincount(options.step[where], p[where], options.steps).clip(0, 1)
    hits = np.bincount(options.step[where], problem.counts[where], options.steps)
    share = np.array([hits.sum(), problem.visits @ mass]) + 0.5
    odds = share / (problem.visits.sum() + 1 - share)
    weight = np.log(odds[0] / odds[1])
    return weight, weight * hits - problem.visits * np.log1p(np.expm1(weight) * mass)
