"""Rules as pre-order token sequences, and the mask that keeps every sample valid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic import tokens as t
from lfir.logic.formula import Action, Formula, Junction, Literal, Quantified, Rule, Scale
from lfir.logic.packed import Array
from lfir.logic.terms import Predicate, Term
from lfir.logic.tokens import EARLIER, GUARD, HOLES, JOIN, PAIR, ROOT, TOP, Token, head_token
from lfir.logic.vocabulary import Vocabulary, family

MAX_LENGTH = 24
_PRIOR = {"literal": 5.0, "scale": 5.0, "and": 2.0, "true": 0.3}
_UNKNOWN = Token("unknown")


class Grammar:
    """The tokens for one vocabulary. Its trees are about an action's first two arguments.

    A tree says what a rule is about. The numbers in it are coarse, and the search fits them:
    thresholds, rates, and whether a scale is a slope or a ramp.

    Attributes:
        length: The most tokens in a tree.
        scales: By token, its plainest slope.
        literals: The last tokens, in the order of the slots that they use.
        allowed: (HOLES, V) which tokens may fill which hole.
        arity: (V,) children per token.
        children: (HOLES, V, 2) the holes that a token opens, -1 for none.
        prior: (HOLES, V) log-probabilities that are uniform within each kind of token.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        actions: Sequence[Action],
        nodes: int = 12,
        scaled: bool = True,
    ) -> None:
        self.length = min(nodes + 2, MAX_LENGTH)
        self.quantifies = vocabulary.relational
        self._vocabulary = vocabulary
        self._actions = {head_token(action): action for action in actions}
        self.tokens = [Token(kind) for kind in ("true", "not", "and", "or")]
        if self.quantifies:
            kept: list[tuple[int, ...]] = [(), (0,), (1,)]
            self.tokens += [Token(op, None, args) for op in ("exists", "forall") for args in kept]
        if vocabulary.joins and vocabulary.literals[3] and any(x.arity == 2 for x in actions):
            self.tokens.append(JOIN)
        self.tokens += [head_token(action) for action in actions]
        slopes = t.scales_of(vocabulary, actions) if scaled else []
        self.scales = dict(enumerate(slopes, len(self.tokens)))
        self.tokens += [Token("scale", x.quantity, x.args) for x in slopes]
        sums_up = any(isinstance(x.quantity, p.OfPast) for x in slopes)
        events = vocabulary.events if sums_up else ()
        self.literals = sorted(dict.fromkeys([*vocabulary.in_scope[3], *events]), key=f.free)
        self.tokens += map(_token, self.literals)
        self.index = {token: number for number, token in enumerate(self.tokens)}
        self.arity = np.array([token.arity for token in self.tokens])
        self._kinds = np.array([token.kind for token in self.tokens])
        self.allowed = self._allowed({*map(_token, vocabulary.in_scope[3])}, {*map(_token, events)})
        self.prior = np.stack([self._prior(hole) for hole in range(HOLES)])
        self.children = np.full((HOLES, len(self.tokens), 2), -1)
        for hole, token in np.argwhere(self.allowed & (self.arity > 0)).tolist():
            self.children[hole, token, : self.arity[token]] = t.children(self.tokens[token], hole)
        self._families: dict[Predicate, list[Predicate]] = {}
        for literal in vocabulary.in_scope[3]:
            self._families.setdefault(family(literal.predicate), []).append(literal.predicate)

    def _allowed(self, present: set[Token], events: set[Token]) -> Array:
        kinds = self._kinds
        masks = np.array([token.mask for token in self.tokens])
        now, earlier, join = (
            np.array([x in some for x in self.tokens]) for some in (present, events, {JOIN})
        )
        formulas = now | (~np.isin(kinds, ["action", "scale", "literal"]) & ~join)
        rows = np.tile(formulas, (HOLES, 1))
        rows[GUARD] = (kinds == "true") | (now & (masks == 3))
        rows[ROOT] = kinds == "action"
        rows[TOP:EARLIER] |= kinds == "scale"
        rows[EARLIER:PAIR] = earlier | np.isin(kinds, ["true", "not", "and"])
        rows[[TOP + 3, PAIR]] |= join
        scopes = np.array([t.scope(hole) for hole in range(HOLES)])
        return rows & (masks & ~scopes[:, None] == 0)

    def _prior(self, hole: int) -> Array:
        """A further test of earlier steps is left out about half of the time."""
        shares = _PRIOR | ({"true": 8.0} if EARLIER <= hole < PAIR else {})
        names, kinds = np.unique(self._kinds, return_inverse=True)
        counts = np.maximum(np.bincount(kinds, self.allowed[hole]), 1)
        return np.log([shares.get(name, 1.0) for name in names] / counts)[kinds]

    def decode(self, tokens: Sequence[int]) -> Rule:
        stream = (self.tokens[token] for token in tokens)
        action = self._actions[next(stream)]
        if scale := self.scales.get(tokens[1]):
            if isinstance(next(stream).predicate, p.OfPast):
                scale = t.narrowed(scale, _build(stream), self._vocabulary)
            return Rule(action, _build(stream), scale)
        return Rule(action, _build(stream))

    def encode(self, rule: Rule) -> list[int] | None:
        """The rule's tokens, numbers moved to the nearest on offer. None if it has none."""
        spelt = [head_token(rule.action), *self._spell_scale(rule.scale), *self._spell(rule.body)]
        tokens, holes = [self.index.get(token, -1) for token in spelt], [ROOT]
        for token in tokens:
            if token < 0 or not self.allowed[hole := holes.pop(), token]:
                return None
            holes += [x for x in self.children[hole, token, ::-1] if x >= 0]
        return tokens if len(tokens) <= self.length else None

    def head(self, action: Action) -> int:
        """An action's token."""
        return self.index[head_token(action)]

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
        scale = self._spell_scale(rule.scale)
        cut = rng.integers(1 + min(len(scale), 2))  # Before the scale, its test, or the body.
        rest = self._open(rule.body, rng) if rule.body != f.TRUE else ()
        kept = [*scale, *rest] if cut == min(len(scale), 2) else scale[:cut]
        tokens = [self.index[x] for x in (head_token(rule.action), *kept)]
        waiting = 1 + sum(self.arity[tokens] - 1)
        return tokens if len(tokens) + waiting <= self.length else None

    def _open(self, formula: Formula, rng: np.random.Generator) -> Iterator[Token]:
        whole = isinstance(formula, Literal) or not f.children(formula) or _is_join(formula)
        if whole or rng.random() < 0.35:
            if rng.random() < 0.5:
                yield from [Token("and" if rng.random() < 0.7 else "or"), *self._spell(formula)]
        elif isinstance(formula, Junction):
            *others, last = (formula.parts[i] for i in rng.permutation(len(formula.parts)))
            for part in others:
                yield from [Token(formula.op), *self._spell(part)]
            yield from self._open(last, rng)
        elif isinstance(formula, Quantified):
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
        elif _is_join(formula):
            yield from self._spell_join(formula)
        elif f.is_narrow(formula):
            tokens, rest = self._quantifier(formula)
            yield from [*tokens, *self._spell(rest)]
        else:
            yield _UNKNOWN

    def _spell_join(self, formula: Quantified) -> list[Token]:
        denied = formula.op == "forall"
        parts = f.parts_of("and", f.negate(formula.body) if denied else formula.body)
        sides = {f.free(x): x for x in parts if isinstance(x, Literal) and not x.negated}
        if len(parts) != 2 or sides.keys() != {5, 6}:
            return [_UNKNOWN]
        relations = f.moved(sides[5], 2, 1), f.moved(sides[6], 2, 0)
        return [*[Token("not")] * denied, JOIN, *(y for x in relations for y in self._spell(x))]

    def _spell_scale(self, scale: Scale | None) -> list[Token]:
        """The nearest token, and for a scale of the past what its test has beyond that token's."""
        if scale is None:
            return []
        wanted = scale.quantity
        if not isinstance(wanted, p.OfPast):
            return [Token("scale", wanted, scale.args)]
        parts = f.parts_of("and", p.applied(wanted, scale.args))
        found = []
        for number, (quantity, args, _) in self.scales.items():
            if isinstance(quantity, p.OfPast) and _outline(quantity) == _outline(wanted):
                own = f.parts_of("and", p.applied(quantity, args))
                if args == scale.args and {*own} <= {*parts}:
                    rest = [part for part in parts if part not in own]
                    apart = sum(abs(vars(quantity)[x] - vars(wanted)[x]) for x in _rates(wanted))
                    found.append((len(rest), apart, number, rest))
        if not found:
            return [_UNKNOWN]
        *_, number, rest = min(found)
        return [self.tokens[number], *self._spell(f.join("and", rest))]

    def _spell_literal(self, literal: Literal) -> Iterator[Token]:
        predicate, args, negated = literal
        if Token("literal", predicate, args) not in self.index:
            kin = self._families.get(family(predicate), [predicate])
            if wanted := _bound(predicate):
                predicate = min(kin, key=lambda other: _distance(other, wanted))
                negated ^= (">" in (_bound(predicate) or wanted).op) != (">" in wanted.op)
            else:
                predicate = min(kin, key=lambda x: abs(_span(x) - _span(predicate)))
                args = tuple(sorted(args))
        yield from [Token("not")] * negated + [Token("literal", predicate, args)]


