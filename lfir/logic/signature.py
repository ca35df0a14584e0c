"""The names that rules about one dataset may use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lfir.errors import nearest
from lfir.logic import predicates as p
from lfir.logic.formula import ANY_ACTION, TRUE, Action, Formula, Literal
from lfir.logic.terms import Term


@dataclass(frozen=True)
class Signature:
    """Known names and their kinds.

    Attributes:
        actions: Arity by action name.
        facts: Arity by fact name. Yes/no columns and named tests have arity 0.
        numbers: Numeric columns.
        categories: The values seen in each categorical column.
        outcomes: Names of the decision and of what follows it. Rules may test only their past.
        history: The units in which rules can look back; none if they cannot.
        objects: Those that rules may name.
        per_object: Columns with a value on each object.
        alternatives: Whether the objects are a table's alternatives, which `choose(X)` is about.
        relations: The facts of a relational log, which are never missing.
        parameters: By action, what a PDDL domain calls its arguments.
        ordered: The heads that say how much. Each is also the name of its column, if it has one.
    """

    actions: Mapping[str, int]
    facts: Mapping[str, int]
    numbers: Sequence[str] = ()
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    outcomes: Sequence[str] = ()
    history: Sequence[str] = ()
    objects: Sequence[str] = ()
    per_object: Sequence[str] = ()
    alternatives: bool = False
    relations: Sequence[str] = ()
    parameters: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ordered: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [*self.facts, *self.numbers, *self.categories]

    def action_fault(self, action: Action) -> str | None:
        """What is wrong with a rule's head, if anything."""
        if action == ANY_ACTION and self.alternatives:
            return None
        if action.name not in self.actions:
            return f"unknown action {action.name!r}. {nearest(action.name, self.actions)}"
        if action.arity != self.actions[action.name]:
            return f"{action.name!r} takes {self.actions[action.name]} argument(s)."
        return None

    def taken(self, action: Action | None) -> Formula | None:
        """The test that an earlier step's choice was this action, if the language has one."""
        if action is None or not self.outcomes:
            return None
        if action.name in self.ordered:
            return TRUE
        decision = self.outcomes[0]
        if action.name in self.outcomes and self.facts.get(action.name) == action.arity <= 2:
            return Literal(p.Fact(action.name), (0, 1)[: action.arity])
        if not self.alternatives:
            return None
        if decision in self.per_object:
            chosen = p.Fact(decision)
            return Literal(chosen, (0,)) if action == ANY_ACTION else None
        if action == ANY_ACTION:
            return Literal(p.Names(p.Column(decision)), (0,))
        return Literal(p.Category(p.Column(decision), action.name))

    def object_fault(self, name: str) -> str | None:
        if name in self.objects:
            return None
        if self.alternatives:
            return f"{name!r} is no alternative. {nearest(name, self.objects)}"
        hint = f"{nearest(name, self.objects)} Or list" if self.objects else "List"
        return f"rules cannot name the object {name!r}. {hint} it in a log's --data.objects."

    def column(self, name: str) -> p.Column:
        """The column of that name."""
        return p.Column(name, name in self.per_object)

    def arity_fault(self, name: str, given: int) -> str | None:
        """What is wrong with giving a fact or column this many arguments, if anything."""
        arity = self.facts.get(name, int(name in self.per_object))
        return None if given == arity else f"{name!r} takes {arity} argument(s), not {given}."

    def number_fault(self, name: str) -> str | None:
        """Why a column cannot be used as a number, if it cannot."""
        if name in self.ordered:
            return None
        if name in self.categories:
            return f'{name!r} is a category, not a numeric column. Test it as in {name} = "value".'
        if name not in self.numbers:
            return f"{name!r} is true or false, not a numeric column. Write its name alone."
        return None

    def fault(self, term: Term) -> str | None:
        """What is wrong with a term whose parts are right, if anything."""
        if term.looks_back and not self.history:
            return "looking back needs the episode's past. Fit with --data.history true."
        return term.fault(self)
