"""The nodes of the generator's trees, and the holes that each may fill."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, permutations
from typing import NamedTuple

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Action, Slope
from lfir.logic.terms import Quantity, Term
from lfir.logic.vocabulary import Vocabulary

# What a hole expects. 0 to 3 are formulas, by the mask of slots in scope.
GUARD = 4
ROOT = 5
TOP = 6
"""With a mask added: a rule's whole body, which may begin with a scale."""
EARLIER = 10
"""With a mask added: a further test of the earlier steps that a scale sums up."""
PAIR = 14
"""A formula about an action's two objects, outside all quantifiers. It may be a join."""
HOLES = 15

_LEARNING = ((0.3, 0.0), (0.3, 0.1), (1.0, 0.1))  # Coarse rates and forgettings, fitted later.
_MOST_LEARNED = 300
_MOST_REMEMBERED = 150


class Token(NamedTuple):
    """A node, of one of these kinds.

    | kind | children | `args` |
    | action | the body | its slots |
    | scale | for one of the past, a further test of those steps; the rest of the body | its slots |
    | literal, true | | its slots |
    | not, and, or | the parts | |
    | exists, forall | a guard (a relation, or true), and the body | the slot kept, if any |

    A quantifier that keeps no slot ranges over all objects in slot 0. `JOIN` keeps both.
    """

    kind: str
    predicate: Term | None = None
    args: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return " ".join(self.predicate.names) if self.predicate else self.kind

    @property
    def arity(self) -> int:
        if self.kind == "scale":
            return 1 + isinstance(self.predicate, p.OfPast)
        return {"literal": 0, "true": 0, "action": 1, "not": 1}.get(self.kind, 2)

    @property
    def mask(self) -> int:
        return sum(1 << slot for slot in {*self.args})


JOIN = Token("exists", None, (0, 1))
"""`exists Z: a(X, Z) and b(Z, Y)`. Its children are the two relations."""


def head_token(action: Action) -> Token:
    return Token("action", p.Fact(action.name), (0, 1)[: action.arity])


def scope(hole: int) -> int:
    """The mask of the slots that a hole's tokens may use."""
    return 3 if hole in (GUARD, ROOT, PAIR) else hole if hole < GUARD else (hole - TOP) % 4


def children(token: Token, hole: int) -> tuple[int, ...]:
    """What a token's children expect, when it fills a hole."""
    if token.kind == "action":
        return (TOP + token.mask,)
    if token == JOIN:
        return GUARD, GUARD
    if token.kind in ("exists", "forall"):
        return (GUARD, 3) if token.args else (1, 1)
    below = (0, 1, 2, PAIR)[scope(hole)] if TOP <= hole < EARLIER else hole
    if token.kind == "scale":
        return (EARLIER + token.mask, below)[-token.arity :]
    return (below,) * token.arity


def scales_of(vocabulary: Vocabulary, actions: Sequence[Action]) -> list[Slope]:
    """The vocabulary's scales, learned values, and sums of outcomes under other memories."""
    seeds = sorted(
        (x for action in actions for x in vocabulary.learned(action)),
        key=lambda x: vocabulary.memories.index(x.memory),
    )
    learned = (replace(x, rate=a, forgetting=b) for x in seeds for a, b in _LEARNING)
    sums = [
        x.quantity
        for x in vocabulary.scales
        if isinstance(x.quantity, p.OfPast) and {*x.quantity.names} <= {*vocabulary.outcomes}
    ]
    remembered = (
        replace(x, memory=memory)
        for x in sums
        for memory in vocabulary.memories[1:]
        if not (memory.across and getattr(x, "unit", "") == "hours")
    )
    further: list[Quantity] = [*islice(learned, _MOST_LEARNED)]
    further += islice(remembered, _MOST_REMEMBERED)
    slopes = [*vocabulary.scales, *(Slope(x, (0, 1)[: x.arity]) for x in further)]
    slots = range(min(max((action.arity for action in actions), default=0), 2))
    placed = (x._replace(args=args) for x in slopes for args in permutations(slots, len(x.args)))
    return sorted(dict.fromkeys(placed), key=lambda x: Token("scale", None, x.args).mask)


def join_of(first: f.Formula, second: f.Formula) -> f.Formula:
    """What `JOIN` stands for, given its two relations, each on the slots 0 and 1."""
    return f.quantify("exists", 2, f.conjoin(f.moved(first, 1, 2), f.moved(second, 0, 2)))


def narrowed(scale: Slope, test: f.Formula, vocabulary: Vocabulary) -> Slope:
    """A scale of the past that counts only those of its steps at which a further test held.

    It stays as it is where that would be empty, about other objects, or roundabout.
    """
    old = scale.quantity
    assert isinstance(old, p.OfPast)
    both, args = p.over_past(f.conjoin(p.applied(old, scale.args), test))
    if both == f.FALSE or f.free(both) != f.free(old.test):
        return scale
    narrower = scale._replace(quantity=replace(old, test=both), args=args or scale.args)
    return scale if vocabulary.is_roundabout(narrower.quantity) else narrower
