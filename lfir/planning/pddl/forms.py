"""The bracketed lists of a PDDL file, each of which knows its place for an error message."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NoReturn

from lfir.errors import InputError

ANY_TYPE = "object"
NAME = re.compile(r"\w[\w.-]*")
VARIABLE = re.compile(r"\?[\w-]+")
_TOKEN = re.compile(r"[()]|\??[^\s()?]+|\?")


class Form(list[Any]):
    """What stands between two brackets: words in lower case, and further forms."""

    def __init__(self, source: object, line: int) -> None:
        self.source = source
        self.line = line

    @property
    def head(self) -> str:
        """The first word, if the form starts with one."""
        return self[0] if self and isinstance(self[0], str) else ""

    def fail(self, message: str) -> NoReturn:
        raise InputError(f"{self.source} is not valid PDDL at line {self.line}: {message}")

    def refuse(self, feature: str, user: str = "this") -> NoReturn:
        raise InputError(
            f"{self.source}, line {self.line}: {user} uses {feature}, which lfir does not read. "
            "Rewrite it in STRIPS with types, negation, equality and action costs."
        )

    def form(self, item: Any) -> Form:
        """One of its items, which must be in brackets."""
        if not isinstance(item, Form):
            self.fail(f"unexpected {item!r}. Check the brackets around it.")
        return item

    def forms(self, start: int = 1) -> list[Form]:
        """Its items from `start` on, which must all be in brackets."""
        return [self.form(item) for item in self[start:]]

    def word(self, item: Any, pattern: re.Pattern[str] = NAME) -> str:
        """One of its items, which must be a name or else a variable."""
        if isinstance(item, Form) or not pattern.fullmatch(item):
            found = "a bracket" if isinstance(item, Form) else repr(item)
            wanted = "a name" if pattern is NAME else "a variable such as ?x"
            self.fail(f"found {found} in ({self.head} ...). Put {wanted} there.")
        return item

    def typed(self, start: int, pattern: re.Pattern[str] = NAME) -> Iterator[tuple[str, list[str]]]:
        """The names in a list such as `a b - block c`, each with the types that it may have."""
        names: list[str] = []
        items = iter(self[start:])
        for item in items:
            if isinstance(item, Form) or not item.startswith("-"):
                names.append(self.word(item, pattern))
                continue
            kind = item[1:] or next(items, "")
            either = isinstance(kind, Form) and kind.head == "either"
            if either and pattern is NAME:
                self.refuse("either for an object or a type")
            types = [self.word(x) for x in (kind[1:] if either else [kind])]
            yield from ((name, types) for name in names)
            names = []
        yield from ((name, [ANY_TYPE]) for name in names)


def definition(text: str, kind: str, source: object) -> Form:
    """A file's `(define (domain ...) ...)` or `(define (problem ...) ...)`."""
    unclosed = [whole := Form(source, 1)]
    for number, line in enumerate(re.split("\r\n?|\n", text.lower()), 1):
        for token in _TOKEN.findall(line.partition(";")[0]):
            if token == "(":
                unclosed[-1].append(opened := Form(source, number))
                unclosed.append(opened)
            elif len(unclosed) == 1:
                Form(source, number).fail(f"{token!r} is outside (define ...). Check the brackets.")
            elif token == ")":
                unclosed.pop()
            else:
                unclosed[-1].append(token)
    if len(unclosed) > 1:
        unclosed[-1].fail("a bracket that opens here is never closed. Close it.")
    found = []
    for form in whole:
        if form.head not in ("define", "in-package"):
            form.fail(f"({form.head} ...) is outside (define ...). Check the brackets before it.")
        if form.head == "define" and form[1:] and form.form(form[1]).head == kind:
            found.append(form)
    if len(found) != 1:
        whole.fail(f"it defines {len(found)} {kind}s. Give a file with one (define ({kind} ...")
    return found[0]
