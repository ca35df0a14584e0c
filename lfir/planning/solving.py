"""`lfir.solve`: a plan for a PDDL problem, from rules that were fitted on its domain."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lfir.data.demonstrations import total
from lfir.datamodules.facts.schema import FactSchema
from lfir.errors import InputError
from lfir.files import read_text
from lfir.logic.packed import Array
from lfir.logic.state_rules import progress
from lfir.model import Model
from lfir.planning.climbing import LOOK_AHEAD, climb
from lfir.planning.pddl.parsing import parse
from lfir.planning.pddl.world import PddlWorld, Situation
from lfir.planning.rollouts import look_ahead, roll_out
from lfir.planning.search import search

MAX_OBJECTS = 5000  # A relation between them takes 200 MB.
_IDLE_PASSES = 3


@dataclass(frozen=True)
class Plan:
    """A solution; `str` gives the text of a plan file.

    Attributes:
        actions: Such as `(stack a b)`.
        cost: Their summed cost, which is their number unless the problem minimises `total-cost`.
        rules_alone: Whether following the rules reached the goal, without any search.
    """

    actions: list[str]
    cost: float
    rules_alone: bool

    def __str__(self) -> str:
        return "\n".join([*self.actions, f"; cost = {self.cost:.15g}"]) + "\n"


def solve(
    model: Model,
    problem: str | Path,
    seconds: float = 60.0,
    first_plan: bool = False,
    by_reward: bool = False,
) -> Plan | None:
    """Follow the rules, search where they fail, and shorten the plan in the time that is left.

    Args:
        model: Rules that were fitted with `--config pddl`.
        problem: A PDDL file with a problem of the same domain.
        seconds: The time limit. Shortening ends sooner once it stops finding anything.
        first_plan: Return the first plan, less its needless actions, without looking for a shorter.
        by_reward: Use no policy rule and no search: follow the reward with a short look-ahead.

    Returns:
        None if the problem has no plan, or none was found within the time and memory.
    """
    schema = model.schema
    if not isinstance(schema, FactSchema) or not schema.pddl:
        raise InputError("These rules have no PDDL domain. Fit them with --config pddl.")
    if not seconds > 0:
        raise InputError("--seconds must be above 0.")
    began = time.monotonic()
    deadline = began + seconds
    parsed = parse(schema.pddl, read_text(problem), problem)
    if len(parsed.objects) > MAX_OBJECTS:
        raise InputError(f"{problem}: solving is limited to {MAX_OBJECTS:,} objects. Use fewer.")
    world = PddlWorld(schema)
    start = Situation.start_of(parsed)
    score = partial(total, model.rules)
    rng = np.random.default_rng(0)
    if by_reward:
        if not model.reward_rules:
            raise InputError("This model has no reward. Fit it with --model.discount 0.9.")
        measure = partial(progress, model.reward_rules)
        climbed = climb(world, start, measure, LOOK_AHEAD, rng, deadline)
        return None if climbed is None else _spelled(world, start, climbed, False)
    halfway = began + seconds / 2  # Rules that wander must leave time for the search.
    (play,) = roll_out(world, [start], score, rng, deadline=halfway)
    plan = play.actions if play.solved else search(world, start, score, rng, deadline)
    if plan is None:
        return None
    plan = world.trim(start, plan, deadline)
    idle = 0
    while not first_plan and idle < _IDLE_PASSES:
        before = world.cost(start, plan)
        plan = look_ahead(world, start, plan, score, rng, deadline)
        idle = 0 if world.cost(start, plan) < before else idle + 1
    return _spelled(world, start, plan, play.solved)


def _spelled(world: PddlWorld, start: Situation, plan: list[Array], rules_alone: bool) -> Plan:
    parsed = start.problem
    moves = [world.move(parsed, action) for action in plan]
    actions = [parsed.spell(parsed.operators[x.kind].name, x.objects) for x in moves]
    return Plan(actions, world.cost(start, plan), rules_alone)
