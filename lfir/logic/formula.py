"""Formulas and rules as immutable trees.

Formulas are first-order logic on numbered variable slots. An action's arguments fill the first
slots, and a quantifier binds the lowest slot that it does not use freely. Most formulas need only
slots 0 and 1, and the compiled kernel takes those; see `is_narrow`.

Negation stands on literals only. Build trees with `join`, `quantify` and `negate`: they return one
canonical form, so equal trees compare equal and trivial redundancy never appears.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from lfir.logic.terms import Predicate, Quantity, Term

DUAL = {"and": "or", "or": "and", "exists": "forall", "forall": "exists"}
GUARD_JUNCTION = {"exists": "and", "forall": "or"}
CACHED = 1 << 16
MAX_ACTION_ARITY = 6
MAX_FACT_ARITY = 4


class Literal(NamedTuple):
    """A predicate applied to variable slots, or its negation."""

    predicate: Predicate
    args: tuple[int, ...] = ()
    negated: bool = False

    @property
    def places(self) -> list[str]:
        """The arguments as written: an object's name, or "" for the next variable."""
        return self.predicate.places(len(self.args))


class Junction(NamedTuple):
    """`and` or `or` over any number of parts."""

    op: str
    parts: tuple[Formula, ...]


class Quantified(NamedTuple):
    """`exists` or `forall` over the objects in a slot."""

    op: str
    var: int
    body: Formula


Formula: TypeAlias = Literal | Junction | Quantified
TRUE = Junction("and", ())
FALSE = Junction("or", ())


class SpecialName(str):
    """The name of a head of lfir's own, such as `@gain`. The data's actions may be spelt alike."""


class _Action(NamedTuple):
    name: str
    arity: int
    parameters: tuple[str, ...]
    special: bool


class Action(_Action):
    """An action's name, how many objects it takes, and what a PDDL domain calls those.

    One that is given a `SpecialName` is `special`, and so equals none of the data's actions.
    """

    __slots__ = ()

    def __new__(
        cls, name: str, arity: int = 0, parameters: tuple[str, ...] = (), special: bool = False
    ) -> Action:
        if isinstance(name, SpecialName):
            name, special = str(name), True
        return super().__new__(cls, name, arity, parameters, special)

    def __repr__(self) -> str:
        """The stored fingerprint of a task rests on this text for the data's actions."""
        fields = f"name={self.name!r}, arity={self.arity}, parameters={self.parameters}"
        return f"Action({fields}{', special=True' * self.special})"

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of its arguments in a rule's text."""
        return self.parameters or tuple(("XY" if self.arity <= 2 else "ABCDEF")[: self.arity])


class Slope(NamedTuple):
    """Multiplies a rule by `quantity - origin`, or by zero where the quantity is missing."""

    quantity: Quantity
    args: tuple[int, ...] = ()
    origin: float = 0.0


class Ramp(NamedTuple):
    """Multiplies a rule by a number that goes from 0 at `start` to 1 at `end`.

    It is flat outside, and zero where the quantity is missing. `end` may be the lower of the two.
    """

    quantity: Quantity
    args: tuple[int, ...]
    start: float
    end: float


Scale: TypeAlias = Slope | Ramp
ANY_ACTION = Action("choose", 1)
"""The head of a rule about whichever of a table's alternatives X is."""
OTHERS = Action(SpecialName("@others"))
"""The head of a reward rule about every action but the anchor."""
GAIN, REACH, GOAL = STATE_HEADS = tuple(map(SpecialName, ("@gain", "@reach", "@goal")))
"""The heads that are about states; see `lfir.logic.state_rules`."""
SPECIAL_HEADS = (OTHERS.name, *STATE_HEADS)


class Rule(NamedTuple):
    """An action and the condition under which the rule bears on it."""

    action: Action
    body: Formula = TRUE
    scale: Scale | None = None

    @property
    def is_intercept(self) -> bool:
        return self.body == TRUE and self.scale is None

    @property
    def terms(self) -> list[Term]:
        """The predicates of the body, and the quantity that scales the rule."""
        found: list[Term] = [literal.predicate for literal in literals(self.body)]
        return [*found, self.scale.quantity] if self.scale else found


