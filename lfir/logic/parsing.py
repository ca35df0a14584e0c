"""Reads rule text; docs/rules.md describes the language."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from lfir.logic import formula as f
from lfir.logic.formula import Action, Formula, Rule
from lfir.logic.limits import MAX_NESTING, TOO_DEEP
from lfir.logic.parameters import Parameter, unknowns
from lfir.logic.printing import BARE_NAME
from lfir.logic.reading import FormulaReader
from lfir.logic.signature import Signature

_ONLY_POLICY = "only a policy rule can leave a number to be fitted. Write one in place of the ?."
_HEADROOM = 9  # Levels of a syntax tree that are not the formula's: the rule, a scale, arguments.

# Tells `rate 0.3` and `when fever` from a test on a column of that name, such as `rate > 3`.
_VALUE_FOLLOWS = r"(?=\s+(?!(and|or)\s)([\w`?(.]|[-+][\d.]))"

_GRAMMAR = rf"""
line: (rule | definition)?
rule: flags [NUMBER] head [body] ["per" scale]
body: "<-" formula?
!flags: ("reward" | "pin" | "positive" | "negative")*
definition: "define" head ":" formula
head: (name | SPECIAL_HEAD) ["(" NAME ("," NAME)* ")"]
?scale: term | "(" sum ")"

?formula: either | either "->" formula -> implies
?either: both ("or" both)*
?both: unit ("and" unit)*
?unit: "not" unit -> negation
    | "exists" NAME ":" formula -> exists
    | "forall" NAME ":" formula -> forall
    | "(" formula ")"
    | "true" -> true
    | "false" -> false
    | sum COMPARE sum -> compare
    | sum
?sum: term | term "-" term -> minus | term "+" term -> plus | term "/" term -> ratio
?term: name -> word
    | name [CLOSURE] "(" argument ("," argument)* ")" -> call
    | (NUMBER | FREE) -> number
    | STRING -> string
?argument: formula
    | (NUMBER | FREE) NAME -> span
    | WHEN formula -> setting
    | SETTING term -> setting
    | EACH name -> setting
    | ACROSS -> setting
?name: NAME | QUOTED

