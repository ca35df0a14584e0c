"""Counts a relational log's transitions, where its states repeat.

Facts that never change within an episode are its setting. Those of them that bear neither on what
is legal nor on what follows, such as a goal, are left out in counting. So problems with different
goals share what they show about moves, and problems on different maps do not.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Demonstrations
from lfir.data.transitions import MOST_STATES, Arrivals
from lfir.datamodules.facts.records import Atom, Step, atoms, scene_of, spell
from lfir.datamodules.facts.scenes import Domain, pack_scenes
from lfir.errors import InputError
from lfir.logic.packed import Array

_LEAST_KNOWN = 0.5  # The share of the legal moves whose outcome the log must show.
_NOISIER = 1.1  # By chance, pooling may make random outcomes look so much less predictable.
_CHANCE = 1e-4

Facts = frozenset[tuple[Atom, float | None]]
"""Each fact with None, and each number with its value."""


class _State(NamedTuple):
    setting: Facts
    changing: Facts


class _Move(NamedTuple):
    """A step. `reached` is None where the log does not show what came of it."""

    state: _State
    legal: tuple[Atom, ...]
    action: Atom
    reached: Facts | None
    last: bool


def _facts(step: Step) -> Facts:
    numbers = zip(atoms(step.numbers, step.place), step.numbers.values(), strict=True)
    known = [(atom, value) for atom, value in numbers if value is not None and value == value]
    return frozenset([*((atom, None) for atom in atoms(step.facts, step.place)), *known])


def _named(facts: Facts, names: set[str]) -> Facts:
    return frozenset(fact for fact in facts if fact[0][0] in names)


def _moves(steps: Sequence[Step]) -> tuple[list[_Move], set[str]]:
    """From steps in episode order; and the names of the facts that are the setting."""
    episodes = [list(some) for _, some in groupby(steps, lambda step: step.episode)]
    seen = [[*map(_facts, [*some, *filter(None, [some[-1].ending])])] for some in episodes]
    changing = {atom[0] for some in seen for a, b in pairwise(some) for atom, _ in a ^ b}
    fixed = {atom[0] for some in seen for atom, _ in some[0]} - changing
    moves = []
    for some, facts in zip(episodes, seen, strict=True):
        setting = _named(facts[0], fixed)
        parts = [*(state - setting for state in facts), None]
        for step, (now, after) in zip(some, pairwise(parts), strict=False):
            legal = tuple(sorted(set(atoms(step.legal, step.place))))
            (action,) = atoms([step.action], step.place)
            assert now is not None
            moves.append(_Move(_State(setting, now), legal, action, after, step is some[-1]))
    return moves, fixed


class _Table:
    """What is legal and what follows, by the changing facts and some of the setting."""

    def __init__(self, moves: Iterable[_Move], names: set[str]) -> None:
        self._names = names
        self._kept: dict[Facts, Facts] = {}
        self.legal: dict[Hashable, Counter[tuple[Atom, ...]]] = defaultdict(Counter)
        self.outcomes: dict[Hashable, Counter[Facts]] = defaultdict(Counter)
        self.lasts: dict[Hashable, Counter[bool]] = defaultdict(Counter)
        for move in moves:
            key = self.key(move.state)
            self.legal[key][move.legal] += 1
            self.lasts[key, move.action][move.last] += 1
            if move.reached is not None:
                self.outcomes[key, move.action][move.reached] += 1

    def key(self, state: _State) -> Hashable:
        if state.setting not in self._kept:
            self._kept[state.setting] = _named(state.setting, self._names)
        return self._kept[state.setting], state.changing

    def disagreement(self) -> Array:
        """How often two visits to one entry differ: in what is legal, and in what follows."""
        rates = []
        for table in (self.legal, self.outcomes):
            repeated = [(x, x.total()) for x in table.values() if x.total() > 1]
            differing = sum((n * n - sum(k * k for k in x.values())) / (n - 1) for x, n in repeated)
            rates.append(differing / max(sum(n for _, n in repeated), 1))
        return np.array(rates)


def _shared_table(moves: Sequence[_Move], fixed: set[str]) -> _Table:
    """Leaves out each fixed fact in turn, unless that makes the moves less predictable."""
    table = _Table(moves, fixed)
    allowed = _NOISIER * table.disagreement()
    for name in sorted(fixed):
        pooled = _Table(moves, fixed - {name})
        if (pooled.disagreement() <= allowed).all():
            table = pooled
            fixed = fixed - {name}
    return table


def counted_arrivals(
    steps: Sequence[Step], data: Demonstrations, training: Array, domain: Domain
) -> Arrivals:
    """The states of a log, and all that its `training` steps (S,) show can be reached from them."""
    moves, fixed = _moves([steps[row] for row in data.row])
    seen = [move for move, counts in zip(moves, training, strict=True) if counts]
    table = _shared_table(seen, fixed)
    _check_repeats(table, seen)
    legal = {(move.state, move.legal): None for move in moves}
    queue = list(legal)
    number = {state: index for index, (state, _) in reversed(list(enumerate(queue)))}
    final: dict[_State, int] = {}  # Arrived in, but never left. They are numbered from -1 down.
    marked = any(move.last and move.reached is not None for move in seen)
    last_rate = np.mean([move.last for move in seen])
    entries = []
    option = 0
    for index, (state, actions) in enumerate(queue):
        key = table.key(state)
        for action in actions:
            outcomes = table.outcomes.get((key, action), Counter())
            for changing, count in outcomes.items():
                reached = _State(state.setting, changing)
                if reached not in number and (offers := table.legal.get(table.key(reached))):
                    number[reached] = len(queue)
                    queue.append((reached, offers.most_common(1)[0][0]))
                to = (
                    number[reached] if reached in number else ~final.setdefault(reached, len(final))
                )
                entries.append((option, to, count / outcomes.total()))
            if not outcomes:
                # A move that only ever came last ends the episode; any other changes nothing.
                lasts = table.lasts.get((key, action), Counter())[True]
                ends = not marked and last_rate**lasts < _CHANCE
                entries.append((option, ~final.setdefault(state, len(final)) if ends else index, 1))
            option += 1
        if len(queue) > MOST_STATES:
            raise InputError(
                f"A reward is limited to {MOST_STATES:,} states, each counted once for every goal. "
                "Fit it on fewer or smaller problems."
            )
    size = len(queue) + len(final)
    rows, columns, chances = np.array(entries).T
    columns = np.where(columns < 0, len(queue) - 1 - columns, columns)
    matrix = sparse.csr_array((chances, (rows.astype(int), columns.astype(int))), (option, size))
    place = {entry: index for index, entry in enumerate(queue)}
    visited = np.array([place[move.state, move.legal] for move in moves])
    ended = np.zeros(size)
    for move in (move for move in seen if move.last):
        # Where no line marks an ending, the last move's usual outcome stands in for it.
        usual = table.outcomes.get((table.key(move.state), move.action), Counter()).most_common(1)
        last = move.reached if marked or not usual else usual[0][0]
        if last is not None:
            reached = _State(move.state.setting, last)
            ended[number[reached] if reached in number else len(queue) + final[reached]] += 1
    present = replace(domain, history=False)
    scenes = [scene_of(_step(*x), present)[0] for x in [*queue, *((x, ()) for x in final)]]
    states, options = pack_scenes(scenes, present)
    went_on = np.bincount(visited[training], minlength=size)
    return Arrivals(states, options.take(np.arange(len(queue))), matrix, visited, (ended, went_on))


def _check_repeats(table: _Table, moves: Sequence[_Move]) -> None:
    others = [
        (table.key(m.state), action) for m in moves for action in m.legal if action != m.action
    ]
    known = np.mean([entry in table.lasts for entry in others]) if others else 0.0
    if known < _LEAST_KNOWN:
        raise InputError(
            f"A reward needs to know where moves lead, and this log shows that for {known:.0%} of "
            "those that were passed over. Log more play of the same problems, or use a simulator "
            "with an expert (docs/planning.md)."
        )


def _step(state: _State, legal: Iterable[Atom]) -> Step:
    both = state.setting | state.changing
    facts = [spell(atom) for atom, value in both if value is None]
    numbers = {spell(atom): value for atom, value in both if value is not None}
    return Step(facts, [*map(spell, legal)], numbers=numbers)
