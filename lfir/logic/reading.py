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
from lfir.logic.formula import Action, Formula, Literal, Ramp, Scale, Slope
from lfir.logic.limits import MAX_NODES, TOO_LARGE, extent
from lfir.logic.printing import KEYWORDS
from lfir.logic.signature import Signature
from lfir.logic.terms import FREE, FUNCTIONS, Predicate, Quantity, Term

T = TypeVar("T", bound=Term)
Slots = Mapping[str, int]
Args = tuple[int, ...]

_TARGETS: dict[str, Callable[[p.Column], Quantity]] = {"sign": p.Sign, "next": p.Next}
_RAMP = "ramp(age, 60, 80)"


class FormulaReader:
    """Reads the lines of one source. `slots` always maps each bound variable to its slot.

    Attributes:
        number: The line that is being read.
        macros: The definitions so far, each with its number of variables.
        action: The head of the rule that is being read.
    """

    def __init__(self, signature: Signature | None, source: str) -> None:
        self.signature = signature
        self.source = source
        self.number = 1
        self.macros: dict[str, tuple[int, Formula]] = {}
        self.action: Action | None = None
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

    def value(self, token: Token, fitted: bool = False) -> float:
        """A number. One that can be `fitted` may be left free."""
        if token.type == "FREE":
            if not fitted:
                self.fail(token.column, "this number cannot be fitted. Write one.")
            return FREE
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

    def is_number(self, tree: Any, slots: Slots) -> bool:
        """Whether a tree is a call that can only be a scale."""
        return _is_ramp(tree, slots) or _calls(Quantity, tree, slots)

    def scale(self, tree: Any, slots: Slots) -> Scale:
        inner = tree.children
        if _is_ramp(tree, slots):
            if [part.data for part in inner[3:]] != ["number", "number"]:
                self.misused(inner[0])
            start, end = (self.value(part.children[0], fitted=True) for part in inner[3:])
            if start == end != FREE:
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
            bound = self.value(right.children[0], fitted=op != "=")
            return Literal(p.Compare(quantity, str(op), bound), args)
        quantity, args = self.pair(p.Difference, left, right, slots)
        return Literal(p.Compare(quantity, str(op), 0.0), args)

    def _test(self, tree: Any, slots: Slots) -> Formula:
        function = _function(tree, slots)
        if function is None:
            return self._fact(tree, slots)
        if not _calls(Predicate, tree, slots):
            self.fail(_column(tree), f"{function}(...) is a number. Compare it, as with > 1.")
        return Literal(*self._applied(tree, slots))

    def _quantity(self, tree: Any, slots: Slots) -> tuple[Quantity, Args]:
        if tree.data in ("minus", "ratio"):
            kind = p.Difference if tree.data == "minus" else p.Ratio
            return self.pair(kind, tree.children[0], tree.children[1], slots)
        if _calls(Quantity, tree, slots):
            return self._applied(tree, slots)
        return self.column(tree, slots)

    def _applied(self, tree: Any, slots: Slots) -> tuple[Any, Args]:
        call = Call(self, tree, slots)
        made = FUNCTIONS[call.token].read(call)
        for word, (token, *_) in call.settings.items():
            self.fail(token.column, f"{call.token}(...) takes no {word!r}. Remove it.")
        return self._checked(made, tree), call.args

    def pair(self, kind: type[p.Pair], left: Any, right: Any, slots: Slots) -> tuple[p.Pair, Args]:
        first, mine = self._quantity(left, slots)
        second, theirs = self._quantity(right, slots)
        args = tuple(dict.fromkeys(mine + theirs))
        return kind(first, second, len(args) == 2), args

    def column(self, tree: Any, slots: Slots, numeric: bool = True) -> tuple[p.Column, Args]:
        """`age` or `cost(X)`."""
        if tree.data not in ("word", "call") or _parts(tree)[1] or _function(tree, slots):
            self.fail(_column(tree), "a column's name belongs here.")
        token, _, given = _parts(tree)
        if token in _TARGETS and given and not _of_objects(given, slots):
            self.fail(
                token.column, f"{token}(...) can only be learned, as in learned({token}(x), ...)."
            )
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

    def is_numeric(self, tree: Any) -> bool:
        """Whether a word or a call names a numeric column."""
        return bool(self.signature and not self.signature.number_fault(self.text(tree.children[0])))

    def key(self, token: Token) -> p.Column:
        """The column of `for each`."""
        if self.signature and self.text(token) in self.signature.per_object:
            self.fail(token.column, "'for each' takes a column that all alternatives share.")
        return p.Column(self._known(token, 0))

    def taken(self, token: Token) -> Formula:
        """The test that the rule's own action was taken. Without a signature it is left out."""
        test = self.signature.taken(self.action) if self.signature else f.TRUE
        if test is None:
            self.fail(token.column, "say when it is learned, as in learned(payoff, when ..., ...).")
        return test

    def misused(self, token: Token) -> NoReturn:
        usage = FUNCTIONS[token].usage if token in FUNCTIONS else _RAMP
        example = usage if usage.startswith(token) else f"{token}(x)"
        self.fail(token.column, f"write it as in {example}.")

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


