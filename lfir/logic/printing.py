"""Rules as text. `parsing` reads it back to the same trees."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from lfir.logic.formula import (
    CACHED,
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
from lfir.logic.terms import FREE, Quantity

KEYWORDS = frozenset(
    {"and", "or", "not", "exists", "forall", "true", "false", "per", "define"}
    | {"missing", "rising", "falling", "change", "previously", "ever", "within"}
)
MARKS = frozenset({"reward", "pin", "positive", "negative"})
"""Keywords only at the start of a line."""
BARE_NAME = r"[^\W\d]\w*(?:-[^\W\d]\w*)*"
_QUANTIFIERS = {"some": "exists", "no": "not exists", "every": "forall"}
_LONG = 6
_IMPLIES, _OR, _AND = range(3)

Speller = Callable[[str], str]
"""Writes a named object."""

Definitions = Mapping[Formula, str]
"""Names for subformulas. Each is stored in its `compact` form."""


def name_text(name: str, reserved: frozenset[str] = KEYWORDS | MARKS) -> str:
    if re.fullmatch(BARE_NAME, name) and name not in reserved:
        return name
    return "`" + quoted(name)[1:-1].replace("`", r"\u0060") + "`"


def quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def number_text(value: float) -> str:
    return "?" if value == FREE else repr(float(value) + 0.0).removesuffix(".0")


def call_text(name: str, given: Iterable[str]) -> str:
    inside = ", ".join(given)
    return f"{name}({inside})" if inside else name


def arguments(literal: Literal, names: Sequence[str], spell: Speller = quoted) -> list[str]:
    """A literal's arguments, with `names` for its slots."""
    variables = (names[slot] for slot in literal.args)
    return [spell(name) if name else next(variables) for name in literal.places]


class Binding(NamedTuple):
    """A quantifier as it is read out, in a rule's text, its sentence and its tree alike.

    Attributes:
        word: The body holds for "some", for "no" or for "every" object.
        variable: The name of that object.
        names: The names of the slots inside.
        guard: What narrows "every" down, if anything does.
        body: What is said of the object.
    """

    word: str
    variable: str
    names: tuple[str, ...]
    guard: Literal | None
    body: Formula


def bind(formula: Quantified, names: Sequence[str], used: list[str]) -> Binding:
    """Gives a quantifier a variable whose name is not in `used`, which it joins."""
    variable = next((letter for letter in "ZWVUTSRQ" if letter not in used), f"Z{len(used) + 2}")
    used.append(variable)
    inside = (*names[: formula.var], variable, *names[formula.var + 1 :])
    if formula.op == "exists":
        return Binding("some", variable, inside, None, formula.body)
    if _is_denial(formula):
        return Binding("no", variable, inside, None, negate(formula.body))
    return Binding("every", variable, inside, *split_guard(formula))


def _is_denial(formula: Formula) -> bool:
    """Whether it only denies. Such a `forall` is plainer as `not exists`."""
    if isinstance(formula, Quantified):
        return formula.op == "forall" and all(map(_is_denial, parts_of("or", formula.body)))
    return isinstance(formula, Literal) and formula.negated


class Printer:
    """Writes one rule or formula. Each term writes its own part, with `name` and `inner`."""

    def __init__(
        self, definitions: Definitions, variables: Iterable[str] = (), spell: Speller = quoted
    ) -> None:
        self.definitions = definitions
        self.used = list(variables)
        self.spell = spell
        self.reserved = KEYWORDS | MARKS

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
            given = arguments(formula, names, self.spell)
            return "not " * formula.negated + formula.predicate.text(self, given)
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

    def name(self, name: str, objects: Sequence[str]) -> str:
        """A fact or column. One that has the name of a variable gets backticks."""
        if name in self.used and not objects:
            return f"`{name}`"
        return call_text(name_text(name, self.reserved), objects)

    def inner(self, test: Formula, given: Sequence[str]) -> str:
        """A test that is the argument of a term, about the `given` variables."""
        return self.text(test, (*given, "", "")[:2], _IMPLIES, True)

    def scale(self, scale: Scale, names: Sequence[str]) -> str:
        text = scale.quantity.text(self, [names[slot] for slot in scale.args])
        if isinstance(scale, Ramp):
            return f"ramp({text}, {number_text(scale.start)}, {number_text(scale.end)})"
        if scale.origin:
            return f"({text} {'-' if scale.origin > 0 else '+'} {number_text(abs(scale.origin))})"
        return f"({text})" if scale.quantity.infix else text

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
        word, variable, names, guard, body = bind(formula, names, self.used)
        condition = f"{self.text(guard, names, _OR, False)} -> " if guard else ""
        claim = self.text(body, names, _IMPLIES, True)
        return f"{_QUANTIFIERS[word]} {variable}: {condition}{claim}"


def formula_text(
    formula: Formula, definitions: Definitions | None = None, names: Sequence[str] = ()
) -> str:
    """The formula, with `names` for its free slots; by default, those of a rule's head."""
    names = names or Action("", max(2, free(formula).bit_length())).variables
    bound = [names[slot] for slot in free_slots(formula)]
    return Printer(definitions or {}, bound).text(formula, tuple(names), _IMPLIES, True)


def ground_text(literal: Literal, objects: Sequence[str]) -> str:
    """A literal said of objects, which are written as the log writes them."""
    return Printer({}, spell=str).expanded(literal, tuple(objects), _IMPLIES, True)


def quantity_text(quantity: Quantity, given: Sequence[str] = ("X", "Y")) -> str:
    """A quantity about the `given` variables or objects."""
    return quantity.text(Printer({}), given)


def head_text(rule: Rule) -> str:
    name = rule.action.name
    return call_text(name if rule.action.special else name_text(name), rule.action.variables)


def rule_text(rule: Rule, definitions: Definitions | None = None) -> str:
    names = rule.action.variables
    printer = Printer(definitions or {}, names)
    text = f"{head_text(rule)} <- {printer.text(rule.body, names, _IMPLIES, True)}"
    return f"{text} per {printer.scale(rule.scale, names)}" if rule.scale else text


def short_text(rule: Rule, definitions: Definitions | None = None) -> str:
    """For people to read: without `true per` or needless backticks. `parsing` reads this too."""
    names = rule.action.variables
    printer = Printer(definitions or {}, names)
    printer.reserved = KEYWORDS
    body = printer.text(rule.body, names, _IMPLIES, True)
    if not rule.scale:
        return f"{head_text(rule)} <- {body}"
    scale = printer.scale(rule.scale, names)
    if rule.body != TRUE:
        return f"{head_text(rule)} <- {body} per {scale}"
    # Without `per`, a column would look like a yes/no test.
    column = not (isinstance(rule.scale, Ramp) or rule.scale.quantity.derived)
    return f"{head_text(rule)} <- {'per ' * (column or scale.startswith('('))}{scale}"


stored_text = lru_cache(CACHED)(rule_text)
"""`rule_text` for the search's state, which is written out every round."""


def definition_lines(definitions: Definitions) -> list[str]:
    """One `define` line each, those that others use first."""
    lines = []
    for formula in sorted(definitions, key=size):
        variables = "XY"[: free(formula).bit_count()]
        head = call_text(name_text(definitions[formula]), variables)
        body = Printer(definitions, variables).expanded(formula, ("X", "Y"), _IMPLIES, True)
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
