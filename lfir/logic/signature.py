"""The names that rules about one dataset may use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lfir.errors import nearest
from lfir.logic.formula import CLOSURES, COMPARISONS, Action, Predicate


@dataclass(frozen=True)
class Signature:
    """Known names and their kinds.

    Attributes:
        actions: Arity by action name.
        facts: Arity by fact name. Yes/no columns and named tests have arity 0.
        numbers: Numeric columns.
        categories: The values seen in each categorical column.
        outcomes: Columns that hold the decision, and so may be tested only in the past.
        history: The units in which rules can look back; none for relational data.
        objects: Those that rules may name.
    """

    actions: Mapping[str, int]
    facts: Mapping[str, int]
    numbers: Sequence[str] = ()
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    outcomes: Sequence[str] = ()
    history: Sequence[str] = ()
    objects: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [*self.facts, *self.numbers, *self.categories]

    def action_fault(self, action: Action) -> str | None:
        """What is wrong with a rule's head, if anything."""
        if action.name not in self.actions:
            return f"unknown action {action.name!r}. {nearest(action.name, self.actions)}"
        if action.arity != self.actions[action.name]:
            return f"{action.name!r} takes {self.actions[action.name]} argument(s)."
        return None

    def object_fault(self, name: str) -> str | None:
        if name in self.objects:
            return None
        hint = f"{nearest(name, self.objects)} Or list" if self.objects else "List"
        return f"rules cannot name the object {name!r}. {hint} it in a log's --data.objects."

    def fault(self, predicate: Predicate, arity: int) -> str | None:
        """What is wrong with a literal, if anything."""
        name, test = predicate.name, predicate.test
        if name not in self.names:
            return f"unknown name {name!r}. {nearest(name, self.names)}"
        if predicate.when == "now" and name in self.outcomes:
            return f"{name!r} is the decision itself. Put it inside previously(...) or ever(...)."
        if predicate.when != "now" and predicate.when not in self.history:
            needs = "a time column of dates" if predicate.when == "hours" else "a table"
            return f"looking back in this way needs {needs}."
        if arity != self.facts.get(name, 0):
            return f"{name!r} takes {self.facts.get(name, 0)} argument(s), not {arity}."
        if test in CLOSURES and arity != 2:
            return f"only a relation between two objects can take {test!r}."
        if test == "missing":
            return None if self.history else "only a table's column can be missing."
        if name in self.numbers:
            numeric = test in (*COMPARISONS, "=") and not isinstance(predicate.value, str)
            return None if numeric else f"{name!r} is numeric. Compare it, as in {name} > 1."
        if name in self.categories:
            if test != "=" or not isinstance(predicate.value, str) or predicate.change:
                return f'{name!r} is a category. Test it as in {name} = "value".'
            if predicate.value not in self.categories[name]:
                hint = nearest(predicate.value, self.categories[name])
                return f"{name!r} is never {predicate.value!r}. {hint}"
        elif test not in ("holds", *CLOSURES):
            return f"{name!r} is true or false. Write its name alone, or after 'not'."
        return None
