"""What a table's columns mean. A fitted model keeps this, to read new tables the same way."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from lfir.data.amounts import Amount, Levels
from lfir.errors import InputError
from lfir.logic.formula import Formula, literals
from lfir.logic.parsing import parse_formula
from lfir.logic.signature import Signature
from lfir.logic.terms import Term

MOST_NAMED_ALTERNATIVES = 20


def listed(columns: str | Sequence[str] | None) -> list[str]:
    """An option that names one column or several."""
    return [columns] if isinstance(columns, str) else list(columns or ())


@dataclass(frozen=True)
class TableLayout:
    """The role and kind of each column. `TableData` documents those that are options.

    Attributes:
        time: The time column; of several, the last.
        periods: The others, such as the session in which trial numbers restart.
        actions: The action column, or several that are each a decision.
        choices: The values of a single action column, or of `alternative`.
        numbers: The numeric columns and attributes, outcomes among them.
        flags: The yes/no ones.
        categories: The others, with their values.
        named: The text of the named tests.
        timed: Whether the time column can be measured in hours.
        optional: Yes/no columns that count as "no" where a new table lacks them.
        meanings: By column, what its name leaves unsaid. Shown beside the rules that use it.
        per_object: The columns and attributes that differ between the alternatives of a choice.
        clock: A column that orders a person's steps, where `time` only counts them in an episode.
        levels: By head, the number that each ordered action stands for. A head has the name of its
            column, unless a single column's actions are ordered in several ways.
        amounts: For each action column that is an amount, the fields of its `Amount`.
        observed: The names that were given to the values of an agent's observation, in order.
    """

    episode: str | Sequence[str]
    time: str | None
    actions: Sequence[str]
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
    outcomes: Sequence[str] = ()
    history: bool = True
    group: str | None = None
    weight: str | None = None
    alternative: str | None = None
    attributes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    per_object: Sequence[str] = ()
    periods: Sequence[str] = ()
    clock: str | None = None
    levels: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    amounts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    observed: Sequence[str] = ()

    @property
    def anonymous(self) -> bool:
        """Whether the alternatives are too many for each to be an action with an intercept."""
        return bool(self.alternative) and len(self.choices) > MOST_NAMED_ALTERNATIVES

    @property
    def action_names(self) -> Sequence[str]:
        """Those that can be legal or not: choices, yes/no columns and levels."""
        if self.choices:
            return () if self.anonymous else self.choices
        return [name for column in self.actions for name in self.names_in(column)]

    def prefix(self, column: str) -> str:
        """What goes before the name of a column's level or bin, to tell it from another's."""
        return f"{column}=" * (len(self.actions) > 1 or column in self.levels)

    def names_in(self, column: str) -> list[str]:
        """Those of `action_names` that belong to a column which is a decision of its own."""
        if column in self.levels:
            return [self.prefix(column) + name for name in self.levels[column]]
        return [column] * (column not in self.amounts)

    def amount(self, column: str) -> Amount | None:
        return Amount(**self.amounts[column]) if column in self.amounts else None

    def order(self, head: str) -> Levels:
        """`choose(X)` can say that a single column's level is kept. Others need a head for that."""
        values = self.levels[head]
        same = self.history and not self.choices
        return Levels(head, tuple(values[name] for name in self.choices or values), same)

    @property
    def features(self) -> list[str]:
        return [*self.numbers, *self.flags, *self.categories]

    @property
    def episode_columns(self) -> list[str]:
        """The columns that together name an episode."""
        return listed(self.episode)

    @property
    def time_columns(self) -> list[str]:
        """The columns that order an episode's rows, the coarsest first."""
        return [*self.periods, self.time] if self.time else []

    @property
    def keys(self) -> list[str]:
        """The columns that tell one row from another."""
        return [*self.episode_columns, *self.time_columns, *filter(None, [self.alternative])]

    @cached_property
    def signature(self) -> Signature:
        labelled = bool(self.choices) and not self.alternative
        per_object = [*self.per_object, *(self.actions if self.alternative else ())]
        ordered = [*self.levels, *self.amounts]
        yes_no = [name for name in self.actions if not labelled and name not in ordered]
        flags = [*self.flags, *self.named, *yes_no]
        heads = [head for name in self.levels for head in self.order(name).heads]
        heads += [head for fields in self.amounts.values() for head in Amount(**fields).heads]
        labels = {x: list(self.levels[x]) for x in self.actions if x in self.levels}
        units = ("ever", "steps", "hours") if self.timed else ("ever", "steps")
        return Signature(
            dict.fromkeys([*self.action_names, *(head.name for head in heads)], 0),
            {name: int(name in per_object) for name in flags},
            [*self.numbers, *self.amounts] if self.amounts else self.numbers,
            {**self.categories, **({self.actions[0]: self.choices} if labelled else labels)},
            [*self.actions, *self.outcomes],
            units if self.history else (),
            self.choices,
            per_object,
            alternatives=bool(self.choices),
            ordered=ordered,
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

    def columns_used(self, terms: Iterable[Term]) -> tuple[list[str], bool]:
        """The columns that some terms read, through named tests too, and whether they look back."""
        waiting = list(terms)
        columns: dict[str, None] = {}
        for term in waiting:
            for name in term.names:
                if name in self.named:
                    waiting += [literal.predicate for literal in literals(self.formulas[name])]
                else:
                    columns[name] = None
        return list(columns), any(term.looks_back for term in waiting)
