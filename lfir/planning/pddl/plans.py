"""Reads plan files, checks them against their problem, and takes the waste out of plans."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path

from lfir.errors import InputError, nearest
from lfir.files import read_text
from lfir.planning.pddl.strips import Atom, Atoms, Move, Problem, value_test

_FILE = re.compile(r"(?P<problem>.+?)(\.pddl)?\.(plan|soln?)(\.(?P<attempt>\d+))?", re.IGNORECASE)
_STAMP = re.compile(r"(?:step\s*)?(\d+(?:\.\d+)?)\s*[:.]\s*(?=\D)")
_REMARK = re.compile(r"\[[^\[\]]*\]|;.*")  # LPG's [D:1.00; C:0.10], and comments.
_SPELLINGS = (
    re.compile(r"\([^()]+\)"),  # (stack a b)
    re.compile(r"[^\s()]+\([^()]*\)"),  # stack(a, b)
    re.compile(r"^([^()]+?)(?: \([\d.]+\))?$"),  # stack a b, perhaps with a cost in brackets
)
_REPAIRS = 4


def plan_files(folder: Path) -> dict[str, Path]:
    """By problem, its plan. Of a planner's attempts p.plan.1 and p.plan.2, the last is best."""
    matches = [x for path in sorted(folder.iterdir()) if (x := _FILE.fullmatch(path.name))]
    matches.sort(key=lambda x: (float(x["attempt"] or math.inf), x[0].endswith(".plan")))
    return {match["problem"]: folder / match[0] for match in matches}


def read_plan(path: Path, problem: Problem) -> list[Move]:
    """The moves of a plan file. Each must apply, and the last must reach the goal."""
    atoms = problem.start
    plan = []
    for _, number, words in sorted(_actions(path), key=itemgetter(0)):
        plan.append(_move(words, problem, atoms, f"{path}, line {number}"))
        atoms = plan[-1].after(atoms)
    if unmet := problem.unmet(atoms):
        raise InputError(
            f"{path} ends without reaching the goal on {problem.spell(*min(unmet))}. "
            "Complete the plan, or remove the file."
        )
    return plan


def _actions(path: Path) -> Iterator[tuple[float, int, list[str]]]:
    """Each action's time, line and words. A line without a time has that of the line before."""
    when = 0.0
    for number, line in enumerate(re.split("\r\n?|\n", read_text(path).lower()), 1):
        text = " ".join(_REMARK.sub("", line).split())
        if stamp := _STAMP.match(text):
            when, text = float(stamp[1]), text[stamp.end() :]
        spelling = next((x for x in _SPELLINGS if not x.sub("", text).strip()), None)
        written = [re.findall(r"[^\s(),]+", x) for x in spelling.findall(text)] if spelling else []
        if text and not (written and all(written)):
            raise InputError(
                f"{path}, line {number}: cannot read {text[:60]!r}. Write an action as in "
                "(stack a b), and put ; before other text."
            )
        yield from ((when, number, words) for words in written)


def _move(words: list[str], problem: Problem, atoms: Atoms, place: str) -> Move:
    name, *given = words
    names = [operator.name for operator in problem.operators]
    if name not in names:
        raise InputError(f"{place}: the domain has no action {name!r}. {nearest(name, names)}")
    kind = names.index(name)
    operator = problem.operators[kind]
    if len(given) != len(operator.parameters):
        raise InputError(f"{place}: write this as ({' '.join([name, *operator.parameters])}).")
    for word in given:
        if word not in problem.objects:
            hint = nearest(word, problem.objects)
            raise InputError(f"{place}: the problem has no object {word!r}. {hint}")
    objects = tuple(map(problem.objects.index, given))
    for tests, wanted in ((operator.needs, True), (operator.forbids, False)):
        for atom in problem.ground(kind, objects, tests):
            if (atom in (atoms if atom[0] in problem.fluents else problem.initial)) != wanted:
                raise InputError(
                    f"{place}: {problem.spell(name, objects)} does not apply, as "
                    f"{_obstacle(atom, wanted, problem)}. Check that the plan belongs to this "
                    "problem, or remove the file."
                )
    return problem.move(kind, objects)


def _obstacle(atom: Atom, wanted: bool, problem: Problem) -> str:
    """Why a precondition fails."""
    predicate, objects = atom
    name = predicate.partition(" ")[2]
    if not name:
        return f"{problem.spell(*atom)} is {'false' if wanted else 'true'}"
    if predicate == value_test(name):
        return f"its cost {problem.spell(name, objects)} has no value in :init"
    return f"{problem.objects[objects[0]]} is no {name}"


def shorten(
    problem: Problem, start: Atoms, plan: list[Move], deadline: float = math.inf
) -> list[Move]:
    """Action elimination: drop a move with all that needed it, if the goal is still reached.

    Further passes may also put another move with the same effect in the place of one that no
    longer applies, which turns a detour into a direct trip.
    """
    for repairs in (0, _REPAIRS, _REPAIRS):
        atoms = start
        index = 0
        while index < len(plan) and time.monotonic() < deadline:
            rest = _replay(problem, atoms, plan[index + 1 :], repairs)
            if rest is not None and _cost(rest) <= _cost(plan[index:]):
                plan = plan[:index] + rest
            else:
                atoms = plan[index].after(atoms)
                index += 1
    return plan


def _cost(moves: Sequence[Move]) -> float:
    return sum(move.cost for move in moves)


def _replay(
    problem: Problem, start: Atoms, moves: Sequence[Move], repairs: int
) -> list[Move] | None:
    """Those of the moves that apply in turn, with some replaced; None if they miss the goal."""
    atoms = set(start)
    kept = []
    for move in moves:
        if not move.applies(atoms):
            if not repairs or move.adds <= atoms:
                continue
            repairs -= 1
            others = problem.achievers(atoms, sorted(move.adds - atoms))
            ranked = [(len(x.adds & move.adds), x.kind == move.kind, x) for x in others]
            if not ranked:
                continue
            move = max(ranked)[-1]
        atoms -= move.deletes
        atoms |= move.adds
        kept.append(move)
    return None if problem.unmet(atoms) else kept
