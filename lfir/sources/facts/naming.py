"""Which objects of a relational log its rules may name."""

from collections import Counter
from collections.abc import Sequence

from lfir.errors import InputError, nearest
from lfir.sources.facts.records import Step, atoms

MAX_NAMED = 40
_VISITS = 10
_SHARED = 0.9


def _objects(step: Step) -> set[str]:
    return {name for atom in atoms([*step.facts, *step.legal], step.place) for name in atom[1:]}


def puzzle_pieces(steps: Sequence[Step]) -> list[str]:
    """The objects, if this is one small puzzle played over and over; otherwise none.

    Elsewhere names tend to be arbitrary, and a rule that used them would not carry over.
    """
    states = {frozenset(atoms(step.facts, step.place)) for step in steps}
    if len(steps) < _VISITS * len(states):
        return []
    appearances = {(name, step.episode) for step in steps for name in _objects(step)}
    episodes = Counter(name for name, _ in appearances)
    enough = _SHARED * len({step.episode for step in steps})
    shared = len(episodes) <= MAX_NAMED and all(count >= enough for count in episodes.values())
    return sorted(episodes) if shared else []


def check_named(objects: Sequence[str], steps: Sequence[Step], source: str) -> None:
    if len(set(objects)) > MAX_NAMED:
        raise InputError(f"--data.objects is limited to {MAX_NAMED} names. List fewer.")
    known = sorted({name for step in steps for name in _objects(step)}) if objects else []
    for name in objects:
        if name not in known:
            raise InputError(f"--data.objects: {source} has no {name!r}. {nearest(name, known)}")