class Call:
    """Reads the arguments of one call of a function, from left to right.

    Attributes:
        args: The slots that its column or test is about, once that is read.
        settings: By their words, the arguments such as `rate 0.3` that are still to be read.
    """

    def __init__(self, reader: FormulaReader, tree: Any, slots: Slots) -> None:
        self.reader = reader
        self.slots = slots
        self.token, self.closure, given = _parts(tree)
        self.unread = [x for x in given if x.data != "setting"]
        self.settings: dict[str, list[Any]] = {}
        for setting in (x.children for x in given if x.data == "setting"):
            word = " ".join(setting[0].split())
            if self.settings.setdefault(word, setting) is not setting:
                reader.fail(setting[0].column, f"{word!r} is given twice. Remove one.")
        self.args: Args = ()

    def span(self, *units: str, fitted: bool = False) -> tuple[str, float]:
        """The unit and the length of an argument such as `3 steps`."""
        if not self.unread or (argument := self.unread.pop(0)).data != "span":
            self.reader.misused(self.token)
        number, word = argument.children
        unit = word.removesuffix("s") + "s"
        if unit not in units or self.reader.value(number, fitted) <= 0:
            examples = " or ".join(f"'3 {unit}'" for unit in units)
            self.reader.fail(number.column, f"write a span such as {examples}.")
        return unit, self.reader.value(number, fitted)

    def column(self, numeric: bool = True, earlier: bool = False) -> p.Column:
        """The last argument, as a column. One that is read only `earlier` may be an outcome."""
        with self.reader.looking_back() if earlier else nullcontext():
            column, self.args = self.reader.column(self._last(), self.slots, numeric)
        return column

    def test(self, tree: Any = None) -> Formula:
        """The last argument, or another, as a test of the past."""
        with self.reader.looking_back():
            return self._over_past(self.reader.formula(tree or self._last(), self.slots))

    def _over_past(self, test: Formula) -> Formula:
        if not f.is_pairwise(test):
            message = "a test of the past takes at most two variables. Split it."
            self.reader.fail(self.token.column, message)
        test, args = p.over_past(test)
        self._about(args)
        return test

    def _about(self, args: Args) -> None:
        if args and self.args and args != self.args:
            self.reader.fail(self.token.column, "its parts are about different variables. Use one.")
        self.args = args or self.args

    def memory(self) -> p.Memory:
        """`for each stimulus` and `across episodes`."""
        across = bool(self.settings.pop("across episodes", None))
        if "for each" not in self.settings:
            return p.Memory(None, across)
        return p.Memory(self.reader.key(self.settings.pop("for each")[1]), across)

    def pair(self, kind: type[p.Pair]) -> p.Pair:
        if self.closure or len(self.unread) != 2:
            self.reader.misused(self.token)
        pair, self.args = self.reader.pair(kind, self.unread[0], self.unread[1], self.slots)
        return pair

    def learned(self) -> p.Learned:
        target = self._target(self._last())
        if "when" in self.settings:
            when = self.test(self.settings.pop("when")[1])
        else:
            when = f.TRUE if self.args else self._over_past(self.reader.taken(self.token))
        if "rate" not in self.settings:
            self.reader.misused(self.token)
        rate, forgetting = self._share("rate"), self._share("forgetting")
        return p.Learned(when, target, rate, forgetting, self._start(), memory=self.memory())

    def _target(self, tree: Any) -> Quantity:
        reader = self.reader
        if tree.data == "number":
            reader.fail(_column(tree), "name what is learned. A habit is learned(action = X, ...).")
        inner = _parts(tree)[2] if tree.data == "call" else []
        if len(inner) == 1 and tree.children[0] in _TARGETS and not _of_objects(inner, self.slots):
            kind = _TARGETS[tree.children[0]]
            with reader.looking_back() if kind is p.Sign else nullcontext():
                column, self.args = reader.column(inner[0], self.slots, numeric=kind is p.Sign)
            return kind(column)
        if tree.data in ("word", "call") and reader.is_numeric(tree):
            with reader.looking_back():
                column, self.args = reader.column(tree, self.slots)
            return column
        return p.as_number(self.test(tree))

    def _share(self, word: str) -> float:
        if word not in self.settings:
            return 0.0
        token, tree = self.settings.pop(word)
        value = self.reader.value(tree.children[0], True) if tree.data == "number" else -1
        if not (0 <= value <= 1 or value == FREE):
            self.reader.fail(token.column, f"write a {word} from 0 to 1, or ? to have it fitted.")
        return value

    def _start(self) -> float | p.Column:
        if "start" not in self.settings:
            return 0.0
        _, tree = self.settings.pop("start")
        if tree.data == "number":
            return self.reader.value(tree.children[0], fitted=True)
        column, args = self.reader.column(tree, self.slots)
        self._about(args)
        return column

    def _last(self) -> Any:
        if self.closure or len(self.unread) != 1:
            self.reader.misused(self.token)
        return self.unread.pop()


