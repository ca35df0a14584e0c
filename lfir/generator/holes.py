"""Scores each token of the grammar at a hole, against the residual that has arrived there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import torch
from torch import Tensor

from lfir.generator.scores import DEPTH, Chains, joined, literal_scores, scale_scores
from lfir.logic.grammar import Grammar
from lfir.logic.tokens import EARLIER, JOIN, PAIR, Token

FIGURES = 4 + 2 * DEPTH
"""Per token: the three of `literal_scores`, two for each length of chain, and the hole's own."""
_CHAIN_FIGURES = slice(3, 3 + 2 * DEPTH)
_HOLES_AT_ONCE = 16


class Truths(NamedTuple):
    """Some steps' facts as 0 and 1.

    Attributes:
        literals: By the mask of slots that they use, the grammar's literals in its order, each
            (S, N or 1, N or 1).
        present: (S, N) 1 where the object exists.
        followed: The literals on both slots along which chains run, converses included.
        scales: As `literals`, the standardised values of the grammar's scales; 0 where missing.
    """

    literals: Mapping[int, Tensor]
    present: Tensor
    followed: Sequence[int]
    scales: Mapping[int, Tensor]


@dataclass(eq=False)
class Hole:
    """A node to be written.

    Attributes:
        residual: (S, N or 1, N or 1) with an axis of N for each slot in scope.
        reach: By slot, how many relations to look ahead from it.
        outer: A hole from which to take the scores of longer chains.
        chains: By slot, the result of `Chains.scores`.
        table: (V, FIGURES) once the hole is measured.
        denied: The same for a literal under `not`.
        taken: As in a `Residual`, if a scale may stand here.
        earlier: Whether it is for a test of earlier steps.
        joins: (R, R) the score of each join of two of the `followed` relations.
    """

    residual: Tensor
    reach: Mapping[int, int]
    outer: Hole | None = None
    chains: Mapping[int, Tensor] | None = None
    table: Tensor | None = None
    denied: Tensor | None = None
    taken: Tensor | None = None
    earlier: bool = False
    joins: Tensor | None = None


def _ranges(by_mask: Mapping[int, Tensor], start: int) -> dict[int, slice]:
    """The tokens of each mask's literals or scales, from the first of them all."""
    ends = accumulate(map(len, by_mask.values()), initial=start)
    return dict(zip(by_mask, starmap(slice, pairwise(ends)), strict=True))


