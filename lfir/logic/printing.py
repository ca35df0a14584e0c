"""Rules as text. `parsing` reads it back to the same trees."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from lfir.logic import predicates as p
from lfir.logic.formula import (
    CACHED,
    FALSE,
    TRUE,
    Action,
    Formula,
    Junction,
    Literal,
    Quantified,
    Ramp,
    Rule,
    Scale,
    compact,
    free,
    free_slots,
    negate,
    parts_of,
    size,
    split_guard,
    swap,
    walk,
)
from lfir.logic.terms import Quantity

KEYWORDS = frozenset(
    {"and", "or", "not", "exists", "forall", "true", "false", "per", "define"}
    | {"missing", "rising", "falling", "change", "previously", "ever", "within"}
    | {"reward", "pin", "positive", "negative"}
)
BARE_NAME = r"[^\W\d]\w*(?:-[^\W\d]\w*)*"
_LONG = 6
_IMPLIES, _OR, _AND = range(3)

Speller = Callable[[str], str]
"""Writes a named object."""

Definitions = Mapping[Formula, str]
"""Names for subformulas. Each is stored in its `compact` form."""


def name_text(name: str) -> str:
    if re.fullmatch(BARE_NAME, name) and name not in KEYWORDS:
        return name
    return "`" + _quoted(name)[1:-1].replace("`", r"\u0060") + "`"


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def number_text(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def fresh_variable(used: list[str]) -> str:
    """A variable name that is not in `used`, which it joins."""
    name = next((letter for letter in "ZWVUTSRQ" if letter not in used), f"Z{len(used) + 2}")
    used.append(name)
    return name


def call_text(name: str, given: Iterable[str]) -> str:
    inside = ", ".join(given)
    return f"{name}({inside})" if inside else name


def arguments(literal: Literal, names: Sequence[str], spell: Speller = _quoted) -> list[str]:
    """A literal's arguments, with `names` for its slots."""
    variables = (names[slot] for slot in literal.args)
    return [spell(name) if name else next(variables) for name in literal.places]


def span_text(span: float, unit: str) -> str:
    return f"{number_text(span)} {unit}"


def rebound(names: Sequence[str], slot: int, variable: str) -> tuple[str, ...]:
    """The names of the slots, inside a quantifier that binds one of them."""
    return (*names[:slot], variable, *names[slot + 1 :])


def reads_as_none(formula: Quantified) -> bool:
    """Whether a `forall` is plainer as `not exists`: it would imply nothing but a denial."""
    return formula.op == "forall" and all(map(_is_denial, parts_of("or", formula.body)))


def _is_denial(formula: Formula) -> bool:
    if isinstance(formula, Literal):
        return formula.negated
    return isinstance(formula, Quantified) and reads_as_none(formula)


