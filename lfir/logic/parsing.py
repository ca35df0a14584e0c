"""Reads rule text; docs/rules.md describes the language."""

import json
import math
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, NoReturn

from lark import Lark, Token, Tree, UnexpectedInput

from lfir.errors import InputError, nearest
from lfir.logic import formula as f
from lfir.logic.formula import Action, Formula, Literal, Predicate, Rule, Scale
from lfir.logic.printing import BARE_NAME, definition_key
from lfir.logic.signature import Signature

MAX_NESTING = 60
MAX_NODES = 2000

_GRAMMAR = rf"""
line: (rule | definition)?
rule: flags [NUMBER] call ["<-" formula] ["per" scale]
!flags: ("reward" | "pin" | "positive" | "negative")*
definition: "define" call ":" formula
scale: name | "(" name sign NUMBER ")"
!sign: "+" | "-"
!closure: "+" | "*"
call: name ["(" NAME ("," NAME)* ")"]

?formula: either | either "->" formula -> implies
?either: both ("or" both)*
?both: unit ("and" unit)*
?unit: "not" unit -> negation
    | "exists" NAME ":" formula -> exists
    | "forall" NAME ":" formula -> forall
    | "(" formula ")"
    | "true" -> true
    | "false" -> false
    | "previously" "(" test ")" -> previously
    | "ever" "(" test ")" -> ever
    | "within" "(" NUMBER NAME "," test ")" -> within
    | name [closure] "(" argument ("," argument)* ")" -> fact
    | test
test: name -> holds
    | name COMPARE (NUMBER | STRING) -> compare
    | "change" "(" name ")" COMPARE NUMBER -> change
    | "missing" "(" name ")" -> missing
    | "rising" "(" name ")" -> rising
    | "falling" "(" name ")" -> falling
?name: NAME | QUOTED
?argument: NAME | STRING

NAME: /{BARE_NAME}/
QUOTED: /`[^`]*`/
STRING: /"(\\.|[^"\\])*"/
NUMBER: /[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?/
COMPARE: /<=|>=|<(?!-(?![\d.]))|>|=/
%ignore /\s+/
%ignore /#.*/
"""


class Line(NamedTuple):
    """A rule as written, with its marks."""

    rule: Rule
    weight: float = 0.0
    reward: bool = False
    pinned: bool = False
    sign: int = 0


@dataclass
class RuleFile:
    lines: list[Line] = field(default_factory=list)
    definitions: dict[Formula, str] = field(default_factory=dict)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", start=["line", "formula"])


def parse_rules(text: str, signature: Signature | None = None, source: str = "rules") -> RuleFile:
    """Read rules and definitions, one to a line. With a signature, names are checked too."""
    reader = _Reader(signature, source)
    for reader.number, line in enumerate(text.split("\n"), 1):
        for statement in reader.parse(line, "line").children:
            reader.statement(statement)
    return reader.result


def parse_rule(text: str) -> Rule:
    return parse_rules(text).lines[0].rule


def parse_formula(text: str, signature: Signature | None, source: str) -> Formula:
    """Read a formula without free variables."""
    reader = _Reader(signature, source)
    return reader.formula(reader.parse(text, "formula"), {})


