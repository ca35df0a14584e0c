"""Relational logs: steps written as lists of strings such as `on(a,b)`."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from lfir.datamodules.facts.scenes import Domain, Scene
from lfir.errors import InputError
from lfir.files import open_text
from lfir.logic.formula import MAX_ACTION_ARITY, MAX_FACT_ARITY

MAX_OBJECTS = 256
MAX_NAMES = 1000
MAX_PACKED_BYTES = 4 << 30
_ATOM = re.compile(r"\s*([^(),]*[^(),\s])\s*(?:\(([^()]*)\))?\s*")

Atom = tuple[str, ...]
"""A name, then its arguments."""


class Step(NamedTuple):
    """A step as its source spells it; `place` is for error messages.

    An episode's last step has as its `ending` the state in which the episode ended, if known.
    """

    facts: Sequence[str]
    legal: Sequence[str]
    action: str | None = None
    episode: str = ""
    place: str = "the step"
    numbers: Mapping[str, float] = MappingProxyType({})
    group: str | None = None
    ending: "Step | None" = None


@lru_cache(1 << 18)
def _atom(text: str) -> Atom | None:
    if not (match := _ATOM.fullmatch(text)):
        return None
    args = [arg.strip() for arg in match[2].split(",")] if (match[2] or "").strip() else []
    return (match[1], *args) if all(args) else None


def atoms(texts: Iterable[Any], place: str, most: int = MAX_ACTION_ARITY) -> list[Atom]:
    found = []
    for text in texts:
        atom = _atom(text) if isinstance(text, str) else None
        if atom is None:
            raise InputError(f'{place}: cannot read {text!r}. Write it like "on(a,b)" or "wait".')
        if len(atom) - 1 > most:
            raise InputError(
                f"{place}: {text} has {len(atom) - 1} arguments, and the limit is {most}. "
                "Split it up, or leave out an argument that the facts imply."
            )
        found.append(atom)
    return found


def spell(atom: Atom) -> str:
    """The text that `atoms` reads as this atom."""
    name, *args = atom
    return f"{name}({','.join(args)})" if args else name


def step_from(record: Any, place: str, labelled: bool, ending: bool = False) -> Step:
    """Check one decoded line. `labelled` demands its episode and action; an `ending` has none."""
    keys: tuple[str, ...] = ("episode", "facts", "legal", "action")
    keys = keys if labelled else ("facts", "legal")
    if ending:
        record = {**record, "legal": []}
        keys = keys[:-1]
    for key in keys:
        if not isinstance(record, Mapping) or record.get(key) is None:
            raise InputError(f'{place}: no "{key}". Give each step the keys {", ".join(keys)}.')
    for key in ("facts", "legal"):
        if isinstance(record[key], str | Mapping) or not isinstance(record[key], Iterable):
            raise InputError(f'{place}: "{key}" must be a list of strings.')
    facts = list(record["facts"])
    legal = list(record["legal"])
    if not legal and not ending:
        raise InputError(f'{place}: "legal" is empty. Leave out steps with nothing to choose.')
    numbers = record.get("numbers") or {}
    if not isinstance(numbers, Mapping) or not all(map(_is_number, numbers.values())):
        raise InputError(f'{place}: write "numbers" as in {{"fuel": 3.5, "size(a)": 2}}.')
    episode = str(record.get("episode", ""))
    group = None if record.get("group") is None else str(record["group"])
    return Step(facts, legal, record.get("action"), episode, place, numbers, group)


def _is_number(value: object) -> bool:
    return value is None or (isinstance(value, Real) and not math.isinf(value))


def _is_ending(record: Any) -> bool:
    """Whether a line is the state in which its episode ended. Nothing was decided there."""
    return (
        isinstance(record, Mapping)
        and record.get("done") is True
        and not record.get("action")
        and not record.get("legal")
    )


def _with_endings(records: Iterable[tuple[Any, str]], labelled: bool) -> list[Step]:
    """The steps of some records and their places. Each ending joins the step before it."""
    steps: list[Step] = []
    latest: dict[str, int] = {}
    for record, place in records:
        if not _is_ending(record):
            steps.append(step_from(record, place, labelled))
            latest[steps[-1].episode] = len(steps) - 1
        elif record.get("facts") is not None:
            ending = step_from(record, place, labelled, ending=True)
            if (index := latest.get(ending.episode)) is not None:
                steps[index] = steps[index]._replace(ending=ending)
    return steps


def _decoded(path: str | Path) -> Iterator[tuple[Any, str]]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            place = f"{path}, line {number}"
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise InputError(
                    f"{place}: not JSON ({reason}). Put one complete object on each line."
                ) from error
            yield record, place


def read_steps(path: str | Path, labelled: bool = True) -> list[Step]:
    steps = _with_endings(_decoded(path), labelled)
    if not steps:
        raise InputError(f"{path} has no steps. Write one JSON object per line.")
    return steps


def steps_of(data: str | Path | Iterable[Mapping[str, Any]], labelled: bool = True) -> list[Step]:
    """The steps of a file, or of its decoded lines."""
    if isinstance(data, str | Path):
        return read_steps(data, labelled)
    steps = _with_endings(((record, f"record {n}") for n, record in enumerate(data, 1)), labelled)
    if not steps:
        raise InputError("There are no steps. Give at least one record.")
    return steps


def packed_bytes(arities: Mapping[str, int], objects: int, steps: int) -> float:
    """At each step, a fact takes a bit for each object or pair of the largest problem."""
    return sum(objects ** min(arity, 2) for arity in arities.values()) * steps / 8


def infer_domain(steps: Sequence[Step]) -> Domain:
    """Names and arities, by their first use. `scene_of` reports later disagreements."""
    facts: dict[str, int] = {}
    actions: dict[str, int] = {}
    numbers: dict[str, int] = {}
    most = 0
    for step in [*steps, *(step.ending for step in steps if step.ending)]:
        objects: set[str] = set()
        for arities, texts in ((facts, step.facts), (actions, step.legal), (numbers, step.numbers)):
            for atom in atoms(texts, step.place):
                arities.setdefault(atom[0], len(atom) - 1)
                objects.update(atom[1:])
        most = max(most, len(objects))
        if most > MAX_OBJECTS or len(facts) + len(actions) > MAX_NAMES:
            raise InputError(
                f"{step.place}: fitting is limited to {MAX_OBJECTS} objects per step and "
                f"{MAX_NAMES} fact and action names. Train on smaller problems; the rules carry "
                "over to larger ones."
            )
    if packed_bytes(facts, most, len(steps)) > MAX_PACKED_BYTES:
        raise InputError(
            f"{steps[-1].place}: {len(steps)} steps of up to {most} objects need more than "
            f"{MAX_PACKED_BYTES >> 30} GB. Use fewer steps or smaller problems."
        )
    for name, arity in numbers.items():
        if arity > 1 or name in facts:
            raise InputError(
                f"The number {name!r} needs a name that no fact has, and at most one object."
            )
    return Domain(
        dict(sorted(facts.items())),
        dict(sorted(actions.items())),
        numbers=dict(sorted(numbers.items())),
    )


def scene_of(step: Step, domain: Domain) -> tuple[Scene, list[str], list[int]]:
    """The scene, its objects' names, and the option that each entry of `step.legal` became.

    Facts that the domain lacks are passed over, as no rule can mention them.
    """
    facts = atoms(step.facts, step.place, MAX_FACT_ARITY)
    legal = atoms(step.legal, step.place)
    amounts = atoms(step.numbers, step.place)
    names = sorted({name for atom in facts + legal + amounts for name in atom[1:]})
    number = {name: index for index, name in enumerate(names)}
    for arities, some in (
        (domain.facts, facts),
        (domain.actions, legal),
        (domain.numbers, amounts),
    ):
        for name, *args in some:
            if arities.get(name, len(args)) != len(args):
                raise InputError(
                    f"{step.place}: {name!r} has {len(args)} argument(s) here but "
                    f"{arities[name]} elsewhere. Give the two different names."
                )
    tuples: dict[str, list[list[int]]] = {}
    facts = (
        [atom for atom in facts if atom[0] not in domain.remembered] if domain.history else facts
    )
    if domain.history and step.action is not None:
        taken = atoms([step.action], step.place)
        facts += [atom for atom in taken if atom in legal and atom[0] in domain.remembered]
    for name, *args in facts:
        tuples.setdefault(name, []).append([number[arg] for arg in args])
    kind = {name: index for index, name in enumerate(domain.actions)}
    position = {atom: index for index, atom in enumerate(sorted(set(legal)))}
    padding = [0] * domain.width
    rows = []
    for name, *args in position:
        if name not in kind:
            raise InputError(
                f"{step.place}: the rules know nothing of the action {name!r}. "
                f"Use only: {', '.join(kind)}."
            )
        rows.append([kind[name], *(number[arg] for arg in args), *padding[len(args) :]])
    arrays = {name: np.array(some, np.int16) for name, some in tuples.items()}
    named = number if domain.history else {k: number[k] for k in domain.objects if k in number}
    numbers: dict[str, dict[tuple[int, ...], float]] = {}
    for (name, *args), value in zip(amounts, step.numbers.values(), strict=True):
        numbers.setdefault(name, {})[tuple(map(number.__getitem__, args))] = value
    offered = np.array(rows, np.int16).reshape(len(rows), 1 + domain.width)
    scene = Scene(len(names), arrays, offered, named, numbers)
    return scene, names, [position[atom] for atom in legal]


def chosen_option(step: Step, positions: Sequence[int]) -> int:
    if step.action is None:
        raise InputError(f'{step.place}: no "action". Give each step the action that was taken.')
    (action,) = atoms([step.action], step.place)
    legal = atoms(step.legal, step.place)
    if action not in legal:
        raise InputError(
            f'{step.place}: the action {step.action} is not in "legal". Add it or drop the step.'
        )
    return positions[legal.index(action)]


def step_of(scene: Scene, names: Sequence[str], domain: Domain) -> Step:
    """A scene spelled out."""

    def text(name: str, args: Iterable[int]) -> str:
        return spell((name, *(names[arg] for arg in args)))

    actions = list(domain.actions.items())
    facts = [text(name, args) for name, rows in scene.facts.items() for args in rows.tolist()]
    legal = [
        text(actions[kind][0], args[: actions[kind][1]]) for kind, *args in scene.legal.tolist()
    ]
    return Step(facts, legal)
