"""STRIPS problems on numbered objects. Actions are grounded state by state, never all at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn

from lfir.errors import InputError

Row = tuple[int, ...]
Atom = tuple[str, Row]
"""A predicate and its objects. In an operator, slots stand for the objects."""

Atoms = frozenset[Atom]
Index = dict[Any, list[Row]]
EQUAL = "="
MAX_LEGAL = 100_000  # Actions in one state.
_MOST_PARTIAL = 10 * MAX_LEGAL  # Tuples of objects that meet some of an action's preconditions.
_REMEMBERED_MOVES = 50_000
_WANTED = "(wanted)"  # No predicate can have such a name.


def type_test(*names: str) -> str:
    """The predicate that holds of the objects of any of some types."""
    return f"- {' or '.join(sorted(names))}"


def value_test(function: str) -> str:
    """The predicate that holds where a function has a value."""
    return f"= {function}"


@dataclass(frozen=True, eq=False)
class Operator:
    """An action of the domain. Its slots are its parameters, and then the constants that it names.

    Attributes:
        name: Its name.
        parameters: Theirs, such as `?from`.
        constants: The objects in the further slots.
        needs: What must hold, the parameters' types and the values of its costs included.
        forbids: What must not.
        adds: What it makes true.
        deletes: What it makes false, unless it also adds it.
        costs: What it adds to the total cost: numbers, and functions of some slots.
    """

    name: str
    parameters: tuple[str, ...]
    constants: Row
    needs: tuple[Atom, ...]
    forbids: tuple[Atom, ...]
    adds: tuple[Atom, ...]
    deletes: tuple[Atom, ...]
    costs: tuple[float | Atom, ...]


class Move(NamedTuple):
    """An operator's number and objects, with what it tests and changes among the fluents."""

    kind: int
    objects: Row
    needs: Atoms
    forbids: Atoms
    adds: Atoms
    deletes: Atoms
    cost: float

    def applies(self, atoms: Set[Atom]) -> bool:
        return self.needs <= atoms and self.forbids.isdisjoint(atoms)

    def after(self, atoms: Atoms) -> Atoms:
        return (atoms - self.deletes) | self.adds


class _Pattern(NamedTuple):
    """How a predicate is looked up: by the `known` places, for the `new` ones."""

    name: str
    known: Row
    new: Row
    equal: tuple[tuple[int, int], ...]


class _Query(NamedTuple):
    """Look-ups that extend or filter tuples of objects, and where each parameter is in the end."""

    steps: list[tuple[_Pattern, Callable[[Row], Any], bool]]
    places: Row