class _Printer:
    def __init__(
        self, definitions: Definitions, variables: Iterable[str] = (), spell: Speller = _quoted
    ) -> None:
        self.definitions = definitions
        self.used = list(variables)
        self.spell = spell

    def text(self, formula: Formula, names: tuple[str, ...], level: int, last: bool) -> str:
        """`level` is how tightly the context binds; `last` that nothing follows in it."""
        if self.definitions:
            for prefix, candidate in (("", formula), ("not ", negate(formula))):
                for form, order in ((compact(candidate), 1), (swap(compact(candidate)), -1)):
                    if name := self.definitions.get(form):
                        variables = [names[slot] for slot in free_slots(formula)[::order]]
                        return prefix + call_text(name_text(name), variables)
        return self.expanded(formula, names, level, last)

    def expanded(self, formula: Formula, names: tuple[str, ...], level: int, last: bool) -> str:
        if isinstance(formula, Literal):
            return "not " * formula.negated + self._test(formula, names)
        if isinstance(formula, Quantified):
            text = self._quantified(formula, names)
            return text if last else f"({text})"
        if not formula.parts:
            return "true" if formula == TRUE else "false"
        bracket = level > _IMPLIES  # Even `and` inside `or`: readers need not know precedence.
        own = _AND if formula.op == "and" else _OR
        parts = self._gathered(formula)
        final = len(parts) - 1
        text = f" {formula.op} ".join(
            self.text(part, names, own, index == final and (last or bracket))
            for index, part in enumerate(parts)
        )
        return f"({text})" if bracket else text

    def _name(self, name: str, objects: Sequence[str]) -> str:
        """A fact or column. One that is called as a variable is gets backticks."""
        if name in self.used and not objects:
            return f"`{name}`"
        return call_text(name_text(name), objects)

    def _test(self, literal: Literal, names: Sequence[str]) -> str:
        given = arguments(literal, names, self.spell)
        match literal.predicate:
            case p.Fact(name, closure):
                return (
                    call_text(name_text(name) + closure, given) if given else self._name(name, ())
                )
            case p.Projection(name) as wide:
                return call_text(name_text(name), wide.spread(given))
            case p.Identity():
                return " = ".join(given)
            case p.Compare(p.Change(column), "<" | ">" as op, 0):
                return f"{'rising' if op == '>' else 'falling'}({self.quantity(column, given)})"
            case p.Compare(p.Difference() as pair, op, 0):
                return f" {op} ".join(self._pair(pair, given))
            case p.Compare(quantity, op, value):
                return f"{self.quantity(quantity, given)} {op} {number_text(value)}"
            case p.Category(column, value):
                return f"{self.quantity(column, given)} = {_quoted(value)}"
            case p.Names(column):
                return f"{self.quantity(column, given)} = {given[0]}"
            case p.Missing(column):
                return f"missing({self.quantity(column, given)})"
            case p.Extreme(column, end):
                return f"{end}({self.quantity(column, given)})"
            case p.Past(test, "ever"):
                return f"ever({self._inner(test, given)})"
            case p.Past(test, "steps", 1):
                return f"previously({self._inner(test, given)})"
            case p.Past(test, unit, span):
                return f"within({span_text(span, unit)}, {self._inner(test, given)})"
        raise TypeError(literal)

    def quantity(self, quantity: Quantity, given: Sequence[str]) -> str:
        """`given` names the objects that it is about."""
        match quantity:
            case p.Column(name):
                return self._name(name, given[: quantity.arity])
            case p.Last(column) | p.Change(column):
                return f"{type(quantity).__name__.lower()}({self.quantity(column, given)})"
            case p.Pair():
                sign = " - " if isinstance(quantity, p.Difference) else " / "
                return sign.join(self._pair(quantity, given))
            case p.Count(test) | p.Share(test):
                return f"{type(quantity).__name__.lower()}({self._inner(test, given)})"
            case p.Fading(test, half_life):
                return f"fading({span_text(half_life, 'steps')}, {self._inner(test, given)})"
            case p.Since(test, unit):
                return f"{unit}_since({self._inner(test, given)})"
        raise TypeError(quantity)

    def _pair(self, pair: p.Pair, given: Sequence[str]) -> list[str]:
        return [self.quantity(pair.first, given), self.quantity(pair.second, given[pair.apart :])]

    def _inner(self, test: Formula, given: Sequence[str]) -> str:
        return self.text(test, (*given, "", "")[:2], _IMPLIES, True)

    def scale(self, scale: Scale, names: Sequence[str]) -> str:
        text = self.quantity(scale.quantity, [names[slot] for slot in scale.args])
        if isinstance(scale, Ramp):
            return f"ramp({text}, {number_text(scale.start)}, {number_text(scale.end)})"
        if scale.origin:
            return f"({text} {'-' if scale.origin > 0 else '+'} {number_text(abs(scale.origin))})"
        return f"({text})" if isinstance(scale.quantity, p.Pair) else text

    def _gathered(self, junction: Junction) -> list[Formula]:
        """The parts, with those that together make up a definition as one."""
        parts = list(junction.parts)
        for defined in self.definitions:
            for form in (defined, swap(defined), negate(defined), negate(swap(defined))):
                members = parts_of(junction.op, form)
                if 1 < len(members) < len(parts) and all(member in parts for member in members):
                    parts = [form, *(part for part in parts if part not in members)]
        return parts

    def _quantified(self, formula: Quantified, names: tuple[str, ...]) -> str:
        variable = fresh_variable(self.used)
        names = rebound(names, formula.var, variable)
        if reads_as_none(formula):
            body = self.text(negate(formula.body), names, _IMPLIES, True)
            return f"not exists {variable}: {body}"
        guard, rest = split_guard(formula)
        if formula.op == "forall" and guard and rest != FALSE:
            condition = self.text(guard, names, _OR, False)
            return f"forall {variable}: {condition} -> {self.text(rest, names, _IMPLIES, True)}"
        return f"{formula.op} {variable}: {self.text(formula.body, names, _IMPLIES, True)}"


