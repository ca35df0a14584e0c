"""The numbers inside rules that can be fitted: rates, half-lives, thresholds and ramp ends.

A term declares its own in `Term.inner`. A number belongs to its term, not to a rule, so rules that
have a term in common share its numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any, NamedTuple

from lfir.logic import formula as f
from lfir.logic.formula import Formula, Junction, Literal, Quantified, Ramp, Rule
from lfir.logic.terms import FREE, Term

Holder = Term | Ramp
RAMP_ENDS = {"start": "ramp start", "end": "ramp end"}
OF_MEMORY = ("rate", "forgetting", "start", "half-life")
"""The kinds that say how the past is remembered."""


class Parameter(NamedTuple):
    """One field of a term or a ramp."""

    holder: Holder
    field: str
    kind: str

    @property
    def value(self) -> float:
        return float(getattr(self.holder, self.field))


@lru_cache(f.CACHED)
def _of_term(term: Term) -> tuple[Parameter, ...]:
    own = (Parameter(term, field, kind) for field, kind in term.inner.items())
    return *(x for part in term.parts for x in _of_term(part)), *own


def parameters(rules: Iterable[Rule]) -> tuple[Parameter, ...]:
    """All those of some rules. Each comes after the ones inside its term."""
    found: list[Parameter] = []
    for rule in rules:
        found += [x for term in rule.terms for x in _of_term(term)]
        if isinstance(rule.scale, Ramp):
            found += [Parameter(rule.scale, *end) for end in RAMP_ENDS.items()]
    return tuple(dict.fromkeys(found))


def unknowns(rules: Iterable[Rule]) -> tuple[Parameter, ...]:
    """Those that are written as `?`."""
    return tuple(x for x in parameters(rules) if x.value == FREE)


def rewritten(rule: Rule, change: Callable[[Any, Any], Any]) -> Rule:
    """A rule with each term, literal and ramp replaced by `change(old, new)`, from the inside out.

    `new` is `old` with its own parts already replaced.
    """

    def literal(old: Literal) -> Formula:
        return change(old, old._replace(predicate=part(old.predicate)))

    def part(old: Any) -> Any:
        if isinstance(old, Literal | Junction | Quantified):
            return f.map_literals(old, literal)
        if not isinstance(old, Term):
            return old
        inside = {x.name: part(getattr(old, x.name)) for x in fields(old)}
        return change(old, replace(old, **inside))

    scale = rule.scale and rule.scale._replace(quantity=part(rule.scale.quantity))
    scale = change(rule.scale, scale) if isinstance(scale, Ramp) else scale
    return Rule(rule.action, part(rule.body), scale)


def with_values(
    rules: Sequence[Rule], values: Mapping[Parameter, float]
) -> tuple[list[Rule], Callable[[Parameter], Parameter]]:
    """The rules with other numbers, and what gives each of their parameters in the new rules."""
    wanted: dict[Holder, dict[str, Any]] = {}
    for (holder, field, _), value in values.items():
        wanted.setdefault(holder, {})[field] = float(value) + 0.0
    renamed: dict[Holder, Holder] = {}

    def change(old: Any, new: Any) -> Any:
        if own := wanted.get(old):
            new = new._replace(**own) if isinstance(new, Ramp) else replace(new, **own)
        renamed[old] = new
        return new

    changed = [rewritten(rule, change) for rule in rules]
    return changed, lambda old: old._replace(holder=renamed.get(old.holder, old.holder))


@lru_cache(f.CACHED)
def form(rule: Rule) -> Rule:
    """A rule apart from its rates and half-lives, which every refit moves a little."""
    free = {x: FREE for x in parameters([rule]) if x.kind in OF_MEMORY}
    return with_values([rule], free)[0][0] if free else rule
