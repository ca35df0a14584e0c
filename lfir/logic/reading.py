"""Turns the syntax trees of `parsing` into formulas and scales, checking each name on the way."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import compress
from typing import Any, NoReturn, TypeVar

from lark import Token

from lfir.errors import InputError, nearest
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Formula, Literal, Ramp, Scale, Slope
from lfir.logic.limits import MAX_NODES, TOO_LARGE, extent
from lfir.logic.printing import KEYWORDS
from lfir.logic.signature import Signature
from lfir.logic.terms import Predicate, Quantity, Term

T = TypeVar("T", bound=Term)
Slots = Mapping[str, int]
Args = tuple[int, ...]

# The functions of the language. Those among `KEYWORDS` are always functions. The others are also
# free to name facts and columns: they are functions only where no argument is a variable or object.
_TESTS: dict[str, Callable[[_Call], Predicate]] = {
    "previously": lambda call: p.Past(call.test()),
    "ever": lambda call: p.Past(call.test(), "ever", 0.0),
    "within": lambda call: _within(*call.span("steps", "hours"), call.test()),
    "missing": lambda call: p.Missing(call.column(numeric=False)),
    "rising": lambda call: p.Compare(p.Change(call.column()), ">", 0.0),
    "falling": lambda call: p.Compare(p.Change(call.column()), "<", 0.0),
    "least": lambda call: p.Extreme(call.column(), "least"),
    "greatest": lambda call: p.Extreme(call.column(), "greatest"),
}
_QUANTITIES: dict[str, Callable[[_Call], Quantity]] = {
    "last": lambda call: p.Last(call.column(earlier=True)),
    "change": lambda call: p.Change(call.column()),
    "count": lambda call: p.Count(call.test()),
    "share": lambda call: p.Share(call.test()),
    "fading": lambda call: p.Fading(half_life=call.span("steps")[1], test=call.test()),
    "steps_since": lambda call: p.Since(call.test(), "steps"),
    "hours_since": lambda call: p.Since(call.test(), "hours"),
}
# An example of each function that takes more than one argument.
_USAGE = {
    "within": "within(3 steps, fever)",
    "fading": "fading(3 steps, fever)",
    "ramp": "ramp(age, 60, 80)",
}


class FormulaReader:
    """Reads the lines of one source. `slots` always maps each bound variable to its slot.

    Attributes:
        number: The line that is being read.
        macros: The definitions so far, each with its number of variables.
    """

    def __init__(self, signature: Signature | None, source: str) -> None:
        self.signature = signature
        self.source = source
        self.number = 1
        self.macros: dict[str, tuple[int, Formula]] = {}
        self._in_past = False

    def fail(self, column: int | None, message: str) -> NoReturn:
        raise InputError(f"{self.source}, line {self.number}, column {column or 1}: {message}")

    def text(self, token: Token) -> str:
        if token.type in ("NAME", "SPECIAL_HEAD"):
            return str(token)
        try:
            return json.loads(f'"{token[1:-1]}"', strict=False)
        except ValueError:
            self.fail(token.column, 'inside quotes, write a backslash as \\\\ and " as \\".')

    def value(self, token: Token) -> float:
        if not math.isfinite(float(token)):
            self.fail(token.column, f"{token} is too large. Use a smaller number.")
        return float(token) + 0.0

    def formula(self, tree: Any, slots: Slots) -> Formula:
        formula = self._formula(tree, slots)
        if fault := extent(formula).fault:
            self.fail(1, fault)
        return formula

    def _formula(self, tree: Any, slots: Slots) -> Formula:
        kind = tree.data
        inner = tree.children
        if kind in ("true", "false"):
            return f.TRUE if kind == "true" else f.FALSE
        if kind == "negation":
            return f.negate(self.formula(inner[0], slots))
        if kind in ("exists", "forall"):
            return self._quantified(str(kind), inner[0], inner[1], slots)
        if kind == "compare":
            return self._comparison(inner[0], inner[1], inner[2], slots)
        if kind in ("word", "call"):
            return self._test(tree, slots)
        if kind not in ("both", "either", "implies"):
            self.fail(_column(tree), "this is neither true nor false. Compare it, as in a - b > 1.")
        parts = []
        nodes = 0
        for part in inner:
            parts.append(self.formula(part, slots))
            if (nodes := nodes + extent(parts[-1]).nodes) > MAX_NODES:
                self.fail(1, TOO_LARGE)
        if kind == "implies":
            parts[0] = f.negate(parts[0])
        return f.join("and" if kind == "both" else "or", parts)

    def scale(self, tree: Any, slots: Slots) -> Scale:
        inner = tree.children
        if tree.data == "call" and inner[0] == "ramp" and len(inner) > 3:
            if [part.data for part in inner[3:]] != ["number", "number"]:
                self.misused(inner[0])
            start, end = (self.value(part.children[0]) for part in inner[3:])
            if start == end:
                self.fail(inner[0].column, "a ramp needs two different ends.")
            return Ramp(*self._quantity(inner[2], slots), start, end)
        if tree.data in ("minus", "plus") and inner[1].data == "number":
            origin = self.value(inner[1].children[0]) * (1 if tree.data == "minus" else -1)
            return Slope(*self._quantity(inner[0], slots), origin + 0.0)
        return Slope(*self._quantity(tree, slots))

    def _quantified(self, op: str, variable: Token, body: Any, slots: Slots) -> Formula:
        outer = [name for name in _free_names(body) if name != variable and name in slots]
        slot = f.spare_slot(sum(1 << slots[name] for name in outer))
        inside = {name: slots[name] for name in outer} | {str(variable): slot}
        formula = f.quantify(op, slot, self.formula(body, inside))
        if not f.is_evaluable(formula):
            self.fail(
                variable.column,
                f"this part uses {', '.join([variable, *outer])}, but two variables at a time is "
                "the limit, except in a join such as exists Z: r(X, Z) and s(Z, Y). End it sooner "
                f"with brackets, write {p.ANYTHING} for any object in a wide fact, or split the "
                "rule.",
            )
        return formula

    def _comparison(self, left: Any, op: Token, right: Any, slots: Slots) -> Literal:
        if _is_variable(left, slots):
            if op != "=" or right.data != "string":
                self.fail(op.column, f'test a variable as in {left.children[0]} = "name".')
            return Literal(p.Identity(self._object(right.children[0])), (slots[left.children[0]],))
        if right.data == "string" or _is_variable(right, slots):
            if op != "=":
                self.fail(_column(right), "text can only be compared with '='.")
            column, args = self.column(left, slots, numeric=False)
            if right.data == "string":
                category = p.Category(column, self.text(right.children[0]))
                return Literal(self._checked(category, left), args)
            if args:
                self.fail(op.column, "only a column of the step can name an alternative.")
            return Literal(self._checked(p.Names(column), left), (slots[right.children[0]],))
        if right.data == "number":
            quantity, args = self._quantity(left, slots)
            return Literal(p.Compare(quantity, str(op), self.value(right.children[0])), args)
        quantity, args = self._pair(p.Difference, left, right, slots)
        return Literal(p.Compare(quantity, str(op), 0.0), args)

    def _test(self, tree: Any, slots: Slots) -> Formula:
        function = _function(tree, slots)
        if function is None:
            return self._fact(tree, slots)
        if function not in _TESTS:
            self.fail(_column(tree), f"{function}(...) is a number. Compare it, as with > 1.")
        return Literal(*self._applied(_TESTS[function], tree, slots))

    def _quantity(self, tree: Any, slots: Slots) -> tuple[Quantity, Args]:
        if tree.data in ("minus", "ratio"):
            kind = p.Difference if tree.data == "minus" else p.Ratio
            return self._pair(kind, tree.children[0], tree.children[1], slots)
        if (function := _function(tree, slots)) in _QUANTITIES:
            return self._applied(_QUANTITIES[function], tree, slots)
        return self.column(tree, slots)

    def _applied(self, build: Callable[[_Call], T], tree: Any, slots: Slots) -> tuple[T, Args]:
        call = _Call(self, tree, slots)
        return self._checked(build(call), tree), call.args

    def _pair(self, kind: type[p.Pair], left: Any, right: Any, slots: Slots) -> tuple[p.Pair, Args]:
        first, mine = self.column(left, slots)
        second, theirs = self.column(right, slots)
        args = tuple(dict.fromkeys(mine + theirs))
        return kind(first, second, len(args) == 2), args

    def column(self, tree: Any, slots: Slots, numeric: bool = True) -> tuple[p.Column, Args]:
        """`age` or `cost(X)`."""
        if tree.data not in ("word", "call") or _parts(tree)[1] or _function(tree, slots):
            self.fail(_column(tree), "a column's name belongs here.")
        token, _, given = _parts(tree)
        args = tuple(self._slot(argument, slots) for argument in given)
        name = self._known(token, len(args))
        if numeric and self.signature and (fault := self.signature.number_fault(name)):
            self.fail(token.column, fault)
        return p.Column(name, bool(args)), args

    def _fact(self, tree: Any, slots: Slots) -> Formula:
        token, closure, given = _parts(tree)
        if len(given) > 2:
            return self._wide_fact(tree, slots)
        objects = [self._object(a.children[0]) if a.data == "string" else "" for a in given]
        args = tuple(self._slot(a, slots) for a in given if a.data != "string")
        if self.text(token) in self.macros:
            arity, body = self.macros[self.text(token)]
            if closure or any(objects) or not arity == len(args) == len(set(args)):
                self.fail(token.column, f"use {token} plainly, with {arity} different variable(s).")
            return f.rename(body, args)
        fact = p.Fact(self._known(token, len(given)), closure).about(*objects)
        return Literal(self._checked(fact, tree), args)

    def _wide_fact(self, tree: Any, slots: Slots) -> Literal:
        token, closure, given = _parts(tree)
        if len(given) > f.MAX_FACT_ARITY:
            self.fail(token.column, f"a fact takes at most {f.MAX_FACT_ARITY} arguments.")
        name = self._known(token, len(given))
        if closure or any(a.data == "string" for a in given):
            self.fail(token.column, f"use {token} plainly, with variables or {p.ANYTHING}.")
        kept = tuple(a.data != "word" or a.children[0] != p.ANYTHING for a in given)
        args = tuple(self._slot(a, slots) for a in compress(given, kept))
        return Literal(p.Projection(name, kept), args)

    def misused(self, token: Token) -> NoReturn:
        self.fail(token.column, f"write it as in {_USAGE.get(token, f'{token}(x)')}.")

    @contextmanager
    def looking_back(self) -> Iterator[None]:
        """Within it, what is read is about earlier steps, and so may name outcomes."""
        outside = self._in_past
        self._in_past = True
        yield
        self._in_past = outside

    def _slot(self, argument: Any, slots: Slots) -> int:
        if not _is_variable(argument, slots):
            name = argument.children[0] if argument.data == "word" else "this argument"
            self.fail(
                _column(argument),
                f"{name} is not bound. Add 'exists {name}:', "
                "or put an object's name in double quotes.",
            )
        return slots[argument.children[0]]

    def _object(self, token: Token) -> str:
        name = self.text(token)
        if self.signature and (fault := self.signature.object_fault(name)):
            self.fail(token.column, fault)
        return name

    def _known(self, token: Token, arguments: int) -> str:
        name = self.text(token)
        if not self.signature:
            return name
        if name not in self.signature.names:
            hint = nearest(name, [*self.signature.names, *self.macros])
            self.fail(token.column, f"unknown name {name!r}. {hint}")
        if name in self.signature.outcomes and not self._in_past:
            self.fail(
                token.column,
                f"{name!r} is the decision itself, or known only after it. "
                "Put it inside previously(...) or ever(...).",
            )
        if fault := self.signature.arity_fault(name, arguments):
            self.fail(token.column, fault)
        return name

    def _checked(self, made: T, tree: Any) -> T:
        if self.signature and (fault := self.signature.fault(made)):
            self.fail(_column(tree), fault)
        return made


class _Call:
    """Reads the arguments of one call of a function, from left to right.

    Attributes:
        args: The slots that its column or test is about, once that is read.
    """

    def __init__(self, reader: FormulaReader, tree: Any, slots: Slots) -> None:
        self.reader = reader
        self.slots = slots
        self.token, self.closure, self.unread = _parts(tree)
        self.args: Args = ()

    def span(self, *units: str) -> tuple[str, float]:
        """The unit and the length of an argument such as `3 steps`."""
        argument = self.unread.pop(0)
        if argument.data != "span":
            self.reader.misused(self.token)
        number, word = argument.children
        unit = word.removesuffix("s") + "s"
        if unit not in units or self.reader.value(number) <= 0:
            examples = " or ".join(f"'3 {unit}'" for unit in units)
            self.reader.fail(number.column, f"write a span such as {examples}.")
        return unit, self.reader.value(number)

    def column(self, numeric: bool = True, earlier: bool = False) -> p.Column:
        """The last argument, as a column. One that is read only `earlier` may be an outcome."""
        with self.reader.looking_back() if earlier else nullcontext():
            column, self.args = self.reader.column(self._last(), self.slots, numeric)
        return column

    def test(self) -> Formula:
        """The last argument, as a test of the past."""
        with self.reader.looking_back():
            test = self.reader.formula(self._last(), self.slots)
        if not f.is_pairwise(test):
            message = "a test of the past takes at most two variables. Split it."
            self.reader.fail(self.token.column, message)
        test, self.args = p.over_past(test)
        return test

    def _last(self) -> Any:
        if self.closure or len(self.unread) != 1:
            self.reader.misused(self.token)
        return self.unread.pop()


def _within(unit: str, span: float, test: Formula) -> p.Past:
    return p.Past(test, unit, span)


def _parts(tree: Any) -> tuple[Token, str, list[Any]]:
    """The name, closure and arguments of a call, or of a bare word."""
    token, *rest = tree.children
    return token, str(rest[0] or "") if rest else "", rest[1:]


def _is_variable(tree: Any, slots: Slots) -> bool:
    return tree.data == "word" and tree.children[0].type == "NAME" and tree.children[0] in slots


def _function(tree: Any, slots: Slots) -> str | None:
    """The built-in function that a tree calls, if any."""
    if tree.data != "call":
        return None
    token, _, *given = tree.children
    if token not in _TESTS and token not in _QUANTITIES:
        return None
    wide = len(given) > 2
    objects = wide or any(a.data == "string" or _is_variable(a, slots) for a in given)
    return str(token) if token in KEYWORDS or not objects else None


def _column(tree: Any) -> int | None:
    return next((token.column for token in tree.scan_values(lambda x: x is not None)), None)


def _free_names(tree: Any) -> list[str]:
    """The bare words in a tree that no quantifier within it binds."""
    if tree.data == "word":
        return [str(tree.children[0])]
    names = [n for child in tree.children if hasattr(child, "data") for n in _free_names(child)]
    bound = tree.children[0] if tree.data in ("exists", "forall") else None
    return [name for name in dict.fromkeys(names) if name != bound]
