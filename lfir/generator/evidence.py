"""The evidence for each token at the open node, or hole, of a partly written tree.

The residual is how often each option was chosen, less how often the policy expects. It is pushed
down the tree to the hole: a finished sibling masks it, and a quantifier shares it out among an
object's neighbours. A scale multiplies it, and one of the past pushes it back along the
episode. Each token is then scored by how well it goes with what arrives.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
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

Prefix = tuple[int, ...]
"""The number of a residual, and then the first tokens of a tree."""


class Residual(NamedTuple):
    """What some rules leave unexplained.

    Attributes:
        by_action: By an action's token, (S, N or 1, N or 1) with an axis of N for each argument.
        taken: (S, K) an orthonormal basis of those rules' gradients by step.
        pushed_back: From the tokens of an action and of a scale of the past, to the residual on
            the earlier steps that the scale sums up.
    """

    by_action: Mapping[int, Tensor]
    taken: Tensor
    pushed_back: Callable[[int, int], Tensor]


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
class _Hole:
    """A node to be written.

    Attributes:
        residual: (S, N or 1, N or 1) with an axis of N for each slot in scope.
        reach: By slot, how many relations to look ahead from it.
        outer: A hole from which to take the scores of longer chains.
        chains: By slot, the result of `Chains.scores`.
        table: (V, FIGURES) once the hole is measured.
        denied: The same for a literal under `not`.
        taken: As in `Residual`, if a scale may stand here.
        earlier: Whether it is for a test of earlier steps.
        joins: (R, R) the score of each join of two of the `followed` relations.
    """

    residual: Tensor
    reach: Mapping[int, int]
    outer: _Hole | None = None
    chains: Mapping[int, Tensor] | None = None
    table: Tensor | None = None
    denied: Tensor | None = None
    taken: Tensor | None = None
    earlier: bool = False
    joins: Tensor | None = None


class _Node(NamedTuple):
    """An unfinished node, with the truth values of its first child once that is finished."""

    token: Token
    hole: _Hole
    parent: _Node | None
    first: Tensor | None = None


def _ranges(by_mask: Mapping[int, Tensor], start: int) -> dict[int, slice]:
    """The tokens of each mask's literals or scales, from the first of them all."""
    ends = accumulate(map(len, by_mask.values()), initial=start)
    return dict(zip(by_mask, starmap(slice, pairwise(ends)), strict=True))


