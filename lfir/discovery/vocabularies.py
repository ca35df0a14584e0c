"""As much of a vocabulary as the generator's grammar needs, as plain data for a checkpoint."""

from typing import Any

from lfir.logic import predicates as p
from lfir.logic.formula import Action, Literal, Rule
from lfir.logic.parsing import parse_rule
from lfir.logic.printing import stored_text
from lfir.logic.terms import Predicate
from lfir.logic.vocabulary import Vocabulary


def vocabulary_state(vocabulary: Vocabulary) -> dict[str, Any]:
    """Each predicate is stored as the text of a rule that consists of it."""
    rules = [
        Rule(Action("test", arity), Literal(predicate, (0, 1)[:arity]))
        for predicate, arity in vocabulary.arities.items()
    ]
    return {
        "predicates": [stored_text(rule) for rule in rules],
        "symmetric": list(vocabulary.symmetric),
        "alternatives": vocabulary.alternatives,
    }


def vocabulary_from(state: dict[str, Any]) -> Vocabulary:
    """The inverse of `vocabulary_state`, for any format so far."""
    arities = {}
    for entry in state["predicates"]:
        if isinstance(entry, str):
            action, body, _ = parse_rule(entry)
            assert isinstance(body, Literal)
            arities[body.predicate] = action.arity
        else:
            arities[_of_format_1(*entry)] = entry[-1]
    return Vocabulary(arities, state["symmetric"], alternatives=state.get("alternatives", False))


def _of_format_1(
    name: str, test: str, value: float | str, change: bool, when: str, span: float, arity: int
) -> Predicate:
    column = p.Column(name)
    now: Predicate
    if test in ("holds", "+", "*"):
        objects = value.split(",") if isinstance(value, str) else ()
        now = p.Fact(name, test.removeprefix("holds")).about(*objects)
    elif test == "missing":
        now = p.Missing(column)
    elif isinstance(value, str):
        now = p.Identity(value) if arity else p.Category(column, value)
    else:
        now = p.Compare(p.Change(column) if change else column, test, value)
    return now if when == "now" else p.Past(Literal(now), when, span)
