"""A PDDL domain as a simulator, whose facts include the objects' types and the goal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.datamodules.facts.naming import MAX_NAMED
from lfir.datamodules.facts.scenes import Scene, demonstrate
from lfir.datamodules.facts.schema import FactSchema
from lfir.logic.packed import Array
from lfir.planning.pddl.plans import shorten
from lfir.planning.pddl.strips import Atoms, Move, Problem, Row, by_predicate, type_test
from lfir.planning.world import World

_MOVES_EACH = 10  # For each object and each goal, that the rules may take without search.
_MOVES_MORE = 50


class Situation(NamedTuple):
    """A state of one problem."""

    problem: Problem
    atoms: Atoms

    @classmethod
    def start_of(cls, problem: Problem) -> "Situation":
        return cls(problem, problem.start)


Step = tuple[Situation, Array]
"""A state and the action that is taken in it."""


def own_name(name: str, problem: Problem) -> str:
    """A name for a fact of lfir's making, which none of the domain's predicates has."""
    while name in problem.predicates:
        name += "_"
    return name


def _goal_facts(problem: Problem) -> Iterator[tuple[str, str, list[Row]]]:
    """Each predicate in the goal, lfir's fact for what is asked of it, and that fact's rows."""
    for prefix, goals in (("goal", problem.goals), ("goal_not", problem.negative_goals)):
        for name, rows in by_predicate(goals).items():
            yield name, own_name(f"{prefix}_{name}", problem), rows


def schema_of(text: str, domain: Problem, problems: Iterable[Problem]) -> FactSchema:
    """The names in a domain, with goal facts for the predicates that some problems' goals use."""
    facts = {**domain.predicates, **{own_name(name, domain): 1 for name in domain.types}}
    for problem in problems:
        for name, asked, rows in _goal_facts(problem):
            facts[asked] = facts[own_name(f"unmet_{name}", domain)] = len(rows[0])
    facts[own_name("unmet", domain)] = 1
    return FactSchema(
        dict(sorted(facts.items())),
        {operator.name: len(operator.parameters) for operator in domain.operators},
        list(domain.objects[:MAX_NAMED]),
        parameters={operator.name: list(operator.parameters) for operator in domain.operators},
        pddl=text,
    )


class PddlWorld(World[Situation]):
    """Plays any problem of one domain.

    Args:
        schema: The domain's names.
        training: The problems that a fit may play.
    """

    def __init__(self, schema: FactSchema, training: Sequence[Problem] = ()) -> None:
        super().__init__((0, len(training) - 1))
        self.schema = schema
        self.training = training
        self._fixed: dict[Problem, dict[str, Array]] = {}

    def problem(self, size: int, rng: np.random.Generator, test: bool = False) -> Situation:
        """The training problem of that number."""
        return Situation.start_of(self.training[size])

    def scene(self, state: Situation) -> Scene:
        problem, atoms = state
        holding = by_predicate(atoms)
        found = problem.legal(holding)
        legal = np.zeros((sum(map(len, found)), 1 + self.schema.width), np.int16)
        first = 0
        for kind, rows in enumerate(found):
            if rows:
                legal[first : first + len(rows), 0] = kind
                legal[first : first + len(rows), 1 : 1 + len(rows[0])] = rows
                first += len(rows)
        unmet = problem.unmet(atoms)
        holding |= {
            own_name(f"unmet_{k}", problem): some for k, some in by_predicate(unmet).items()
        }
        holding[own_name("unmet", problem)] = [*{objects[:1] for _, objects in unmet if objects}]
        named = {name: number for number, name in enumerate(self.schema.objects)}
        return Scene(
            len(problem.objects), self._facts(problem) | self._arrays(holding), legal, named
        )

    def _facts(self, problem: Problem) -> dict[str, Array]:
        """What holds throughout a problem."""
        if problem not in self._fixed:
            facts = dict(problem.static)
            facts |= {own_name(x, problem): facts.get(type_test(x), []) for x in problem.types}
            facts |= {asked: rows for _, asked, rows in _goal_facts(problem)}
            self._fixed[problem] = self._arrays(facts)
        return self._fixed[problem]

    def _arrays(self, facts: Mapping[str, list[Row]]) -> dict[str, Array]:
        known = [name for name in self.schema.facts if facts.get(name)]
        return {name: np.array(sorted(facts[name]), np.int16) for name in known}

    def move(self, problem: Problem, action: Array) -> Move:
        """What a row of legal actions stands for."""
        kind, *objects = action.tolist()
        return problem.move(kind, tuple(objects[: len(problem.operators[kind].parameters)]))

    def action(self, move: Move) -> Array:
        """The inverse of `move`."""
        padding = [0] * (self.schema.width - len(move.objects))
        return np.array([move.kind, *move.objects, *padding], np.int16)

    def after(self, state: Situation, action: Array) -> Situation:
        return Situation(state.problem, self.move(state.problem, action).after(state.atoms))

    def steps(self, start: Situation, plan: Sequence[Array]) -> list[Step]:
        return list(zip(accumulate(plan, self.after, initial=start), plan, strict=False))

    def demonstrate(self, episodes: Sequence[Sequence[Step]]) -> Demonstrations:
        scenes = []
        chosen = []
        for state, action in (step for steps in episodes for step in steps):
            scenes.append(self.scene(state))
            chosen.append(scenes[-1].position(action))
        numbers = [number for number, steps in enumerate(episodes) for _ in steps]
        return demonstrate(scenes, chosen, numbers, self.schema)

    def solved(self, state: Situation) -> bool:
        return not self.unmet(state)

    def unmet(self, state: Situation) -> int:
        return len(state.problem.unmet(state.atoms))

    def atoms(self, state: Situation) -> Atoms:
        return state.atoms

    def step_limit(self, start: Situation) -> int:
        return _MOVES_EACH * (len(start.problem.objects) + len(start.problem.goals)) + _MOVES_MORE

    def cost(self, start: Situation, plan: Sequence[Array]) -> float:
        return sum(self.move(start.problem, action).cost for action in plan)

    def trim(self, start: Situation, plan: list[Array], deadline: float) -> list[Array]:
        moves = [self.move(start.problem, action) for action in plan]
        return [self.action(move) for move in shorten(start.problem, start.atoms, moves, deadline)]
