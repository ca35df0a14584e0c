"""What a table's columns mean. A fitted model keeps this, to read new tables the same way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from lfir.errors import InputError
from lfir.logic.formula import Action, Formula
from lfir.logic.parsing import parse_formula
from lfir.logic.signature import Signature


@dataclass(frozen=True)
class TableSchema:
    """The role of each column; `TableData` documents the options that fill it.

    Attributes:
        outcomes: The action column, or the yes/no columns.
        choices: The values of a single action column; empty with yes/no columns.
        timed: Whether the time column can be measured in hours.
        optional: Yes/no columns that count as "no" where a new table lacks them.
        meanings: By column, what its name leaves unsaid. Shown beside the rules that use it.
    """

    episode: str
    time: str | None
    outcomes: Sequence[str]
    choices: Sequence[str] = ()
    numbers: Sequence[str] = ()
    flags: Sequence[str] = ()
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    named: Mapping[str, str] = field(default_factory=dict)
    legal: str | Mapping[str, str] | None = None
    timed: bool = False
    time_format: str | None = None
    time_unit: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    optional: Sequence[str] = ()
    meanings: Mapping[str, str] = field(default_factory=dict)

    @property
    def action_names(self) -> Sequence[str]:
        return self.choices or self.outcomes

    @property
    def decisions(self) -> list[tuple[Action, ...]]:
        if self.choices:
            return [tuple(map(Action, self.choices))]
        return [(Action(f"no {name}"), Action(name)) for name in self.outcomes]

    @property
    def features(self) -> list[str]:
        return [*self.numbers, *self.flags, *self.categories]

    @property
    def keys(self) -> list[str]:
        return [self.episode, *([self.time] if self.time else [])]

    @cached_property
    def signature(self) -> Signature:
        flags = [*self.flags, *self.named, *([] if self.choices else self.outcomes)]
        actions = {self.outcomes[0]: self.choices} if self.choices else {}
        return Signature(
            dict.fromkeys(self.action_names, 0),
            dict.fromkeys(flags, 0),
            self.numbers,
            {**self.categories, **actions},
            self.outcomes,
            ("ever", "steps", "hours") if self.timed else ("ever", "steps"),
        )

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        """The named tests. Each may use the columns and the tests before it."""
        found: dict[str, Formula] = {}
        for name, text in self.named.items():
            earlier = replace(self, named={key: self.named[key] for key in found}).signature
            if name in earlier.names:
                raise InputError(f"--data.predicates: {name!r} is a column. Choose another name.")
            found[name] = parse_formula(text, earlier, f"--data.predicates {name}")
        return found
