"""Lays a sample of a problem's steps out as the dense tensors that the evidence is measured on."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lfir.choice.problem import Problem
from lfir.generator.evidence import Evidence, Residual
from lfir.generator.holes import Truths
from lfir.logic.formula import Action, Literal, Rule, Slope, free
from lfir.logic.grammar import Grammar
from lfir.logic.packed import Array
from lfir.logic.predicates import Fact, OfPast
from lfir.logic.states import evaluate

_MOST_STEPS = 2048  # Of a relational log, whose chains take most of the time.
_MOST_CELLS = 12_000_000  # Over all literals and scales.
_FURTHEST = 4.0  # Standard deviations, beyond which a quantity is cut off.
_MOST_PAIRS = 100_000  # Of objects, over all steps.
_MOST_RELATIONS = 24
_MOST_REPEATS = 3  # Of a weighted step, on average.


class DenseSteps:
    """Steps drawn by their weight, as many as can be scored in a fraction of a second."""

    def __init__(
        self, problem: Problem, grammar: Grammar, device: torch.device, rng: np.random.Generator
    ) -> None:
        self.problem = problem
        self.grammar = grammar
        self.device = device
        states = problem.states
        self._literals = {x: [y for y in grammar.literals if free(y) == x] for x in range(4)}
        masks = [token.mask for token in grammar.tokens if token.kind in ("literal", "scale")]
        limit = _MOST_CELLS // max(sum(states.objects ** mask.bit_count() for mask in masks), 1)
        limit = min(limit, _MOST_STEPS) if grammar.quantifies else limit
        limit = min(limit, _MOST_PAIRS // states.objects**2) if self._literals[3] else limit
        self.steps = _draw(problem.visits, max(limit, 1), rng)
        self._followed = _followed(self._literals[3], rng) if grammar.quantifies else []

    @cached_property
    def _scales(self) -> dict[int, Tensor]:
        """Kept at half the precision, since a table's steps serve in every round."""
        found: dict[int, list[Array]] = {mask: [] for mask in range(4)}
        for token, scale in self.grammar.scales.items():
            values = self._placed(scale.quantity.evaluate(self.problem.states), scale)
            known = values[np.isfinite(values)]
            values = (values - known.mean()) / (known.std() or 1.0) if len(known) else values
            values = np.nan_to_num(values).clip(-_FURTHEST, _FURTHEST)
            found[self.grammar.tokens[token].mask].append(values.astype(np.float16))
        return {mask: torch.as_tensor(np.array(some)) for mask, some in found.items()}

    def _placed(self, values: Array, scale: Slope) -> Array:
        """(S, N or 1, N or 1) from a value at every step, with an axis for each argument."""
        some = np.moveaxis(values[..., self.steps], -1, 0)
        if len(scale.args) == 2:
            return some if scale.args == (0, 1) else some.swapaxes(1, 2)
        return np.expand_dims(some, [1 + x for x in (0, 1) if x not in scale.args])

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32).to(self.device)

    def _dense(self, packed: Sequence[Array] | Array, mask: int) -> Tensor:
        """(V, S, N or 1, N or 1) from V packed truth values that use the slots of a mask."""
        states = self.problem.states
        shape = [states.objects if mask >> slot & 1 else 1 for slot in (0, 1)]
        bits = np.zeros((len(packed), len(self.steps), *shape), np.uint8)
        shift = (self.steps & 7).astype(np.uint8)[:, None, None]
        for row, words in zip(bits, packed, strict=True):
            octets = np.ascontiguousarray(words).view(np.uint8).transpose(2, 0, 1)
            row[:] = octets[self.steps >> 3] >> shift & 1
        return torch.as_tensor(bits).to(self.device).float()

    def residual(self, values: Array, actions: Sequence[Action], rules: Sequence[Rule]) -> Residual:
        """What some rules leave (P,), for some actions, summed over their further arguments."""
        problem, grammar = self.problem, self.grammar
        options = problem.options
        where = options.indices(self.steps)
        row = np.repeat(np.arange(len(self.steps)), np.diff(options.starts)[self.steps])
        per_visit = values[where] / problem.visits[self.steps][row]
        heads = {grammar.head(action): action for action in actions}
        by_action = {}
        for token, action in heads.items():
            own = np.isin(where, options.groundings[action].where, kind="table")
            shape = [problem.states.objects if action.arity > x else 1 for x in (0, 1)]
            first, second = options.args[where[own], :2].T.astype(int) % np.c_[shape]
            cell = (row[own] * shape[0] + first) * shape[1] + second
            some = per_visit[own]
            if action in options.graded:  # Its residual is in other units than a chance.
                some = some * problem.fires(Rule(action)).dense(len(options))[where[own]]
                some = some / (2 * some.std() or 1.0)
            total = np.bincount(cell, some, len(self.steps) * shape[0] * shape[1])
            by_action[token] = self._tensor(total.reshape(-1, *shape))
        taken = np.zeros((len(self.steps), len(rules) * bool(grammar.scales)))
        for column, rule in zip(taken.T, rules, strict=False):
            column[:] = np.bincount(row, per_visit * problem.fires(rule).dense(len(options))[where])

        def pushed_back(action: int, scale: int) -> Tensor:
            return self._pushed_back(values, heads.get(action), grammar.scales[scale])

        return Residual(by_action, self._tensor(np.linalg.qr(taken)[0]), pushed_back)

    def _pushed_back(self, values: Array, action: Action | None, scale: Slope) -> Tensor:
        states, options, term = self.problem.states, self.problem.options, scale.quantity
        assert isinstance(term, OfPast)
        residual = np.zeros((*[states.objects] * len(scale.args), states.steps))
        if action:
            where, sizes = self.problem.fires(Rule(action))
            objects = (options.args[where, slot] for slot in scale.args)
            np.add.at(residual, (*objects, options.step[where]), values[where] * sizes)
        pushed = np.nan_to_num(self._placed(term.influence(states, residual), scale))
        return self._tensor(pushed / (2 * pushed.std() or 1.0))

    def evidence(self, residuals: Sequence[Residual]) -> Evidence:
        states = self.problem.states
        present = self._dense(states.present[None, :, None], 1)[0]
        slots = [present.new_ones(1, 1, 1), present, present.mT, present * present.mT]
        literals = {
            mask: self._dense([evaluate(x, states) for x in some], mask) * slots[mask]
            for mask, some in self._literals.items()
        }
        scales = {mask: x.to(self.device).float() for mask, x in self._scales.items()}
        truths = Truths(literals, present[..., 0], self._followed, scales)
        with torch.autocast(self.device.type, enabled=False):
            return Evidence(self.grammar, truths, residuals)


def _draw(visits: Array, limit: int, rng: np.random.Generator) -> Array:
    """Evenly spaced visits in a random order of the steps, so that none repeats without need."""
    order = rng.permutation(len(visits))
    total = np.cumsum(visits[order])
    count = int(np.clip(total[-1], 1, min(limit, _MOST_REPEATS * len(visits))))
    return np.sort(order[np.searchsorted(total, (np.arange(count) + 0.5) * total[-1] / count)])


def _followed(relations: Sequence[Literal], rng: np.random.Generator) -> list[int]:
    """As many relations as chains can afford, each with its converse; closures come last."""
    names = list(dict.fromkeys(x.predicate for x in relations))
    rank = {x: rng.random() + (isinstance(x, Fact) and bool(x.closure)) for x in names}
    order = sorted(range(len(relations)), key=lambda i: rank[relations[i].predicate])
    return order[:_MOST_RELATIONS]
