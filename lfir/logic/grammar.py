"""Rules as pre-order token sequences, and the mask that keeps every sample valid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Action, Formula, Junction, Literal, Quantified, Rule
from lfir.logic.packed import Array
from lfir.logic.terms import Predicate
from lfir.logic.vocabulary import Vocabulary, family

# What a hole expects. 0 to 3 are formulas, by the mask of slots in scope.
GUARD = 4
ROOT = 5
HOLES = 6
KINDS = ("action", "literal", "true", "not", "and", "or", "exists", "forall")
MAX_LENGTH = 24
_ARITY = {"action": 1, "not": 1, "and": 2, "or": 2, "exists": 2, "forall": 2}
_PRIOR = {"literal": 5.0, "and": 2.0}


class Token(NamedTuple):
    """A node. A quantifier's children are its guard (a relation, or true) and its body.

    `args` holds a literal's slots, an action's, or a quantifier's kept slot; a quantifier that
    keeps none ranges over all objects in slot 0.
    """

    kind: str
    predicate: Predicate | None = None
    args: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return " ".join(self.predicate.names) if self.predicate else self.kind


class Grammar:
    """The tokens for one vocabulary. Its trees are about an action's first two arguments.

    Attributes:
        length: The most tokens in a tree.
        allowed: (HOLES, V) which tokens may fill which hole.
        arity: (V,) children per token.
        children: (HOLES, V, 2) the holes that a token opens, -1 for none.
        prior: (HOLES, V) log-probabilities that are uniform within each kind of token.
    """

    def __init__(self, vocabulary: Vocabulary, actions: Sequence[Action], nodes: int = 12) -> None:
        self.length = min(nodes + 2, MAX_LENGTH)
        self.literals = vocabulary.in_scope[3]
        self.quantifies = vocabulary.relational
        self._actions = {_head(action): action for action in actions}
        self.tokens = [Token(kind) for kind in ("true", "not", "and", "or")]
        if self.quantifies:
            kept: list[tuple[int, ...]] = [(), (0,), (1,)]
            self.tokens += [Token(op, None, args) for op in ("exists", "forall") for args in kept]
        self.tokens += [_head(action) for action in actions]
        self.tokens += [Token("literal", x.predicate, x.args) for x in self.literals]
        self.index = {token: number for number, token in enumerate(self.tokens)}
        self.arity = np.array([_ARITY.get(token.kind, 0) for token in self.tokens])
        self.allowed = np.array([[_fills(t, hole) for t in self.tokens] for hole in range(HOLES)])
        self.prior = np.stack([self._prior(row) for row in self.allowed])
        self.children = np.full((HOLES, len(self.tokens), 2), -1)
        for hole, token in np.argwhere(self.allowed):
            holes = self._holes(token, hole)
            self.children[hole, token, : len(holes)] = holes
        self._families: dict[Predicate, list[Predicate]] = {}
        for literal in self.literals:
            self._families.setdefault(family(literal.predicate), []).append(literal.predicate)

    def _prior(self, allowed: Array) -> Array:
        kinds = np.array([KINDS.index(token.kind) for token in self.tokens])
        share = np.array([_PRIOR.get(token.kind, 1.0) for token in self.tokens])
        share /= np.maximum(np.bincount(kinds, allowed)[kinds], 1)
        return np.log(np.where(kinds == KINDS.index("true"), 0.3, 1) * share)

    def _holes(self, token: int, hole: int) -> tuple[int, ...]:
        """What the token's children expect, when it fills `hole`."""
        kind, _, args = self.tokens[token]
        if kind == "action":
            return ((1 << len(args)) - 1,)
        if kind in ("exists", "forall"):
            return (GUARD, 3) if args else (1, 1)
        return (hole,) * _ARITY.get(kind, 0)

    def decode(self, tokens: Sequence[int]) -> Rule:
        stream = (self.tokens[token] for token in tokens)
        return Rule(self._actions[next(stream)], _build(stream))

    def encode(self, rule: Rule) -> list[int] | None:
        """The rule's tokens, thresholds moved to the nearest on offer. None if it has none."""
        if not f.is_narrow(rule.body):
            return None
        tokens = [
            self.index.get(token, -1) for token in (_head(rule.action), *self._spell(rule.body))
        ]
        return (
            tokens if len(tokens) <= self.length and -1 not in tokens and not rule.scale else None
        )

    def head(self, action: Action) -> int:
        """An action's token."""
        return self.index[_head(action)]

    def converse(self, token: int) -> int:
        """A relation's token with the arguments exchanged. A symmetric one is its own."""
        literal = self.tokens[token]
        return self.index.get(literal._replace(args=literal.args[::-1]), token)

    def opening(self, rule: Rule, rng: np.random.Generator) -> list[int] | None:
        """The tokens of a rule up to a random hole, where a part is to be regrown or one added.

        Parts are reordered so that all the rest of the rule comes before that hole.
        """
        if self.encode(rule) is None:
            return None
        tokens = [self.index[x] for x in (_head(rule.action), *self._open(rule.body, rng))]
        return tokens if len(tokens) < self.length else None

    def _open(self, formula: Formula, rng: np.random.Generator) -> Iterator[Token]:
        if isinstance(formula, Literal) or not f.children(formula) or rng.random() < 0.35:
            if rng.random() < 0.5:
                yield from [Token("and" if rng.random() < 0.7 else "or"), *self._spell(formula)]
        elif isinstance(formula, Junction):
            *others, last = (formula.parts[i] for i in rng.permutation(len(formula.parts)))
            for part in others:
                yield from [Token(formula.op), *self._spell(part)]
            yield from self._open(last, rng)
        else:
            tokens, rest = self._quantifier(formula)
            yield from [*tokens, *self._open(rest, rng)]

    def _quantifier(self, formula: Quantified) -> tuple[list[Token], Formula]:
        """Its token and those of its guard, and the rest of its body."""
        guard, rest = f.split_guard(formula)
        if guard is None or f.free(guard) != f.free(formula.body):
            guard = None
            rest = formula.body
        own = Token(formula.op, None, (1 - formula.var,) if f.free(formula) else ())
        return [own, *self._spell(guard or f.TRUE)], rest

    def _spell(self, formula: Formula) -> Iterator[Token]:
        if isinstance(formula, Literal):
            yield from self._spell_literal(formula)
        elif isinstance(formula, Junction):
            if not formula.parts:
                yield from [Token("not")] * (formula == f.FALSE) + [Token("true")]
            for index, part in enumerate(formula.parts, 1):
                yield from [Token(formula.op)] * (index < len(formula.parts))
                yield from self._spell(part)
        else:
            tokens, rest = self._quantifier(formula)
            yield from [*tokens, *self._spell(rest)]

    def _spell_literal(self, literal: Literal) -> Iterator[Token]:
        predicate, args, negated = literal
        if Token("literal", predicate, args) not in self.index:
            kin = self._families.get(family(predicate), [predicate])
            if wanted := _bound(predicate):
                predicate = min(kin, key=lambda other: _distance(other, wanted))
                negated ^= (">" in (_bound(predicate) or wanted).op) != (">" in wanted.op)
            else:
                predicate = kin[0]
                args = tuple(sorted(args))
        yield from [Token("not")] * negated + [Token("literal", predicate, args)]


