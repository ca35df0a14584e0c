"""An explanation as a page: a timeline, and a picture of each state where one can be drawn."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from lfir.datamodules.facts.records import Atom, atoms
from lfir.report.explanation.steps import ExplainedStep
from lfir.report.templating import render

_CELL = 30


class Shape(NamedTuple):
    """A labelled box; `tone` is a CSS class."""

    x: float
    y: float
    height: float
    label: str
    tone: str = ""


class Picture(NamedTuple):
    caption: str
    shapes: list[Shape]
    lines: Sequence[tuple[float, float, float, float]] = ()


def render_episode(steps: Sequence[ExplainedStep], explanation: object) -> str:
    """The page. Its template reads the title, definitions and trees from `explanation`."""
    return render(
        "episode.html",
        explanation=explanation,
        pictures=[pictures(step) for step in steps],
        timeline=_timeline(steps),
        cell=_CELL,
    )


def _timeline(steps: Sequence[ExplainedStep]) -> dict[str, Any]:
    """Per step: the chance of each action taken, what each rule added, and the person."""
    columns: dict[tuple[str, int], int] = {}
    taken: dict[str, dict[int, float]] = {}
    fired: dict[str, dict[int, float]] = {}
    person: dict[str, dict[int, float]] = {}
    anchors = []
    for number, step in enumerate(steps):
        if (step.episode, step.step) not in columns:
            anchors.append((number, step.step))
        at = columns.setdefault((step.episode, step.step), len(columns))
        for label, value in {**step.person, **step.weights}.items():
            person.setdefault(label, {})[at] = value
        name = step.taken.action.partition("(")[0] if step.facts else step.taken.action
        name = name.rpartition(" = ")[0] if step.expected else name
        taken.setdefault(name, {})[at] = step.taken.probability
        rival = None if step.facts else step.runner_up
        for choice in filter(None, (step.taken, rival, *step.scores)):
            for part in choice.contributions:
                if part.because:
                    fired.setdefault(part.rule, {})[at] = part.amount
    return {
        "anchors": anchors,
        "person": person,
        "taken": dict(sorted(taken.items())),
        "fired": dict(sorted(fired.items())),
    }


def pictures(step: ExplainedStep) -> list[Picture]:
    """Drawings for facts that are named as in the three worlds. They play no part in learning."""
    facts: dict[tuple[str, int], list[Atom]] = {}
    for name, *args in atoms(step.facts, ""):
        facts.setdefault((name, len(args)), []).append(tuple(args))
    moved = set(atoms([step.taken.action], "")[0][1:]) if step.facts else set()
    if {("on", 2), ("goal_on", 2), ("ground", 1)} <= facts.keys():
        ground = facts["ground", 1][0][0]
        now, goal = (_towers(facts[name, 2], ground, moved) for name in ("on", "goal_on"))
        return [Picture("now", now), Picture("goal", goal)] if now and goal else []
    if {("before", 2), ("smaller", 2)} <= facts.keys():
        return [_bars(facts["before", 2], facts["smaller", 2], moved)]
    if {("edge", 2), ("at", 1), ("target", 1)} <= facts.keys():
        marks = {
            name: {a for (a,) in facts.get((name, 1), [])} for name in ("at", "target", "toll")
        }
        return [_graph(facts["edge", 2], marks | {"moved": moved})]
    return []


def _towers(pairs: Sequence[Atom], ground: str, moved: set[str]) -> list[Shape]:
    above = {below: block for block, below in pairs}
    placed = {}
    for place, base in enumerate(sorted(block for block, below in pairs if below == ground)):
        block: str | None = base
        level = 0
        while block and block not in placed:
            placed[block] = place, level
            block = above.get(block)
            level = level + 1
    top = max((level for _, level in placed.values()), default=0)
    return [
        Shape(place * (_CELL + 6), (top - level) * 22, 21, block, "moved" * (block in moved))
        for block, (place, level) in placed.items()
    ]


def _bars(before: Sequence[Atom], smaller: Sequence[Atom], moved: set[str]) -> Picture:
    slots = sorted({slot for pair in before for slot in pair})
    shapes = []
    for slot in slots:
        place, rank = (sum(later == slot for _, later in pairs) for pairs in (before, smaller))
        top = (len(slots) - rank) * 8
        shapes.append(
            Shape(place * (_CELL + 3), top, 18 + rank * 8, slot, "moved" * (slot in moved))
        )
    return Picture("taller is larger", shapes)


def _graph(edges: Sequence[Atom], marks: dict[str, set[str]]) -> Picture:
    nodes = sorted({node for edge in edges for node in edge})
    radius = max(60, 8 * len(nodes))
    turn = 2 * math.pi / len(nodes)
    spot = {
        node: (radius * (1 + math.cos(i * turn)), radius * (1 + math.sin(i * turn)))
        for i, node in enumerate(nodes)
    }
    tones = {node: " ".join(mark for mark in marks if node in marks[mark]) for node in nodes}
    shapes = [Shape(*spot[node], 20, node, tones[node]) for node in nodes]
    centre = {node: (x + _CELL / 2, y + 10) for node, (x, y) in spot.items()}
    lines = [(*centre[a], *centre[b]) for a, b in edges]
    return Picture("dark: here; blue: next; green outline: target; dashed: toll", shapes, lines)