@dataclass(eq=False)
class Problem:
    """A domain with one problem's objects, facts and goal.

    Attributes:
        predicates: The arity of each.
        types: The names of the domain's types.
        operators: In the domain's order.
        objects: Their names, by number.
        initial: All that holds at the start, the objects' types and their equality included.
        goals: What must come to hold.
        negative_goals: What must not.
        amounts: The values of the functions that give costs.
        priced: Whether the problem minimises the total cost. Otherwise each move costs 1.
        source: The file, for messages.
    """

    predicates: Mapping[str, int]
    types: Sequence[str]
    operators: Sequence[Operator]
    objects: Sequence[str]
    initial: Atoms
    goals: Atoms
    negative_goals: Atoms
    amounts: Mapping[Atom, float]
    priced: bool
    source: str
    _indices: dict[_Pattern, Index] = field(default_factory=dict, repr=False)
    _moves: dict[tuple[int, Row], Move] = field(default_factory=dict, repr=False)

    @cached_property
    def fluents(self) -> frozenset[str]:
        """The predicates that a state holds: those that an action changes, or the goal tests."""
        changed = [atom for x in self.operators for atom in (*x.adds, *x.deletes)]
        return frozenset(name for name, _ in (*changed, *self.goals, *self.negative_goals))

    @cached_property
    def start(self) -> Atoms:
        return frozenset(atom for atom in self.initial if atom[0] in self.fluents)

    @cached_property
    def static(self) -> dict[str, list[Row]]:
        """By predicate, the facts that never change."""
        return by_predicate(sorted(self.initial - self.start))

    def unmet(self, atoms: Set[Atom]) -> Atoms:
        """The goals that a state fails."""
        return (self.goals - atoms) | (self.negative_goals & atoms)

    def spell(self, name: str, objects: Iterable[int]) -> str:
        """A fact or an action as PDDL writes it."""
        return f"({' '.join([name, *(self.objects[number] for number in objects)])})"

    def ground(self, kind: int, objects: Row, atoms: Iterable[Atom]) -> list[Atom]:
        """Some of an operator's atoms, said of its objects."""
        filled = objects + self.operators[kind].constants
        return [(name, tuple(filled[slot] for slot in slots)) for name, slots in atoms]

    def move(self, kind: int, objects: Row) -> Move:
        """An operator on some objects, whose static preconditions are taken to hold."""
        if (kind, objects) not in self._moves:
            operator = self.operators[kind]
            needs, forbids, adds, deletes = (
                frozenset(self.ground(kind, objects, (x for x in some if x[0] in self.fluents)))
                for some in (operator.needs, operator.forbids, operator.adds, operator.deletes)
            )
            cost = self._cost(kind, objects) if self.priced else 1.0
            if len(self._moves) == _REMEMBERED_MOVES:
                self._moves.clear()
            self._moves[kind, objects] = Move(kind, objects, needs, forbids, adds, deletes, cost)
        return self._moves[kind, objects]

    def _cost(self, kind: int, objects: Row) -> float:
        operator = self.operators[kind]
        cost = sum(
            self.amounts[self.ground(kind, objects, [x])[0]] if isinstance(x, tuple) else x
            for x in operator.costs
        )
        if cost < 0:
            raise InputError(
                f"{self.source}: {self.spell(operator.name, objects)} costs {cost:g}, and lfir "
                "does not read negative costs. Make it 0 or more."
            )
        return float(cost)

    def legal(self, holding: Mapping[str, list[Row]]) -> list[list[Row]]:
        """For each operator, the objects on which it applies to a state's facts `by_predicate`."""
        indices: dict[_Pattern, Index] = {}
        queries = (_query(operator, self.fluents) for operator in self.operators)
        found: list[list[Row]] = []
        count = 0
        for kind, query in enumerate(queries):
            found.append(self._answer(kind, query, holding, indices))
            if (count := count + len(found[-1])) > MAX_LEGAL:
                self._too_many(found.index(max(found, key=len)))
        return found

    def _too_many(self, kind: int) -> NoReturn:
        raise InputError(
            f"{self.source}: {self.operators[kind].name} gives too many legal actions in one "
            f"state. The limit is {MAX_LEGAL:,}, and {_MOST_PARTIAL:,} to check. Tie its "
            "parameters down with preconditions, split it, or use fewer objects."
        )

    def achievers(self, atoms: Set[Atom], wanted: Iterable[Atom]) -> Iterator[Move]:
        """The legal moves that add one of the wanted facts."""
        holding = by_predicate(atoms)
        for name, objects in wanted:
            holding[_WANTED] = [objects]
            indices: dict[_Pattern, Index] = {}
            for kind, operator in enumerate(self.operators):
                for slots in (slots for added, slots in operator.adds if added == name):
                    rows = self._answer(
                        kind, _query(operator, self.fluents, slots), holding, indices
                    )
                    yield from (self.move(kind, row) for row in rows)

    def _answer(
        self, kind: int, query: _Query, holding: Mapping[str, list[Row]], now: dict[_Pattern, Index]
    ) -> list[Row]:
        rows = [self.operators[kind].constants]
        for pattern, key, negated in query.steps:
            fixed = pattern.name in self.static
            indices = self._indices if fixed else now
            if pattern not in indices:
                facts = (self.static if fixed else holding).get(pattern.name, ())
                indices[pattern] = _index(facts, pattern)
            index = indices[pattern]
            if pattern.new:
                matches = [index.get(key(row), ()) for row in rows]
                if sum(map(len, matches)) > _MOST_PARTIAL:
                    needs = self.operators[kind].needs
                    if all(name in self.static or name in holding for name, _ in needs):
                        self._too_many(kind)
                    return []
                rows = [row + x for row, more in zip(rows, matches, strict=True) for x in more]
            else:
                rows = [row for row in rows if (key(row) in index) != negated]
            if not rows:
                break
        return sorted(map(_picker(query.places), rows))


def by_predicate(atoms: Iterable[Atom]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for name, objects in atoms:
        found.setdefault(name, []).append(objects)
    return found


def _picker(places: Row) -> Callable[[Row], Row]:
    """Takes some places of a tuple, as a tuple however few they are."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def _index(facts: Iterable[Row], pattern: _Pattern) -> Index:
    key = _picker(pattern.known)
    new = _picker(pattern.new)
    if pattern.equal:
        facts = [row for row in facts if all(row[i] == row[j] for i, j in pattern.equal)]
    index: Index = {}
    for row in facts:
        index.setdefault(key(row), []).append(new(row))
    return index


@lru_cache(1 << 12)
def _query(operator: Operator, fluents: frozenset[str], wanted: Row | None = None) -> _Query:
    """Orders an operator's preconditions so that few partial groundings arise."""
    arity = len(operator.parameters)
    bound = list(range(arity, arity + len(operator.constants)))
    waiting = [(atom, False) for atom in operator.needs] + [(x, True) for x in operator.forbids]
    waiting += [] if wanted is None else [((_WANTED, wanted), False)]

    def breadth(entry: tuple[Atom, bool]) -> tuple[int, ...]:
        (name, slots), negated = entry
        new = set(slots).difference(bound)
        if not new or name == _WANTED:
            return (0,)
        return 1, negated, new == set(slots), name not in fluents, -len(slots)

    steps = []
    while waiting:
        (name, slots), negated = waiting.pop(waiting.index(min(waiting, key=breadth)))
        first = [slots.index(slot) for slot in slots]
        known = tuple(place for place, slot in enumerate(slots) if slot in bound)
        new = tuple(place for place in dict.fromkeys(first) if place not in known)
        equal = tuple((i, j) for i, j in enumerate(first) if i != j)
        key = _picker(tuple(bound.index(slots[place]) for place in known))
        steps.append((_Pattern(name, known, new, equal), key, negated))
        bound += [slots[place] for place in new]
    return _Query(steps, tuple(map(bound.index, range(arity))))