@lru_cache(CACHED)
def free(formula: Formula) -> int:
    """The free slots as a bit mask: 1 for slot 0, 2 for slot 1, 4 for slot 2."""
    if isinstance(formula, Quantified):
        return free(formula.body) & ~(1 << formula.var)
    mask = 0
    if isinstance(formula, Literal):
        for slot in formula.args:
            mask |= 1 << slot
    else:
        for part in formula.parts:
            mask |= free(part)
    return mask


def free_slots(formula: Formula) -> tuple[int, ...]:
    """The free slots, lowest first."""
    mask = free(formula)
    return tuple(slot for slot in range(mask.bit_length()) if mask >> slot & 1)


def spare_slot(mask: int) -> int:
    """The lowest slot outside a mask."""
    return (~mask & (mask + 1)).bit_length() - 1


@lru_cache(CACHED)
def is_narrow(formula: Formula) -> bool:
    """Whether it uses slots 0 and 1 alone, and at most two arguments in a literal."""
    if isinstance(formula, Literal):
        return free(formula) < 4 and len(formula.args) <= 2
    return all(map(is_narrow, children(formula)))


@lru_cache(CACHED)
def is_pairwise(formula: Formula) -> bool:
    """Whether a table over pairs of objects can hold it, and each step on the way to it.

    So a quantifier may use two outer variables only as a join, in which no part uses both.
    """
    if isinstance(formula, Literal):
        return len(formula.args) <= 2
    parts = children(formula)
    if isinstance(formula, Quantified):
        parts = parts_of(GUARD_JUNCTION[formula.op], formula.body)
    return free(formula).bit_count() <= 2 and all(map(is_pairwise, parts))


def is_evaluable(body: Formula) -> bool:
    """Whether a rule may have this body: outside all quantifiers, any variables may meet."""
    if isinstance(body, Junction):
        return all(map(is_evaluable, body.parts))
    return isinstance(body, Literal) or is_pairwise(body)


def children(formula: Formula) -> tuple[Formula, ...]:
    if isinstance(formula, Literal):
        return ()
    return formula.parts if isinstance(formula, Junction) else (formula.body,)


@lru_cache(CACHED)
def size(formula: Formula) -> int:
    """The number of nodes: literals, junctions and quantifiers. A test of the past is one."""
    return 1 + sum(map(size, children(formula)))


def walk(formula: Formula) -> Iterator[Formula]:
    """Every subformula, in pre-order."""
    yield formula
    for child in children(formula):
        yield from walk(child)


def literals(formula: Formula) -> list[Literal]:
    return [node for node in walk(formula) if isinstance(node, Literal)]


def parts_of(op: str, formula: Formula) -> tuple[Formula, ...]:
    """The operands of `op`; any other formula is its own single operand."""
    return formula.parts if isinstance(formula, Junction) and formula.op == op else (formula,)


@lru_cache(CACHED)
def _spelling(formula: Formula) -> str:
    """Text that sorts formulas by the names in them."""
    if isinstance(formula, Literal):
        return f"L{''.join(formula.predicate.names[:1])!r}{formula!r}"
    slot = formula.var if isinstance(formula, Quantified) else ""
    inner = "".join(map(_spelling, children(formula)))
    return f"{type(formula).__name__[0]}{formula.op}{slot}({inner})"


@lru_cache(CACHED)
def _order(formula: Formula) -> tuple[int, int, str]:
    if isinstance(formula, Literal):
        past = not formula.predicate.present_names and formula.predicate.looks_back
        return 0, 2 * (2 - len(formula.args)) + past, _spelling(formula)
    return 1, size(formula), _spelling(formula)


def join(op: str, parts: Iterable[Formula]) -> Formula:
    """`and` or `or` of the parts: flat, sorted and without repeats."""
    flat = dict.fromkeys(inner for part in parts for inner in parts_of(op, part))
    absorbing = FALSE if op == "and" else TRUE
    if absorbing in flat or any(isinstance(p, Literal) and negate(p) in flat for p in flat):
        return absorbing
    if len(flat) == 1:
        return next(iter(flat))
    return Junction(op, tuple(sorted(flat, key=_order)))


def conjoin(*parts: Formula) -> Formula:
    return join("and", parts)