def _bound(predicate: Predicate) -> p.Compare | None:
    """The comparison with a threshold that a predicate makes, now or in the past."""
    if isinstance(predicate, p.Past) and isinstance(predicate.test, Literal):
        return _bound(predicate.test.predicate)
    return predicate if isinstance(predicate, p.Compare) and predicate.op != "=" else None


def _distance(predicate: Predicate, wanted: p.Compare) -> tuple[float, bool]:
    bound = _bound(predicate) or wanted
    return abs(bound.value - wanted.value), bound.op != wanted.op


def _head(action: Action) -> Token:
    return Token("action", p.Fact(action.name), (0, 1)[: action.arity])


def _fills(token: Token, hole: int) -> bool:
    if hole == ROOT or token.kind == "action":
        return hole == ROOT and token.kind == "action"
    if hole == GUARD:
        return token.kind == "true" or (token.kind == "literal" and len(token.args) == 2)
    return all(hole >> slot & 1 for slot in token.args)


def _build(stream: Iterator[Token]) -> Formula:
    kind, predicate, args = next(stream)
    if predicate:
        return Literal(predicate, args)
    if kind == "true":
        return f.TRUE
    first = _build(stream)
    if kind == "not":
        return f.negate(first)
    if kind in ("and", "or"):
        return f.join(kind, [first, _build(stream)])
    return f.guarded(kind, 1 - args[0] if args else 0, first, _build(stream))


class Cursor:
    """Where each tree of a batch stands while it is written in pre-order."""

    def __init__(self, grammar: Grammar, batch: int) -> None:
        self.grammar = grammar
        self.length = 0
        self._stack = np.zeros((batch, MAX_LENGTH + 2, 4), np.int64)  # hole, parent, depth, side
        self._stack[:, 0, 0] = ROOT
        self.open = np.ones(batch, np.int64)

    def top(self) -> Array:
        """(B, 4) the next hole: what it expects, its parent's position, depth, and child number."""
        return self._stack[np.arange(len(self.open)), np.maximum(self.open - 1, 0)]

    def mask(self) -> Array:
        """(B, V) tokens that fit the hole and leave room to close the tree."""
        return self.grammar.allowed[self.top()[:, 0]] & (self.grammar.arity <= self.room()[:, None])

    def room(self) -> Array:
        """(B,) how many children the next node may have."""
        return np.where(self.open > 0, self.grammar.length - self.length - self.open, 2)

    def write(self, tokens: Array) -> None:
        """Fill each tree's next hole. Finished trees are left alone."""
        hole, _, depth, _ = self.top().T
        children = self.grammar.children[hole, tokens]
        live = self.open > 0
        self.open -= live
        for side in (1, 0):
            rows = np.flatnonzero(live & (children[:, side] >= 0))
            entry = (children[rows, side], self.length, depth[rows] + 1, side)
            self._stack[rows, self.open[rows]] = np.stack(np.broadcast_arrays(*entry), axis=1)
            self.open[rows] += 1
        self.length += 1

    def keep(self, rows: Array) -> None:
        self._stack = self._stack[rows]
        self.open = self.open[rows]