def _parts(tree: Any) -> tuple[Token, str, list[Any]]:
    """The name, closure and arguments of a call, or of a bare word."""
    token, *rest = tree.children
    return token, str(rest[0] or "") if rest else "", rest[1:]


def _is_variable(tree: Any, slots: Slots) -> bool:
    return tree.data == "word" and tree.children[0].type == "NAME" and tree.children[0] in slots


def _function(tree: Any, slots: Slots) -> str | None:
    """The function that a tree calls, if any.

    Those among `KEYWORDS` are always functions. The others are also free to name facts and columns,
    so they are functions only where no argument is a variable or an object.
    """
    if tree.data != "call":
        return None
    token, _, *given = tree.children
    if token not in FUNCTIONS:
        return None
    return str(token) if token in KEYWORDS or not _of_objects(given, slots) else None


def _calls(kind: type[Term], tree: Any, slots: Slots) -> bool:
    """Whether a tree calls a function that gives a test, or one that gives a quantity."""
    function = _function(tree, slots)
    return function is not None and issubclass(FUNCTIONS[function], kind)


def _of_objects(given: list[Any], slots: Slots) -> bool:
    """Whether some arguments are those of a fact or a column."""
    if any(a.data in ("setting", "number") for a in given):
        return False
    return len(given) > 2 or any(a.data == "string" or _is_variable(a, slots) for a in given)


def _is_ramp(tree: Any, slots: Slots) -> bool:
    if tree.data != "call" or tree.children[0] != "ramp" or len(tree.children) <= 3:
        return False
    return any(a.data == "number" for a in tree.children[2:])


def _column(tree: Any) -> int | None:
    return next((token.column for token in tree.scan_values(lambda x: x is not None)), None)


def _free_names(tree: Any) -> list[str]:
    """The bare words in a tree that no quantifier within it binds."""
    if tree.data == "word":
        return [str(tree.children[0])]
    names = [n for child in tree.children if hasattr(child, "data") for n in _free_names(child)]
    bound = tree.children[0] if tree.data in ("exists", "forall") else None
    return [name for name in dict.fromkeys(names) if name != bound]