def quantify(op: str, var: int, body: Formula) -> Formula:
    """Bind a slot, leaving outside whatever does not mention it."""
    junction = GUARD_JUNCTION[op]
    parts = parts_of(junction, body)
    inside = [part for part in parts if free(part) >> var & 1]
    if not inside:
        return body
    if len(inside) < len(parts):
        outside = [part for part in parts if part not in inside]
        return join(junction, [*outside, quantify(op, var, join(junction, inside))])
    spare = spare_slot(free(body) & ~(1 << var))
    return Quantified(op, spare, body if spare == var else moved(body, var, spare))


@lru_cache(CACHED)
def negate(formula: Formula) -> Formula:
    if isinstance(formula, Literal):
        return Literal(formula.predicate, formula.args, not formula.negated)
    if isinstance(formula, Junction):
        return join(DUAL[formula.op], map(negate, formula.parts))
    return Quantified(DUAL[formula.op], formula.var, negate(formula.body))


@lru_cache(CACHED)
def swap(formula: Formula) -> Formula:
    """The same formula with slots 0 and 1 exchanged."""
    return rename(formula, (1, 0, *range(2, free(formula).bit_length())))


@lru_cache(CACHED)
def rename(formula: Formula, slots: tuple[int, ...]) -> Formula:
    """The same formula with `slots[i]` in place of each free slot `i`."""
    if not free(formula):
        return formula
    if isinstance(formula, Literal):
        return formula._replace(args=tuple(slots[slot] for slot in formula.args))
    if isinstance(formula, Junction):
        return join(formula.op, [rename(part, slots) for part in formula.parts])
    var = spare_slot(sum({1 << slots[slot] for slot in free_slots(formula)}))
    inner = (*slots[: formula.var], var, *slots[formula.var + 1 :])
    return Quantified(formula.op, var, rename(formula.body, inner))


def moved(formula: Formula, old: int, new: int) -> Formula:
    """The same formula with one free slot in place of another."""
    slots = range(free(formula).bit_length())
    return rename(formula, tuple(new if slot == old else slot for slot in slots))


@lru_cache(CACHED)
def compact(formula: Formula) -> Formula:
    """The same formula on the lowest slots, in their order. `rename` to `free_slots` undoes it."""
    mask = free(formula)
    if not mask & (mask + 1):
        return formula
    below = ((mask & ((1 << slot) - 1)).bit_count() for slot in range(mask.bit_length()))
    return rename(formula, tuple(below))


def map_literals(formula: Formula, change: Callable[[Literal], Formula]) -> Formula:
    if isinstance(formula, Literal):
        return change(formula)
    if isinstance(formula, Junction):
        return join(formula.op, [map_literals(part, change) for part in formula.parts])
    return quantify(formula.op, formula.var, map_literals(formula.body, change))


@lru_cache(CACHED)
def replace_at(formula: Formula, position: int, new: Formula) -> Formula:
    """Put `new` in place of the node at a pre-order position."""
    if position == 0 or isinstance(formula, Literal):
        return new
    position -= 1
    if isinstance(formula, Quantified):
        return quantify(formula.op, formula.var, replace_at(formula.body, position, new))
    parts = list(formula.parts)
    for index, part in enumerate(parts):
        if position < size(part):
            parts[index] = replace_at(part, position, new)
            break
        position -= size(part)
    return join(formula.op, parts)


def scoped(formula: Formula, scope: int) -> Iterator[tuple[Formula, int]]:
    """Every subformula in pre-order, with the mask of slots that are bound where it stands."""
    yield formula, scope
    if isinstance(formula, Quantified):
        scope = free(formula) | 1 << formula.var
    for child in children(formula):
        yield from scoped(child, scope)


def scope_of(action: Action) -> int:
    return (1 << action.arity) - 1


def split_guard(formula: Quantified) -> tuple[Literal | None, Formula]:
    """Read a quantifier as `exists: guard and rest` or `forall: guard -> rest`."""
    junction = GUARD_JUNCTION[formula.op]
    parts = parts_of(junction, formula.body)
    universal = formula.op == "forall"
    for part in parts:
        if isinstance(part, Literal) and part.negated == universal:
            rest = join(junction, [other for other in parts if other != part])
            return part._replace(negated=False), rest
    return None, formula.body


@lru_cache(CACHED)
def guarded(op: str, var: int, guard: Formula, rest: Formula) -> Formula:
    """The inverse of `split_guard`."""
    first = guard if op == "exists" else negate(guard)
    return quantify(op, var, join(GUARD_JUNCTION[op], [first, rest]))
