"""Reading PDDL, and the simulator that it gives."""

from itertools import pairwise
from pathlib import Path
from random import Random

import pytest
from unified_planning.engines import UPSequentialSimulator
from unified_planning.io import PDDLReader

from lfir import InputError
from lfir.sources.pddl.parsing import parse
from lfir.sources.pddl.plans import read_plan, shorten
from lfir.sources.pddl.strips import by_predicate
from lfir.sources.pddl.task import pddl_task
from tests.planning import courier

TEXT, PLAN = courier.problem(2, seed=1)


@pytest.fixture(scope="module")
def problem():
    return parse(courier.DOMAIN, TEXT, "p.pddl")


def plan_of(lines, problem, newline="\n"):
    Path("p.plan").write_text(newline.join(lines))
    return read_plan(Path("p.plan"), problem)


def spelled(problem, moves):
    return [problem.spell(problem.operators[move.kind].name, move.objects) for move in moves]


def test_the_legal_moves_along_a_random_walk_are_those_of_another_simulator(problem):
    simulator = UPSequentialSimulator(PDDLReader().parse_problem_string(courier.DOMAIN, TEXT))
    state = simulator.get_initial_state()
    atoms = problem.start
    rng = Random(0)
    for _ in range(40):
        expected = {
            f"({' '.join([action.name, *map(str, objects)])})": (action, objects)
            for action, objects in simulator.get_applicable_actions(state)
        }
        legal = enumerate(problem.legal(by_predicate(atoms)))
        moves = [problem.move(kind, row) for kind, rows in legal for row in rows]
        assert sorted(spelled(problem, moves)) == sorted(expected)
        move = rng.choice(moves)
        state = simulator.apply(state, *expected[spelled(problem, [move])[0]])
        atoms = move.after(atoms)


def test_repeated_and_unconstrained_parameters_are_grounded():
    domain = """(define (domain d) (:requirements :negative-preconditions)
      (:predicates (r ?a ?b) (done))
      (:action go :parameters (?a ?b ?c) :precondition (and (r ?a ?a) (not (r ?b ?c)))
       :effect (done)))"""
    text = """(define (problem p) (:domain d) (:objects x y)
      (:init (r x x) (r y x)) (:goal (done)))"""
    (rows,) = parse(domain, text, "p").legal({})
    assert rows == [(0, 0, 1), (0, 1, 1)]


def test_shortening_drops_needless_moves_and_makes_detours_direct(problem):
    plan = plan_of(PLAN, problem)
    short = shorten(problem, problem.start, plan)
    kinds = [
        problem.operators[move.kind].name for move in plan_of(spelled(problem, short), problem)
    ]
    assert "wash" not in kinds
    assert ("drive", "drive") not in pairwise(kinds)
    assert sum(move.cost for move in short) == 4 + 2 * kinds.count("drive")


def test_plans_may_be_written_as_other_planners_write_them(problem):
    timed = [f"{number}.0: {line.upper()} [1]" for number, line in enumerate(PLAN)]
    assert plan_of(["; a plan", *timed, "", "; cost = 9"], problem, "\r\n") == plan_of(
        PLAN, problem
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("(unload p0 v depot)", r"does not apply, as \(in p0 v\) is false"),
        ("(wash p0)", "p0 is no van"),
        ("(wash)", r"write this as \(wash \?v\)"),
        ("(wsh v)", "no action 'wsh'.*wash"),
        ("(wash w)", "no object 'w'"),
        ("wash v", "cannot read"),
    ],
)
def test_a_faulty_plan_is_reported_with_its_file_and_line(problem, line, message):
    with pytest.raises(InputError, match=f"p.plan, line 2: .*{message}"):
        plan_of(["(wash v)", line], problem)


def test_a_plan_must_reach_the_goal(problem):
    with pytest.raises(InputError, match=r"p.plan ends without reaching the goal on \(at p1"):
        plan_of(PLAN[:-1], problem)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(at ?v depot)", "(or (at ?v depot) (loaded ?v))", "wash uses disjunctive"),
        ("(at ?v depot)", "(exists (?t - town) (at ?v ?t))", "wash uses existential"),
        ("(at ?v depot)", "(> (toll depot) 1)", "wash uses numeric conditions"),
        ("(route ?v ?from ?to))", "(not (= ?from ?to)))", "drive uses equality"),
        ("(washed ?v) (inc", "(when (loaded ?v) (washed ?v)) (inc", "wash uses conditional"),
        ("(washed ?v) (inc", "(forall (?w - van) (washed ?w)) (inc", "wash uses universal"),
        ("(washed ?v) (inc", "(increase (toll depot) 1) (inc", "wash uses numeric fluents"),
        ("(:action wash", "(:derived (washed ?v) (loaded ?v)) (:action wash", "derived"),
        (":parameters (?v - van)", ":parameters (?v ?a ?b ?c ?d ?e ?f - van)", "limit is 6"),
        ("(:action wash", "(:actoin wash", "not valid PDDL"),
    ],
)
def test_other_features_are_refused_by_name(old, new, message):
    with pytest.raises(InputError, match=f"d.pddl.*{message}"):
        parse(courier.DOMAIN.replace(old, new), None, "d.pddl")


def test_goals_and_types_become_facts_and_lone_files_are_noted():
    courier.write(".", 3)
    Path("plans/p2.plan").rename("plans/other.plan")
    task = pddl_task("domain.pddl", "problems", "plans", validation=0, test=0)
    expected = {"goal_at": 2, "unmet_at": 2, "unmet": 1, "thing": 1, "van": 1, "route": 3}
    assert expected.items() <= task.schema.facts.items()
    assert task.groups == ["p0", "p1"]
    assert "p2.pddl" in task.notes[0] and "other.plan" in task.notes[1]