WHEN.2: /when{_VALUE_FOLLOWS}/
SETTING.2: /(rate|forgetting|start){_VALUE_FOLLOWS}/
EACH.2: /for\s+each(?=\s)/
ACROSS.2: /across\s+episodes\b/
FREE: /\?(?![\w-])/
SPECIAL_HEAD: /@\w+/
CLOSURE.2: /[+*](?=\s*\()/
NAME: /{BARE_NAME}|\?[\w-]+/
QUOTED: /`[^`]*`/
STRING: /"(\\.|[^"\\])*"/
NUMBER: /[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?/
COMPARE: /<=|>=|<(?!-(?![\d.]))|>|=/
%ignore /\s+/
%ignore /#.*/
"""


class Line(NamedTuple):
    """A rule as written, with its marks. Its `free` numbers were written as `?`."""

    rule: Rule
    weight: float = 0.0
    reward: bool = False
    pinned: bool = False
    sign: int = 0
    free: tuple[Parameter, ...] = ()


@dataclass
class RuleFile:
    lines: list[Line] = field(default_factory=list)
    definitions: dict[Formula, str] = field(default_factory=dict)
    goal: Formula | None = None


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", start=["line", "formula"])


def parse_rules(text: str, signature: Signature | None = None, source: str = "rules") -> RuleFile:
    """Read rules and definitions, one to a line. With a signature, names are checked too."""
    reader = _Reader(signature, source)
    for reader.number, line in enumerate(re.split("\r\n?|\n", text), 1):
        for statement in reader.parse(line, "line").children:
            reader.statement(statement)
    return reader.result


def parse_rule(text: str) -> Rule:
    return parse_rules(text).lines[0].rule


def parse_formula(text: str, signature: Signature | None, source: str) -> Formula:
    """Read a formula without free variables."""
    reader = _Reader(signature, source)
    formula = reader.formula(reader.parse(text, "formula"), {})
    if unknowns([Rule(f.ANY_ACTION, formula)]):
        reader.fail(text.rfind("?") + 1, _ONLY_POLICY)
    return formula


class _Reader(FormulaReader):
    def __init__(self, signature: Signature | None, source: str) -> None:
        super().__init__(signature, source)
        self.result = RuleFile()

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
        level = [tree]
        depth = 0
        while level := [c for node in level for c in node.children if isinstance(c, Tree)]:
            depth += 1
        if depth > MAX_NESTING + _HEADROOM:
            self.fail(1, TOO_DEEP)
        return tree

    def head(self, call: Any, most: int) -> tuple[Token, dict[str, int]]:
        name, *variables = (token for token in call.children if token is not None)
        if len(variables) > most or len(set(variables)) < len(variables):
            self.fail(name.column, f"give at most {most} variables here, with different names.")
        return name, {str(variable): slot for slot, variable in enumerate(variables)}

    def statement(self, tree: Any) -> None:
        if tree.data == "definition":
            self.definition(*tree.children)
            return
        flags, weight, call, body, scale = tree.children
        token, slots = self.head(call, f.MAX_ACTION_ARITY)
        marks = set(flags.children)
        name = self.text(token)
        special = token.type == "SPECIAL_HEAD" and not self.means_action(name, marks, weight)
        parameters = tuple(slots) if all(variable[0] == "?" for variable in slots) else ()
        if self.signature:
            parameters = tuple(self.signature.parameters.get(name, ()))
        action = Action(name, len(slots), () if special else parameters, special)
        if special:
            self.check_special_head(token, len(slots), "reward" in marks)
        elif self.signature and (fault := self.signature.action_fault(action)):
            self.fail(token.column, fault)
        if body and not (body.children or scale):
            self.fail(token.column, "the line ends too early. Complete the rule.")
        body = body.children[0] if body and body.children else None
        if body and not scale and self.is_number(body, slots):
            body, scale = None, body
        self.action = action
        formula = self.formula(body, slots) if body else f.TRUE
        rule = Rule(action, formula, self.scale(scale, slots) if scale else None)
        self.action = None
        free = unknowns([rule])
        if free and (special or "reward" in marks):
            self.fail(token.column, _ONLY_POLICY)
        if special and name == f.GOAL:
            self.result.goal = formula
            return
        if {"positive", "negative"} <= marks:
            self.fail(1, "a weight cannot be both positive and negative. Remove one.")
        sign = ("positive" in marks) - ("negative" in marks)
        start = self.value(weight) if weight else 0.0
        self.result.lines.append(Line(rule, start, "reward" in marks, "pin" in marks, sign, free))

    def means_action(self, name: str, marks: set[str], weight: Token | None) -> bool:
        """Whether a head such as `@goal` can only be the data's action, though not in backticks."""
        if not self.signature or name not in self.signature.actions:
            return False
        if name == f.GOAL:
            return bool(marks or weight)
        return name not in f.SPECIAL_HEADS or "reward" not in marks

    def check_special_head(self, token: Token, variables: int, reward: bool) -> None:
        if token not in f.SPECIAL_HEADS:
            self.fail(token.column, f"unknown head {token}. Use {', '.join(f.SPECIAL_HEADS)}.")
        if variables > (most := int(token in (f.GAIN, f.REACH))):
            self.fail(token.column, f"{token} takes at most {most} variable(s). Use 'exists'.")
        # The search's own rules are stored without marks, and read without a signature.
        if self.signature and token != f.GOAL and not reward:
            self.fail(1, f"a rule about {token} is a reward rule. Start it with 'reward'.")

    def definition(self, call: Any, body: Any) -> None:
        token, slots = self.head(call, 2)
        name = self.text(token)
        formula = self.formula(body, slots)
        if name in self.macros or (self.signature and name in self.signature.names):
            self.fail(token.column, f"{name!r} already has a meaning. Choose another name.")
        if f.free(formula).bit_count() != len(slots):
            self.fail(token.column, f"{name!r} does not use all its variables. Remove the extra.")
        self.macros[name] = len(slots), formula
        if not unknowns([Rule(f.ANY_ACTION, formula)]):
            self.result.definitions[f.compact(formula)] = name
