"""Reads plan files, checks them against their problem, and takes the waste out of plans."""

import math
import re
import time
from collections.abc import Sequence
from pathlib import Path

from lfir.errors import InputError, nearest
from lfir.files import read_text
from lfir.sources.pddl.strips import Atoms, Move, Problem

_LINE = re.compile(r"(?:[\d.]+\s*:\s*)?\(\s*([^()\s][^()]*)\)\s*(?:\[[\d.]+\])?")
_REPAIRS = 4


def read_plan(path: Path, problem: Problem) -> list[Move]:
    """The moves of a plan file. Each must apply, and the last must reach the goal."""
    atoms = problem.start
    plan = []
    for number, line in enumerate(read_text(path).lower().splitlines(), 1):
        if text := line.partition(";")[0].strip():
            plan.append(_move(text, problem, atoms, f"{path}, line {number}"))
            atoms = plan[-1].after(atoms)
    if unmet := problem.unmet(atoms):
        raise InputError(
            f"{path} ends without reaching the goal on {problem.spell(*min(unmet))}. "
            "Complete the plan, or remove the file."
        )
    return plan


def _move(text: str, problem: Problem, atoms: Atoms, place: str) -> Move:
    if not (match := _LINE.fullmatch(text)):
        raise InputError(f"{place}: cannot read {text!r}. Write one action, as in (stack a b).")
    name, *given = match[1].split()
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
                reason = f"{problem.spell(*atom)} is {'false' if wanted else 'true'}"
                if atom[0] not in problem.predicates:
                    reason = f"{problem.objects[atom[1][0]]} is no {atom[0].split()[-1]}"
                raise InputError(
                    f"{place}: {text} does not apply, as {reason}. Check that the plan belongs to "
                    "this problem, or remove the file."
                )
    return problem.move(kind, objects)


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