def _bound(predicate: Predicate) -> p.Compare | None:
    """The comparison with a threshold that a predicate makes, now or in the past."""
    if isinstance(predicate, p.Past) and isinstance(predicate.test, Literal):
        return _bound(predicate.test.predicate)
    return predicate if isinstance(predicate, p.Compare) and predicate.op != "=" else None


def _span(predicate: Predicate) -> float:
    return predicate.span if isinstance(predicate, p.Past) else 0.0


def _distance(predicate: Predicate, wanted: p.Compare) -> tuple[float, bool]:
    bound = _bound(predicate) or wanted
    return abs(bound.value - wanted.value), bound.op != wanted.op


def _token(literal: Literal) -> Token:
    return Token("literal", literal.predicate, literal.args)


def _is_join(formula: Formula) -> bool:
    return isinstance(formula, Quantified) and f.free(formula) == 3


def _rates(term: Term) -> list[str]:
    return [name for name in ("rate", "forgetting", "half_life") if name in vars(term)]


def _outline(term: p.OfPast) -> tuple[object, ...]:
    """What a term of the past is, apart from its test and its numbers."""
    return type(term), term.memory, vars(term).get("target"), vars(term).get("unit")


def _build(stream: Iterator[Token]) -> Formula:
    kind, predicate, args = token = next(stream)
    if isinstance(predicate, Predicate):
        return Literal(predicate, args)
    if kind == "true":
        return f.TRUE
    first = _build(stream)
    if kind == "not":
        return f.negate(first)
    if kind in ("and", "or"):
        return f.join(kind, [first, _build(stream)])
    if token == JOIN:
        return t.join_of(first, _build(stream))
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
