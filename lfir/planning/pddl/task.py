"""From a PDDL domain, problems and plans to a task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lfir.data.task import SPLITS, Task, split_groups
from lfir.data.transitions import Practice, Progress, Scorer
from lfir.datamodules.facts.records import MAX_OBJECTS, MAX_PACKED_BYTES, packed_bytes
from lfir.datamodules.facts.scenes import fact_vocabulary
from lfir.datamodules.facts.schema import FactSchema
from lfir.errors import InputError, first_few
from lfir.files import read_text
from lfir.logic.packed import Array
from lfir.logic.predicates import Fact
from lfir.logic.states import States
from lfir.logic.vocabulary import Vocabulary
from lfir.planning.climbing import LOOK_AHEAD
from lfir.planning.pddl.parsing import parse
from lfir.planning.pddl.plans import plan_files, read_plan, shorten
from lfir.planning.pddl.practice import PddlPractice, Solved
from lfir.planning.pddl.strips import Move, Problem, by_predicate
from lfir.planning.pddl.world import PddlWorld, Situation, own_name, schema_of
from lfir.planning.rollouts import moves_to_solve, roll_out
from lfir.planning.simulation import WorldSimulation

MAX_OPTIONS = 2_000_000  # Legal actions, summed over the steps of all plans.
MAX_FACTS = 20_000_000  # True facts, likewise.


class Example(NamedTuple):
    """A problem with its shortened plan, and how long the plan was in its file."""

    name: str
    problem: Problem
    plan: list[Move]
    written: int

    @property
    def start(self) -> Situation:
        return Situation.start_of(self.problem)


def _solved(world: PddlWorld, example: Example) -> Solved:
    return example.start, [world.action(move) for move in example.plan]


@dataclass(frozen=True, eq=False)
class PddlSimulation(WorldSimulation):
    """A domain, with problems to practise on for some `rounds`, and others to test on."""

    seen: Sequence[Example] = ()
    held_out: Sequence[Example] = ()
    rounds: int = 0

    def practice(self) -> Practice | None:
        assert isinstance(self.world, PddlWorld)
        plans = [_solved(self.world, example) for example in self.seen]
        return PddlPractice(self.world.schema, plans, self.rounds) if self.rounds else None

    def evaluate(self, score: Scorer) -> dict[str, float]:
        starts = [example.start for example in self.held_out]
        return self._figures(moves_to_solve(roll_out(self.world, starts, score, self.test_rng())))

    def explore(self) -> None:
        """A reward for PDDL is always a measure of progress, so that it serves any size."""

    def evaluate_progress(self, progress: Progress) -> dict[str, float]:
        starts = [example.start for example in self.held_out]
        return self._figures(self.climbed(starts, progress, LOOK_AHEAD))

    def _figures(self, moves: Array) -> dict[str, float]:
        """From the moves on each held-out problem, NaN where it was not solved."""
        if not self.held_out:
            return {}
        solved = np.isfinite(moves)
        found = {"solved": float(solved.mean())}
        if solved.any():
            written = np.array([example.written for example in self.held_out])
            found["moves_ratio"] = float(moves[solved].sum() / written[solved].sum())
        return found


def read_examples(domain: Path, problems: Path, plans: Path) -> tuple[list[Example], list[str]]:
    """Each problem that has a plan with any moves, and notes on the files."""
    text = read_text(domain)
    for option, folder in (("problems", problems), ("plans", plans)):
        if not folder.is_dir():
            raise InputError(f"--data.{option}: {folder} is no folder. Name one.")
    found = (x for x in sorted(problems.iterdir()) if x.suffix.lower() == ".pddl")
    files = {x.stem: x for x in found if not x.samefile(domain)}
    answers = plan_files(plans)
    examples = []
    options = facts = 0
    for name in (name for name in files if name in answers):
        problem = parse(text, read_text(files[name]), files[name])
        if len(problem.objects) > MAX_OBJECTS:
            raise InputError(
                f"{files[name]}: fitting is limited to {MAX_OBJECTS} objects. Train on smaller "
                "problems; the rules carry over to larger ones."
            )
        written = read_plan(answers[name], problem)
        if problem.unmet(problem.start):
            plan = shorten(problem, problem.start, written)
            states = accumulate(plan[:-1], lambda x, move: move.after(x), initial=problem.start)
            for atoms in states:
                options += sum(map(len, problem.legal(by_predicate(atoms))))
                facts += len(atoms) + len(problem.initial) - len(problem.start)
                if options > MAX_OPTIONS or facts > MAX_FACTS:
                    raise InputError(
                        f"{files[name]}: with this problem, the plans' steps have too many legal "
                        f"actions or facts. The limits are {MAX_OPTIONS:,} and {MAX_FACTS:,} in "
                        "all. Train on fewer or smaller problems."
                    )
            examples.append(Example(name, problem, plan, len(written)))
    if not examples:
        raise InputError(
            f"No problem in {problems} has a plan with any moves in {plans}. "
            "Name them alike, as in p01.pddl and p01.plan."
        )
    notes = []
    for kind, some, others in (("problem", files, answers), ("plan", answers, files)):
        if alone := [path.name for name, path in some.items() if name not in others]:
            notes.append(
                f"Left out {len(alone)} {kind}(s) without a partner: {first_few(alone, 3)}."
            )
    before = sum(example.written for example in examples)
    if (after := sum(len(example.plan) for example in examples)) < before:
        notes.append(f"Dropping needless actions cut the plans from {before:,} moves to {after:,}.")
    return examples, notes


def _check_size(examples: Sequence[Example], schema: FactSchema, folder: str | Path) -> None:
    objects = max(len(example.problem.objects) for example in examples)
    steps = sum(len(example.plan) for example in examples)
    if packed_bytes(schema.facts, objects, steps) > MAX_PACKED_BYTES:
        raise InputError(
            f"{folder}: the facts of the plans' steps would take over {MAX_PACKED_BYTES >> 30} GB. "
            "Train on fewer or smaller problems."
        )


def _vocabulary(train: States, schema: FactSchema, domain: Problem) -> Vocabulary:
    """All facts, but no chains of unmet goals, which mean nothing to a reader."""
    facts = fact_vocabulary(train, schema)
    unmet = {own_name(f"unmet_{name}", domain) for name in domain.predicates}
    arities = {
        test: arity
        for test, arity in facts.arities.items()
        if not (isinstance(test, Fact) and test.closure and test.name in unmet)
    }
    return replace(facts, arities=arities, typed=True)


def pddl_task(
    domain: str | Path,
    problems: str | Path,
    plans: str | Path,
    validation: float = 0.1,
    test: float = 0.1,
    split_seed: int = 0,
    practice: int = 5,
) -> Task:
    """A task from PDDL files. `PddlData` documents the arguments."""
    text = read_text(domain)
    declared = parse(text, None, domain)
    examples, notes = read_examples(Path(domain), Path(problems), Path(plans))
    schema = schema_of(text, declared, (example.problem for example in examples))
    _check_size(examples, schema, problems)
    split = split_groups(np.arange(len(examples)), validation, test, split_seed)
    held = split == SPLITS.index("test")
    world = PddlWorld(schema, [x.problem for x in compress(examples, ~held)])
    episodes = [world.steps(*_solved(world, example)) for example in examples]
    data = world.demonstrate(episodes)
    visited = [state for steps in episodes for state, _ in steps]
    episode = data.episode
    train = data.states.take(np.flatnonzero(split[episode] == 0))
    simulation = PddlSimulation(
        world,
        visited,
        test_sizes=(),
        test_problems=0,
        seed=split_seed,
        seen=[*compress(examples, ~held)],
        held_out=[*compress(examples, held)],
        rounds=practice,
    )
    vocabulary = _vocabulary(train, schema, declared)
    names = [example.name for example in examples]
    return Task(
        schema,
        vocabulary,
        data,
        split[episode],
        names,
        "problems",
        notes=notes,
        simulation=simulation,
    )