class Evidence:
    """Measures holes in batches, and keeps them by prefix, since trees often begin alike."""

    def __init__(self, grammar: Grammar, truths: Truths, residuals: Sequence[Residual]) -> None:
        self.grammar = grammar
        self.truths = truths
        self.residuals = residuals
        self._blank = truths.present.new_zeros(len(grammar.tokens), FIGURES)
        self._places: dict[Prefix, tuple[_Hole, _Node | None]] = {}
        self._roots: dict[int, Tensor] = {}
        self._tokens = _ranges(truths.literals, len(grammar.tokens) - len(grammar.literals))
        self._scales = _ranges(truths.scales, min(grammar.scales, default=0))
        # Outcomes are tokens for tests of the past alone, and must not lend their scores to others.
        self._present_step, self._events = (
            torch.as_tensor(grammar.allowed[hole]).to(self._blank)[:, None]
            for hole in (PAIR, EARLIER + 3)
        )

        self._chains = None
        if truths.followed:
            relations = truths.literals[3][list(truths.followed)]
            self._chains = Chains(relations, truths.literals[1][..., 0], truths.present)
        forward = [self._tokens[3].start + number for number in truths.followed]
        self._guards = {0: forward, 1: [grammar.converse(token) for token in forward]}

    @torch.no_grad()
    def at(self, prefixes: Sequence[Prefix | None]) -> Tensor:
        """(B, V, FIGURES) for the hole that follows each prefix; zeros for None."""
        with torch.autocast(self._blank.device.type, enabled=False):
            self._measure([self._place(x)[0] for x in prefixes if x and len(x) > 1])
            return torch.stack([self._table(x) if x else self._blank for x in prefixes])

    def along(self, trees: Sequence[Prefix]) -> Tensor:
        """(B, L, V, FIGURES) before each token of some whole trees; zeros after their ends."""
        ends = range(1, max(map(len, trees)))
        return torch.stack(
            [self.at([x[:n] if n < len(x) else None for x in trees]) for n in ends], 1
        )

    def _table(self, prefix: Prefix) -> Tensor:
        if len(prefix) == 1:
            return self._root(prefix[0])
        hole, parent = self._place(prefix)
        assert hole.table is not None
        if parent and parent.token.kind in ("exists", "forall") and parent.first is None:
            if parent.token == JOIN:
                return self._first_link(hole)
            if parent.token.args:
                return self._guard(hole, parent.token)
        return hole.table

    def _root(self, number: int) -> Tensor:
        """An action has the best of the evidence that awaits its body."""
        if number not in self._roots:
            actions = list(self.residuals[number].by_action)
            self._roots[number] = self._blank.clone()
            self._roots[number][actions] = self.at([(number, x) for x in actions]).amax(1)
        return self._roots[number]

    def _guard(self, hole: _Hole, quantifier: Token) -> Tensor:
        """More neighbours make `exists` likelier to hold, and `forall` less so."""
        table = self._blank.clone()
        (slot,) = quantifier.args
        if hole.chains and slot in hole.chains:
            scores = hole.chains[slot]
            sign = 1 if quantifier.kind == "exists" else -1
            table[self._guards[slot], :2] = sign * scores[:, :1]
            table[self._guards[slot], _CHAIN_FIGURES] = scores[:, 1:]
        return table

    def _first_link(self, hole: _Hole) -> Tensor:
        table = self._blank.clone()
        table[self._guards[0], :2] = self._joins(hole).amax(1, keepdim=True)
        return table

    def _joins(self, hole: _Hole) -> Tensor:
        if hole.joins is None:
            relations = self.truths.literals[3][list(self.truths.followed)]
            pushed = joined(hole.residual, relations)
            hole.joins = literal_scores(pushed.flatten(1), relations.flatten(1))[0, ..., 1]
        return hole.joins

    # Pushing the residual down

    def _place(self, prefix: Prefix) -> tuple[_Hole, _Node | None]:
        """The hole that follows a prefix, and its parent. A guard's hole is its quantifier's."""
        if prefix not in self._places:
            token = self.grammar.tokens[prefix[-1]]
            if token.kind == "action":
                self._places[prefix] = self._body(prefix[0], prefix[1]), None
            elif token.kind == "scale":
                self._places[prefix] = self._scaled(*prefix)
            elif token.kind in ("literal", "true"):
                truth = self._truth(prefix[-1])
                self._places[prefix] = self._next(self._place(prefix[:-1])[1], truth)
            else:
                hole, parent = self._place(prefix[:-1])
                self._places[prefix] = self._first_child(token, hole), _Node(token, hole, parent)
        return self._places[prefix]

    def _body(self, number: int, action: int) -> _Hole:
        slots = self.grammar.tokens[action].args
        by_action, taken, _ = self.residuals[number]
        if action in by_action:
            return _Hole(by_action[action], dict.fromkeys(slots, DEPTH), taken=taken)
        steps, objects = self.truths.present.shape
        shape = [objects if slot in slots else 1 for slot in (0, 1)]
        return _Hole(self._blank.new_zeros(steps, *shape), {})

    def _scaled(self, number: int, action: int, scale: int) -> tuple[_Hole, _Node | None]:
        """What follows a scale, whose weight has the sign of its score."""
        token, (outer, _) = self.grammar.tokens[scale], self._place((number, action))
        values = self.truths.scales[token.mask][scale - self._scales[token.mask].start]
        residual = outer.residual * values
        sign = 1 if residual.sum() >= 0 else -1
        body = _Hole(sign * residual, dict.fromkeys(outer.reach, 1))
        if token.arity == 1:
            return body, None
        pushed = sign * self.residuals[number].pushed_back(action, scale)
        return _Hole(pushed, {}, earlier=True), _Node(token, body, None)

    def _first_child(self, token: Token, hole: _Hole) -> _Hole:
        if token.kind == "not":
            return _Hole(-hole.residual, {}, table=hole.denied, earlier=hole.earlier)
        if token.kind in ("and", "or") or token.args:
            return hole
        return _Hole(self._everyone(hole.residual), {0: 1})

    def _everyone(self, residual: Tensor) -> Tensor:
        """(S, N, 1) each step's residual, shared out among its objects."""
        present = self.truths.present[..., None]
        return residual.sum((1, 2), keepdim=True) * present / present.sum(1, True).clamp(min=1)

    def _next(self, parent: _Node | None, truth: Tensor) -> tuple[_Hole, _Node | None]:
        """The next hole, once a child of `parent` is finished and has these truth values."""
        assert parent, "the tree is finished"
        kind, _, kept = parent.token
        if kind == "scale":
            return parent.hole, None
        if kind == "not":
            return self._next(parent.parent, 1 - truth)
        if parent.first is not None:
            return self._next(parent.parent, self._value(parent.token, parent.first, truth))

        hole = parent.hole
        if kind in ("and", "or"):
            reach = {slot: min(length, DEPTH - 1) for slot, length in hole.reach.items()}
            child = _Hole(hole.residual * (truth if kind == "and" else 1 - truth), reach, hole)
            child.earlier = hole.earlier
        elif parent.token == JOIN:
            child = _Hole(joined(hole.residual, self._links(truth)), {})
        elif kept:
            new = 1 - kept[0]
            links = truth * self._present(new)
            shares = hole.residual.sum(1 + new, True) / links.sum(1 + new, True).clamp(min=1)
            child = _Hole(shares * links, {new: max(hole.reach.get(kept[0], 0) - 1, 1)})
        else:
            child = _Hole(self._everyone(hole.residual) * truth, {0: DEPTH - 1})
        return child, parent._replace(first=truth)

    def _value(self, token: Token, first: Tensor, second: Tensor) -> Tensor:
        if token.kind in ("and", "or"):
            return (torch.minimum if token.kind == "and" else torch.maximum)(first, second)
        if token == JOIN:
            return (self._links(first) @ self._links(second)).clamp(max=1)
        bound = 1 - token.args[0] if token.args else 0
        guard = first * self._present(bound)
        if token.kind == "exists":
            return (guard * second).amax(1 + bound, True)
        return 1 - (guard * (1 - second)).amax(1 + bound, True)

    def _links(self, truth: Tensor) -> Tensor:
        """(S, N, N) a relation, or `true`, between the objects that exist."""
        return truth * self._present(0) * self._present(1)

    def _truth(self, token: int) -> Tensor:
        for mask, some in self._tokens.items():
            if some.start <= token < some.stop:
                return self.truths.literals[mask][token - some.start]
        return self._blank.new_ones(1, 1, 1)

    def _present(self, slot: int) -> Tensor:
        return self.truths.present.unsqueeze(2 - slot)

    # Scoring the tokens

    def _measure(self, holes: Sequence[_Hole]) -> None:
        waiting = [hole for hole in dict.fromkeys(holes) if hole.table is None]
        if outer := [hole.outer for hole in waiting if hole.outer]:
            self._measure(outer)
        alike = defaultdict(list)
        for hole in waiting:
            if hole.table is None:
                alike[hole.residual.shape, *hole.reach.items()].append(hole)
        for some in alike.values():
            size = 1 if DEPTH in some[0].reach.values() and self._chains else _HOLES_AT_ONCE
            for start in range(0, len(some), size):
                self._measure_alike(some[start : start + size])

    def _measure_alike(self, holes: Sequence[_Hole]) -> None:
        index = self.grammar.index
        residuals = torch.stack([hole.residual for hole in holes])  # (K, S, N or 1, N or 1)
        by_slot = {0: residuals.sum(3), 1: residuals.sum(2)}
        by_mask = [by_slot[0].sum(2), by_slot[0], by_slot[1], residuals]
        tables = self._blank.repeat(len(holes), 1, 1)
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
                    tables[:, index[Token(op, None, (slot,))], :2] = sign * own
                    tables[:, index[Token(op, None, (slot,))], _CHAIN_FIGURES] = scores[
                        ..., 1:
                    ].amax(1)
        if Token("exists") in index and len(self.truths.literals[1]):
            shared = torch.stack([self._everyone(hole.residual) for hole in holes])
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

    def _chain_scores(self, holes: Sequence[_Hole], slot: int, residuals: Tensor) -> Tensor:
        if self._chains is None:
            return residuals.new_zeros(0)
        length = holes[0].reach[slot]
        scores = self._chains.scores(residuals, length)
        for number, hole in enumerate(holes):
            if hole.outer and hole.outer.chains:  # The longest chains are too slow to score again.
                scores[number, :, 1 + 2 * length :] = hole.outer.chains[slot][:, 1 + 2 * length :]
        return scores
