"""Which objects of a relational log its rules may name."""

from collections.abc import Iterable, Sequence

from lfir.datamodules.facts.records import Step, atoms
from lfir.errors import InputError, nearest
from lfir.logic.formula import Rule
from lfir.logic.predicates import Fact, Identity
from lfir.logic.terms import with_parts

MAX_NAMED = 40


def _objects(step: Step) -> set[str]:
    return {name for atom in atoms([*step.facts, *step.legal], step.place) for name in atom[1:]}


def occurring(names: Sequence[str], steps: Sequence[Step]) -> set[str]:
    """Those of some names that are objects of a log."""
    return {name for step in steps for name in _objects(step)} & set(names) if names else set()


def mentioned_objects(rules: Iterable[Rule]) -> set[str]:
    """The objects that some rules name, in tests of the past too."""
    terms = [*with_parts(term for rule in rules for term in rule.terms)]
    named = {name for term in terms if isinstance(term, Fact) for name in term.objects if name}
    return named | {term.name for term in terms if isinstance(term, Identity)}


def check_named(objects: Sequence[str], steps: Sequence[Step], source: str) -> None:
    if len(set(objects)) > MAX_NAMED:
        raise InputError(f"--data.objects is limited to {MAX_NAMED} names. List fewer.")
    known = sorted({name for step in steps for name in _objects(step)}) if objects else []
    for name in objects:
        if name not in known:
            raise InputError(f"--data.objects: {source} has no {name!r}. {nearest(name, known)}")
