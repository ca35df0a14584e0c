"""As much of a vocabulary as the generator's grammar needs, as plain data for a checkpoint."""

from collections.abc import Collection
from typing import Any

from lfir.datamodules.labels import labels_in, relabelled
from lfir.datamodules.table.known import WITHHELD
from lfir.logic.formula import Action, Literal, Rule
from lfir.logic.packed import Labels
from lfir.logic.parsing import parse_rule
from lfir.logic.printing import stored_text
from lfir.logic.states import States
from lfir.logic.vocabulary import Vocabulary


def vocabulary_state(vocabulary: Vocabulary, withheld: Collection[str]) -> dict[str, Any]:
    """Each predicate is stored as the text of a rule, with a blank for any `withheld` label."""
    rules = [
        Rule(Action("test", arity), Literal(predicate, (0, 1)[:arity]))
        for predicate, arity in vocabulary.arities.items()
    ]
    texts = [relabelled(stored_text(r), lambda x: WITHHELD if x in withheld else x) for r in rules]
    return {
        "predicates": list(dict.fromkeys(texts)),
        "symmetric": list(vocabulary.symmetric),
        "alternatives": vocabulary.alternatives,
    }


def vocabulary_from(state: dict[str, Any], states: States) -> Vocabulary:
    """The inverse of `vocabulary_state`. Some steps fill in the blanks."""
    arities = {}
    for entry in state["predicates"]:
        for action, body, _ in map(parse_rule, _filled(entry, states)):
            assert isinstance(body, Literal)
            arities[body.predicate] = action.arity
    return Vocabulary(arities, state["symmetric"], alternatives=state["alternatives"])


def _filled(text: str, states: States) -> list[str]:
    """A predicate's text, with each label that the steps have for its blank."""
    for column, labels in labels_in(parse_rule(text).terms).items():
        if WITHHELD in labels:
            cells = states.identity if column is None else states.columns.get(column)
            if not isinstance(cells, Labels):
                return []
            present = sorted(set(cells.codes.flat) - {-1})
            return [_with_label(text, cells.names[code]) for code in present]
    return [text]


def _with_label(text: str, label: str) -> str:
    return relabelled(text, lambda old: label if old == WITHHELD else old)