def formula_text(
    formula: Formula, definitions: Definitions | None = None, names: Sequence[str] = ()
) -> str:
    """The formula, with `names` for its free slots; by default, those of a rule's head."""
    names = names or Action("", max(2, free(formula).bit_length())).variables
    bound = [names[slot] for slot in free_slots(formula)]
    return _Printer(definitions or {}, bound).text(formula, tuple(names), _IMPLIES, True)


def ground_text(literal: Literal, objects: Sequence[str]) -> str:
    """A literal said of objects, which are written as the log writes them."""
    return _Printer({}, spell=str).expanded(literal, tuple(objects), _IMPLIES, True)


def quantity_text(quantity: Quantity, given: Sequence[str] = ("X", "Y")) -> str:
    """A quantity about the `given` variables or objects."""
    return _Printer({}).quantity(quantity, given)


def head_text(rule: Rule) -> str:
    name = rule.action.name
    return call_text(name if rule.action.special else name_text(name), rule.action.variables)


def rule_text(rule: Rule, definitions: Definitions | None = None) -> str:
    names = rule.action.variables
    printer = _Printer(definitions or {}, names)
    text = f"{head_text(rule)} <- {printer.text(rule.body, names, _IMPLIES, True)}"
    return f"{text} per {printer.scale(rule.scale, names)}" if rule.scale else text


stored_text = lru_cache(CACHED)(rule_text)
"""`rule_text` for the search's state, which is written out every round."""


def definition_lines(definitions: Definitions) -> list[str]:
    """One `define` line each, those that others use first."""
    lines = []
    for formula in sorted(definitions, key=size):
        variables = "XY"[: free(formula).bit_count()]
        head = call_text(name_text(definitions[formula]), variables)
        body = _Printer(definitions, variables).expanded(formula, ("X", "Y"), _IMPLIES, True)
        lines.append(f"define {head}: {body}")
    return lines


def define_long_parts(
    rules: Iterable[Rule], given: Definitions, taken: Iterable[str]
) -> dict[Formula, str]:
    """Names for the long or repeated subformulas of some rules. `given` names are kept."""
    bodies = [rule.body for rule in rules]
    uses = Counter(_unsigned(node) for body in bodies for node in walk(body))
    names = dict(given)
    reserved = {*taken, *given.values()}

    def visit(node: Formula, root: bool) -> int:
        """Names what deserves it below and at `node`, and returns the nodes left to print."""
        key = _unsigned(node)
        if key in names or negate(key) in names or isinstance(node, Literal):
            return 1
        inner = node.parts if isinstance(node, Junction) else (node.body,)
        shown = 1 + sum(visit(part, False) for part in inner)
        if isinstance(node, Quantified) and (
            (shown >= _LONG and not root) or (uses[key] > 1 and shown > 3)
        ):
            number = 1
            while f"condition{number}" in reserved:
                number += 1
            names[compact(node)] = f"condition{number}"
            reserved.add(f"condition{number}")
            return 1
        return shown

    for body in sorted(bodies, key=size):
        visit(body, True)
    return names


def _unsigned(formula: Formula) -> Formula:
    """One representative for a subformula and its negation."""
    key = compact(formula)
    if isinstance(key, Junction):
        return key if key.op == "and" else negate(key)
    return negate(key) if isinstance(key, Quantified) and key.op == "forall" else key