class _Reader:
    def __init__(self, signature: Signature | None, source: str) -> None:
        self.signature, self.source, self.number = signature, source, 1
        self.result = RuleFile()
        self.macros: dict[str, tuple[int, Formula]] = {}

    def fail(self, column: int | None, message: str) -> NoReturn:
        raise InputError(f"{self.source}, line {self.number}, column {column or 1}: {message}")

    def parse(self, text: str, start: str) -> Any:
        try:
            tree = _parser().parse(text, start)
        except UnexpectedInput as error:
            token = getattr(error, "token", None)
            if token is not None and token.type == "$END":
                self.fail(len(text.rstrip()) + 1, "the line ends too early. Complete the rule.")
            found = str(token or text[error.column - 1])
            self.fail(
                error.column,
                f"unexpected {found!r}. A rule reads like: treat <- age > 60 and not fever. "
                "Put odd names in `backticks` and category values in double quotes.",
            )
        level, depth = [tree], 0
        while level := [c for node in level for c in node.children if isinstance(c, Tree)]:
            depth += 1
        if depth > MAX_NESTING:
            self.fail(1, f"nested more than {MAX_NESTING} deep. Split the rule.")
        return tree

    def text(self, token: Token) -> str:
        if token.type == "NAME":
            return str(token)
        try:
            return json.loads(f'"{token[1:-1]}"', strict=False)
        except ValueError:
            self.fail(token.column, 'inside quotes, write a backslash as \\\\ and " as \\".')

    def value(self, token: Token) -> float:
        if not math.isfinite(float(token)):
            self.fail(token.column, f"{token} is too large. Use a smaller number.")
        return float(token) + 0.0

    def head(self, call: Any) -> tuple[Token, dict[str, int]]:
        name, *variables = (token for token in call.children if token is not None)
        if len(variables) > 2 or len(set(variables)) < len(variables):
            self.fail(name.column, "give at most two variables here, with different names.")
        return name, {str(variable): slot for slot, variable in enumerate(variables)}

    def statement(self, tree: Any) -> None:
        if tree.data == "definition":
            self.definition(*tree.children)
            return
        flags, weight, call, body, scale = tree.children
        token, slots = self.head(call)
        action = Action(self.text(token), len(slots))
        if self.signature and (fault := self.signature.action_fault(action)):
            self.fail(token.column, fault)
        formula = self.formula(body, slots) if body else f.TRUE
        rule = Rule(action, formula, self.scale(*scale.children) if scale else None)
        marks = set(flags.children)
        if {"positive", "negative"} <= marks:
            self.fail(1, "a weight cannot be both positive and negative. Remove one.")
        sign = ("positive" in marks) - ("negative" in marks)
        start = self.value(weight) if weight else 0.0
        self.result.lines.append(Line(rule, start, "reward" in marks, "pin" in marks, sign))

    def definition(self, call: Any, body: Any) -> None:
        token, slots = self.head(call)
        name, formula = self.text(token), self.formula(body, slots)
        if name in self.macros or (self.signature and name in self.signature.names):
            self.fail(token.column, f"{name!r} already has a meaning. Choose another name.")
        if f.free(formula).bit_count() != len(slots):
            self.fail(token.column, f"{name!r} does not use all its variables. Remove the extra.")
        self.macros[name] = len(slots), formula
        self.result.definitions[definition_key(formula)] = name

    def scale(self, token: Token, sign: Any = None, origin: Any = None) -> Scale:
        name = self.text(token)
        if self.signature and name not in self.signature.numbers:
            hint = nearest(name, self.signature.numbers)
            self.fail(token.column, f"'per' needs a numeric column, not {name!r}. {hint}")
        if sign is None:
            return Scale(name)
        return Scale(name, self.value(origin) * (1 if sign.children[0] == "-" else -1) + 0.0)

    def formula(self, tree: Any, slots: dict[str, int]) -> Formula:
        kind, inner = tree.data, tree.children
        if kind in ("true", "false"):
            return f.TRUE if kind == "true" else f.FALSE
        if kind == "negation":
            return f.negate(self.formula(inner[0], slots))
        if kind in ("exists", "forall"):
            return self.quantified(str(kind), inner[0], inner[1], slots)
        if kind not in ("both", "either", "implies"):
            return self.literal(tree, slots)
        parts = [self.formula(part, slots) for part in inner]
        if kind == "implies":
            parts[0] = f.negate(parts[0])
        if sum(map(f.size, parts)) > MAX_NODES:
            self.fail(1, f"more than {MAX_NODES} nodes, definitions included. Split the rule.")
        return f.join("and" if kind == "both" else "or", parts)

    def quantified(self, op: str, variable: Token, body: Any, slots: dict[str, int]) -> Formula:
        outer = [name for name in _free_names(body) if name != variable and name in slots]
        if len(outer) > 1:
            self.fail(
                variable.column,
                f"this part uses {variable}, {outer[0]} and {outer[1]}, but two variables at a "
                "time is the limit. End it sooner with brackets, or split the rule.",
            )
        slot = 1 - slots[outer[0]] if outer else 0
        inside = {name: slots[name] for name in outer} | {str(variable): slot}
        return f.quantify(op, slot, self.formula(body, inside))

    def literal(self, tree: Any, slots: dict[str, int]) -> Formula:
        args: tuple[int, ...] = ()
        if tree.data == "compare" and tree.children[0] in slots:
            variable, test, other = tree.children
            if test != "=" or other.type != "STRING":
                self.fail(test.column, f'test a variable as in {variable} = "name".')
            return Literal(f.identity(self.named(other)), (slots[variable],))
        if tree.data == "fact":
            token, predicate, args = self.fact(tree, slots)
        else:
            token, predicate = self.test(tree)
        if predicate.name in self.macros:
            arity, body = self.macros[predicate.name]
            if predicate != Predicate(predicate.name) or not arity == len(args) == len(set(args)):
                self.fail(token.column, f"use {token} plainly, with {arity} different variable(s).")
            return f.swap(body) if args[:1] == (1,) else body
        if self.signature:
            if predicate.name not in self.signature.names:
                hint = nearest(predicate.name, [*self.signature.names, *self.macros])
                self.fail(token.column, f"unknown name {predicate.name!r}. {hint}")
            if fault := self.signature.fault(predicate, len(predicate.objects or args)):
                self.fail(token.column, fault)
        return Literal(predicate, args)

    def fact(self, tree: Any, slots: dict[str, int]) -> tuple[Token, Predicate, tuple[int, ...]]:
        token, closure, *given = tree.children
        variables = [argument for argument in given if argument.type == "NAME"]
        for variable in variables:
            if variable not in slots:
                self.fail(
                    variable.column,
                    f"{variable} is not bound. Add 'exists {variable}:', "
                    "or put an object's name in double quotes.",
                )
        if len(given) > 2:
            self.fail(token.column, "a fact takes at most two arguments.")
        predicate = Predicate(self.text(token), str(closure.children[0]) if closure else "holds")
        objects = ["" if argument in variables else self.named(argument) for argument in given]
        return token, predicate.about(*objects), tuple(slots[name] for name in variables)

    def named(self, token: Token) -> str:
        name = self.text(token)
        if self.signature and (fault := self.signature.object_fault(name)):
            self.fail(token.column, fault)
        return name

    def test(self, tree: Any) -> tuple[Token, Predicate]:
        kind, inner = str(tree.data), tree.children
        if kind in ("previously", "ever", "within"):
            token, predicate = self.test(inner[-1])
            when, span = ("ever", 0.0) if kind == "ever" else ("steps", 1.0)
            if kind == "within":
                when, span = inner[1].removesuffix("s") + "s", self.value(inner[0])
                if when not in ("steps", "hours") or span <= 0:
                    self.fail(inner[0].column, "write a span such as '3 steps' or '12 hours'.")
            return token, predicate._replace(when=when, span=span)
        token, name = inner[0], self.text(inner[0])
        if kind in ("holds", "missing"):
            return token, Predicate(name, kind)
        if kind in ("rising", "falling"):
            return token, Predicate(name, ">" if kind == "rising" else "<", change=True)
        test, value = str(inner[1]), inner[2]
        if value.type == "STRING" and test != "=":
            self.fail(value.column, "text can only be compared with '='.")
        compared = self.text(value) if value.type == "STRING" else self.value(value)
        return token, Predicate(name, test, compared, kind == "change")


def _free_names(tree: Any) -> list[str]:
    if tree.data == "fact":
        return list(dict.fromkeys(map(str, tree.children[2:])))
    if tree.data == "compare":
        return [str(tree.children[0])]
    names = [n for child in tree.children if isinstance(child, Tree) for n in _free_names(child)]
    bound = tree.children[0] if tree.data in ("exists", "forall") else None
    return [name for name in dict.fromkeys(names) if name != bound]