class Scorer:
    """Fills in holes' tables (V, FIGURES). `blank` is one without any evidence."""

    def __init__(self, grammar: Grammar, truths: Truths) -> None:
        self.grammar = grammar
        self.truths = truths
        self.blank = truths.present.new_zeros(len(grammar.tokens), FIGURES)
        self._tokens = _ranges(truths.literals, len(grammar.tokens) - len(grammar.literals))
        self._scales = _ranges(truths.scales, min(grammar.scales, default=0))
        # Outcomes are tokens for tests of the past alone, and must not lend their scores to others.
        self._present_step, self._events = (
            torch.as_tensor(grammar.allowed[hole]).to(self.blank)[:, None]
            for hole in (PAIR, EARLIER + 3)
        )

        self._chains = None
        if truths.followed:
            relations = truths.literals[3][list(truths.followed)]
            self._chains = Chains(relations, truths.literals[1][..., 0], truths.present)
        forward = [self._tokens[3].start + number for number in truths.followed]
        self._guards = {0: forward, 1: [grammar.converse(token) for token in forward]}

    def values(self, token: int) -> Tensor:
        """(S, N or 1, N or 1) those of a literal or a scale; 1 for `true`."""
        for ranges, by_mask in (
            (self._tokens, self.truths.literals),
            (self._scales, self.truths.scales),
        ):
            for mask, some in ranges.items():
                if some.start <= token < some.stop:
                    return by_mask[mask][token - some.start]
        return self.blank.new_ones(1, 1, 1)

    def everyone(self, residual: Tensor) -> Tensor:
        """(S, N, 1) each step's residual, shared out among its objects."""
        present = self.truths.present[..., None]
        return residual.sum((1, 2), keepdim=True) * present / present.sum(1, True).clamp(min=1)

    def guard(self, hole: Hole, quantifier: Token) -> Tensor:
        """More neighbours make `exists` likelier to hold, and `forall` less so."""
        table = self.blank.clone()
        (slot,) = quantifier.args
        if hole.chains and slot in hole.chains:
            scores = hole.chains[slot]
            sign = 1 if quantifier.kind == "exists" else -1
            table[self._guards[slot], :2] = sign * scores[:, :1]
            table[self._guards[slot], _CHAIN_FIGURES] = scores[:, 1:]
        return table

    def first_link(self, hole: Hole) -> Tensor:
        table = self.blank.clone()
        table[self._guards[0], :2] = self._joins(hole).amax(1, keepdim=True)
        return table

    def _joins(self, hole: Hole) -> Tensor:
        if hole.joins is None:
            relations = self.truths.literals[3][list(self.truths.followed)]
            pushed = joined(hole.residual, relations)
            hole.joins = literal_scores(pushed.flatten(1), relations.flatten(1))[0, ..., 1]
        return hole.joins

    def measure(self, holes: Sequence[Hole]) -> None:
        waiting = [hole for hole in dict.fromkeys(holes) if hole.table is None]
        if outer := [hole.outer for hole in waiting if hole.outer]:
            self.measure(outer)
        alike = defaultdict(list)
        for hole in waiting:
            if hole.table is None:
                alike[hole.residual.shape, *hole.reach.items()].append(hole)
        for some in alike.values():
            size = 1 if DEPTH in some[0].reach.values() and self._chains else _HOLES_AT_ONCE
            for start in range(0, len(some), size):
                self._measure_alike(some[start : start + size])

    def _measure_alike(self, holes: Sequence[Hole]) -> None:
        index = self.grammar.index
        residuals = torch.stack([hole.residual for hole in holes])  # (K, S, N or 1, N or 1)
        by_slot = {0: residuals.sum(3), 1: residuals.sum(2)}
        by_mask = [by_slot[0].sum(2), by_slot[0], by_slot[1], residuals]
        tables = self.blank.repeat(len(holes), 1, 1)
        denied = torch.zeros_like(tables)
        for mask, truth in self.truths.literals.items():
            if len(truth) and truth[0].numel() == by_mask[mask][0].numel():
                scores = literal_scores(by_mask[mask].flatten(1), truth.flatten(1))
                tables[:, self._tokens[mask], :3], denied[:, self._tokens[mask], :3] = scores
        usable = torch.stack([self._events if x.earlier else self._present_step for x in holes])
        tables, denied = tables * usable, denied * usable
        for number, hole in enumerate(holes):
            if JOIN in index and self._chains and len(hole.reach) == 2:
                scores = self._joins(hole)
                tables[number, index[JOIN], :2] = scores.amax()
                denied[number, index[JOIN], :2] = -scores.amin()

        # A token with children has the best of the evidence that awaits them.
        tables[:, index[Token("not")]] = denied.amax(1)
        chains = {slot: self._chain_scores(holes, slot, by_slot[slot]) for slot in holes[0].reach}
        for slot, scores in chains.items():
            if scores.numel():
                strongest = scores[..., 1:].amax(-1).argmax(1, keepdim=True)
                own = scores[..., 0].gather(1, strongest)
                for op, sign in (("exists", 1), ("forall", -1)):
                    token = index[Token(op, None, (slot,))]
                    tables[:, token, :2] = sign * own
                    tables[:, token, _CHAIN_FIGURES] = scores[..., 1:].amax(1)
        if Token("exists") in index and len(self.truths.literals[1]):
            shared = torch.stack([self.everyone(hole.residual) for hole in holes])
            scores = literal_scores(shared.flatten(1), self.truths.literals[1].flatten(1))
            for op in ("exists", "forall"):
                tables[:, index[Token(op)], 3] = scores[..., 1].amax((0, 2))
        for op in ("and", "or"):
            tables[:, index[Token(op)]] = tables.amax(1)
        for number, hole in enumerate(holes):
            for mask, values in self.truths.scales.items():
                cells = by_mask[mask][number].reshape(len(hole.residual), -1)
                if hole.taken is not None and len(values) and values[0].numel() == cells.numel():
                    scores = scale_scores(cells, values.flatten(2), hole.taken)
                    tables[number, self._scales[mask], :3] = scores
        flat = residuals.flatten(1)
        tables[..., -1] = (flat.sum(1) / (flat.norm(dim=1) + 1))[:, None]
        denied[..., -1] = -tables[..., -1]
        for number, hole in enumerate(holes):
            hole.table = tables[number]
            hole.denied = denied[number]
            hole.chains = {slot: x[number] for slot, x in chains.items() if x.numel()}

    def _chain_scores(self, holes: Sequence[Hole], slot: int, residuals: Tensor) -> Tensor:
        if self._chains is None:
            return residuals.new_zeros(0)
        length = holes[0].reach[slot]
        scores = self._chains.scores(residuals, length)
        for number, hole in enumerate(holes):
            if hole.outer and hole.outer.chains:  # The longest chains are too slow to score again.
                scores[number, :, 1 + 2 * length :] = hole.outer.chains[slot][:, 1 + 2 * length :]
        return scores
