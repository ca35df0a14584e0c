"""Lays a sample of a problem's steps out as the dense tensors that the evidence is measured on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lfir.choice.problem import Problem
from lfir.generator.evidence import Evidence, Residual, Truths
from lfir.logic.formula import Action, Literal, Rule, free
from lfir.logic.grammar import Grammar
from lfir.logic.packed import Array
from lfir.logic.predicates import Fact
from lfir.logic.states import evaluate

_MOST_STEPS = 2048
_MOST_CELLS = 8_000_000  # Over all literals.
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
        literals = {mask: [x for x in grammar.literals if free(x) == mask] for mask in range(4)}
        cells = sum(len(x) * states.objects ** mask.bit_count() for mask, x in literals.items())
        limit = min(_MOST_STEPS, _MOST_CELLS // max(cells, 1))
        limit = min(limit, _MOST_PAIRS // states.objects**2) if literals[3] else limit
        self.steps = _draw(problem.visits, max(limit, 1), rng)

        present = self._dense(states.present[None, :, None], 1)[0]
        slots = [present.new_ones(1, 1, 1), present, present.mT, present * present.mT]
        truths = {
            mask: self._dense([evaluate(x, states) for x in some], mask) * slots[mask]
            for mask, some in literals.items()
        }
        followed = _followed(literals[3], rng) if grammar.quantifies else []
        self.truths = Truths(truths, present[..., 0], followed)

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

    def residual(self, values: Array, actions: Sequence[Action]) -> Residual:
        """A residual (P,) per visit, for some actions, summed over their further arguments."""
        options = self.problem.options
        where = options.indices(self.steps)
        row = np.repeat(np.arange(len(self.steps)), np.diff(options.starts)[self.steps])
        values = values[where] / self.problem.visits[self.steps][row]
        found = {}
        for action in actions:
            own = np.isin(where, options.groundings[action].where, kind="table")
            shape = [self.problem.states.objects if action.arity > x else 1 for x in (0, 1)]
            first, second = options.args[where[own], :2].T.astype(int) % np.c_[shape]
            cell = (row[own] * shape[0] + first) * shape[1] + second
            some = values[own]
            if action in options.graded:  # Its residual is in other units than a chance.
                some = some * self.problem.fires(Rule(action)).dense(len(options))[where[own]]
                some = some / (2 * some.std() or 1.0)
            total = np.bincount(cell, some, len(self.steps) * shape[0] * shape[1])
            dense = torch.as_tensor(total.reshape(-1, *shape), dtype=torch.float32)
            found[self.grammar.head(action)] = dense.to(self.device)
        return found

    def evidence(self, residuals: Sequence[Residual]) -> Evidence:
        with torch.autocast(self.device.type, enabled=False):
            return Evidence(self.grammar, self.truths, residuals)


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
