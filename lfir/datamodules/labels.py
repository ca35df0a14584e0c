"""The values of categories, and the names of alternatives. Any of them may be someone's name."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from lfir.data.schema import Schema
from lfir.datamodules.events.schema import EventSchema
from lfir.datamodules.table.schema import TableSchema
from lfir.logic import predicates as p
from lfir.logic.formula import Formula
from lfir.logic.terms import Term, with_parts

_NAME_OR_LABEL = re.compile(r'`[^`]*`|"(?:\\.|[^"\\])*"')


def labels_in(terms: Iterable[Term]) -> dict[str | None, set[str]]:
    """By column, the labels that some terms test for. Alternatives are under None."""
    found = defaultdict[str | None, set[str]](set)
    for term in with_parts(terms):
        if isinstance(term, p.Category):
            found[term.column.name].add(term.value)
        elif isinstance(term, p.Identity):
            found[None].add(term.name)
    return found


def relabelled(text: str, change: Callable[[str], str]) -> str:
    """Some rule text, with other labels between its quotes."""

    def changed(match: re.Match[str]) -> str:
        if match[0].startswith("`"):
            return match[0]
        label = json.loads(match[0], strict=False)
        return match[0] if change(label) == label else json.dumps(change(label))

    return _NAME_OR_LABEL.sub(changed, text)


def named_tests(schema: Schema) -> list[Formula]:
    """The formulas of the tests that the user has named."""
    table = schema.table if isinstance(schema, EventSchema) else schema
    return list(table.formulas.values()) if isinstance(table, TableSchema) else []


def with_table(schema: Schema, change: Callable[[TableSchema], TableSchema]) -> Schema:
    """A schema with its table changed. A relational one has no labels, and stays as it is."""
    if isinstance(schema, EventSchema):
        return replace(schema, table=change(schema.table))
    return change(schema) if isinstance(schema, TableSchema) else schema
