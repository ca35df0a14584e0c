"""The evidence for each token at the open node, or hole, of a partly written tree.

The residual is how often each option was chosen, less how often the policy expects. It is pushed
down the tree to the hole: a finished sibling masks it, and a quantifier shares it out among an
object's neighbours. A scale multiplies it, and one of the past pushes it back along the
episode. Each token is then scored by how well it goes with what arrives; see `holes`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lfir.generator.holes import Hole, Scorer, Truths
from lfir.generator.scores import DEPTH, joined
from lfir.logic.grammar import Grammar
from lfir.logic.tokens import JOIN, Token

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


class _Node(NamedTuple):
    """An unfinished node, with the truth values of its first child once that is finished."""

    token: Token
    hole: Hole
    parent: _Node | None
    first: Tensor | None = None


class Evidence:
    """Measures holes in batches, and keeps them by prefix, since trees often begin alike."""

    def __init__(self, grammar: Grammar, truths: Truths, residuals: Sequence[Residual]) -> None:
        self.grammar = grammar
        self.truths = truths
        self.residuals = residuals
        self._places: dict[Prefix, tuple[Hole, _Node | None]] = {}
        self._roots: dict[int, Tensor] = {}
        self._scorer = Scorer(grammar, truths)
        self._blank = self._scorer.blank

    @torch.no_grad()
    def at(self, prefixes: Sequence[Prefix | None]) -> Tensor:
        """(B, V, FIGURES) for the hole that follows each prefix; zeros for None."""
        with torch.autocast(self._blank.device.type, enabled=False):
            self._scorer.measure([self._place(x)[0] for x in prefixes if x and len(x) > 1])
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
                return self._scorer.first_link(hole)
            if parent.token.args:
                return self._scorer.guard(hole, parent.token)
        return hole.table

    def _root(self, number: int) -> Tensor:
        """An action has the best of the evidence that awaits its body."""
        if number not in self._roots:
            actions = list(self.residuals[number].by_action)
            self._roots[number] = self._blank.clone()
            self._roots[number][actions] = self.at([(number, x) for x in actions]).amax(1)
        return self._roots[number]

    def _place(self, prefix: Prefix) -> tuple[Hole, _Node | None]:
        """The hole that follows a prefix, and its parent. A guard's hole is its quantifier's."""
        if prefix not in self._places:
            token = self.grammar.tokens[prefix[-1]]
            if token.kind == "action":
                self._places[prefix] = self._body(prefix[0], prefix[1]), None
            elif token.kind == "scale":
                self._places[prefix] = self._scaled(*prefix)
            elif token.kind in ("literal", "true"):
                truth = self._scorer.values(prefix[-1])
                self._places[prefix] = self._next(self._place(prefix[:-1])[1], truth)
            else:
                hole, parent = self._place(prefix[:-1])
                self._places[prefix] = self._first_child(token, hole), _Node(token, hole, parent)
        return self._places[prefix]

    def _body(self, number: int, action: int) -> Hole:
        slots = self.grammar.tokens[action].args
        by_action, taken, _ = self.residuals[number]
        if action in by_action:
            return Hole(by_action[action], dict.fromkeys(slots, DEPTH), taken=taken)
        steps, objects = self.truths.present.shape
        shape = [objects if slot in slots else 1 for slot in (0, 1)]
        return Hole(self._blank.new_zeros(steps, *shape), {})

    def _scaled(self, number: int, action: int, scale: int) -> tuple[Hole, _Node | None]:
        """What follows a scale, whose weight has the sign of its score."""
        token, (outer, _) = self.grammar.tokens[scale], self._place((number, action))
        values = self._scorer.values(scale)
        residual = outer.residual * values
        sign = 1 if residual.sum() >= 0 else -1
        body = Hole(sign * residual, dict.fromkeys(outer.reach, 1))
        if token.arity == 1:
            return body, None
        pushed = sign * self.residuals[number].pushed_back(action, scale)
        return Hole(pushed, {}, earlier=True), _Node(token, body, None)

    def _first_child(self, token: Token, hole: Hole) -> Hole:
        if token.kind == "not":
            return Hole(-hole.residual, {}, table=hole.denied, earlier=hole.earlier)
        if token.kind in ("and", "or") or token.args:
            return hole
        return Hole(self._scorer.everyone(hole.residual), {0: 1})

    def _next(self, parent: _Node | None, truth: Tensor) -> tuple[Hole, _Node | None]:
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
            child = Hole(hole.residual * (truth if kind == "and" else 1 - truth), reach, hole)
            child.earlier = hole.earlier
        elif parent.token == JOIN:
            child = Hole(joined(hole.residual, self._links(truth)), {})
        elif kept:
            new = 1 - kept[0]
            links = truth * self._present(new)
            shares = hole.residual.sum(1 + new, True) / links.sum(1 + new, True).clamp(min=1)
            child = Hole(shares * links, {new: max(hole.reach.get(kept[0], 0) - 1, 1)})
        else:
            child = Hole(self._scorer.everyone(hole.residual) * truth, {0: DEPTH - 1})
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

    def _present(self, slot: int) -> Tensor:
        return self.truths.present.unsqueeze(2 - slot)
