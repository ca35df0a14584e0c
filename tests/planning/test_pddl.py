"""Reading PDDL, and the simulator that it gives."""

import re
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest
from unified_planning.engines import UPSequentialSimulator
from unified_planning.io import PDDLReader

from lfir import InputError
from lfir.planning.pddl.parsing import parse
from lfir.planning.pddl.plans import plan_files, read_plan, shorten
from lfir.planning.pddl.strips import by_predicate
from lfir.planning.pddl.task import pddl_task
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


EQUALITY = {
    "(route ?v ?from ?to))": "(not (= ?from ?to)))",
    "(in ?p ?v) (at ?v ?t))": "(in ?p ?v) (at ?v ?t) (not (= ?t depot)))",
    ":parameters (?v - van)": ":parameters (?v - van ?a ?b - town)",
    "(at ?v depot)": "(and (= ?a ?b) (at ?v ?a) (= depot ?b))",
}


def changed(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def variant(changes):
    """The problem, with some text replaced in whichever file holds it."""
    return parse(*changed(f"{courier.DOMAIN}|{TEXT}", changes).split("|"), "p.pddl")


def legal(problem, atoms):
    found = enumerate(problem.legal(by_predicate(atoms)))
    return [problem.move(kind, row) for kind, rows in found for row in rows]


def behaviour(problem):
    """The legal moves, their costs and the unmet goals along the plan."""
    atoms, seen = problem.start, []
    for move in plan_of(PLAN, problem):
        moves = legal(problem, atoms)
        unmet = sorted(problem.spell(*atom) for atom in problem.unmet(atoms))
        seen.append(
            (dict(zip(spelled(problem, moves), (x.cost for x in moves), strict=True)), unmet)
        )
        atoms = move.after(atoms)
    return seen


@pytest.mark.parametrize("changes", [{}, EQUALITY])
def test_the_legal_moves_along_a_random_walk_are_those_of_another_simulator(changes):
    domain = changed(courier.DOMAIN, changes)
    problem = parse(domain, TEXT, "p.pddl")
    simulator = UPSequentialSimulator(PDDLReader().parse_problem_string(domain, TEXT))
    state = simulator.get_initial_state()
    atoms = problem.start
    rng = Random(0)
    for _ in range(40):
        expected = {
            f"({' '.join([action.name, *map(str, objects)])})": (action, objects)
            for action, objects in simulator.get_applicable_actions(state)
        }
        moves = legal(problem, atoms)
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


@pytest.mark.parametrize(
    "form",
    [
        "{number}.0: ({upper}) [1]",
        "{number}.0003:   ({upper}) [D:1.00; C:0.10]",  # LPG
        "step {number:4}: {upper}",  # FF
        "{plain} (1)",  # Fast Downward's output
        "STEP {number}: {call}",  # Madagascar
        "    {call}",  # unified-planning
        "{number}. ( {plain} ) ; why [not]",
        "{plain}",
    ],
)
def test_plans_may_be_written_as_other_planners_write_them(problem, form):
    lines = []
    for number, line in enumerate(PLAN):
        name, *objects = line[1:-1].split()
        call = f"{name}({', '.join(objects)})"
        lines.append(
            form.format(number=number, plain=line[1:-1], upper=line[1:-1].upper(), call=call)
        )
    written = plan_of(["; a plan", *lines, "", "; cost = 9"], problem, "\r\n")
    assert written == plan_of(PLAN, problem)


def test_actions_may_share_a_line_and_are_ordered_by_their_times(problem):
    timed = [f"{number}: {line}" for number, line in enumerate(PLAN)]
    assert plan_of(timed[::-1], problem) == plan_of(PLAN, problem, " ") == plan_of(PLAN, problem)


def test_plan_files_may_be_named_as_other_planners_name_them():
    names = {"a": "a.plan", "b": "b.pddl.soln", "c": "c.plan.10", "d.1": "d.1.SOL"}
    for name in [*names.values(), "a.plan.1", "a.soln", "c.plan.9", "e.txt"]:
        Path(name).touch()
    assert plan_files(Path()) == {problem: Path(name) for problem, name in names.items()}


@pytest.mark.parametrize(
    "changes",
    [
        {"(route ?v - van ?from ?to - town)": "(route ?v - van ?t ?t - town)"},
        {"- town)\n (:init": "- town spare)\n (:init"},
        {"(:objects": "(:objects depot - town"},
        {":typing": ":typing :derived-predicates :adl :durative-actions"},
        {"(:requirements :strips :typing :negative-preconditions :action-costs)": ""},
        {"(define (domain": '; (either\r(in-package "PDDL")\n(DEFINE (Domain', "(at v": "(AT V"},
        {"(:constants depot - town)": "", "(:types": "(:constants depot - town) (:types"},
        {"(at ?x - thing": "(at ?x - (either van parcel)"},
        {"(?v - van ?from": "(?v - (either van town) ?from"},
        {"(:types": "(:types van - object", "(loaded ?v)": "(loaded?v)", "- van": "-van"},
        {"(not (loaded ?v)))\n": "(not (or (loaded ?v) (loaded ?v))) ())\n"},
        {"(:init": "(:init (not (loaded v)) (at v depot)", "(= (total-cost) 0)": ""},
        {
            "(= (total-cost) 0)": "(= total-cost 7.0)",
            "minimize (total-cost)": "minimize total-cost",
        },
        {"(total-cost) - number": ""},
        {"(:goal (and": "(:goal (and (not (= t1 t2)) (= v v)"},
        {"(at ?v depot)": "(and " * 3000 + "(at ?v depot)" + ")" * 3000},
    ],
)
def test_other_ways_to_write_a_problem_give_the_same_problem(problem, changes):
    assert behaviour(variant(changes)) == behaviour(problem)


def test_an_action_may_leave_out_its_parameters_and_precondition():
    domain = "(define (domain d) (:predicates (done)) (:action finish :effect (done)))"
    problem = parse(domain, "(define (problem p) (:domain d) (:goal (done)))", "p")
    assert spelled(problem, plan_of(["(finish)"], problem)) == ["(finish)"]


def test_an_action_whose_cost_is_undefined_does_not_apply():
    problem = variant({"(= (toll t2) 2)": ""})
    assert spelled(problem, legal(problem, problem.start))[:2] == [
        "(drive v depot t1)",
        "(drive v depot t3)",
    ]
    with pytest.raises(InputError, match=r"line 1: .* its cost \(toll t2\) has no value"):
        plan_of(["(drive v depot t2)"], problem)


@pytest.mark.parametrize(
    ("changes", "cost"),
    [
        ({"(toll ?to))": "(toll ?to)) (increase (total-cost) 5)"}, 7),
        ({"(toll ?to))": "(toll ?to)) (increase (total-cost) (toll ?to))"}, 4),
        ({"(toll ?to))": "(+ 0.5 (toll ?to) (toll depot)))"}, 4.5),
        ({"(increase (total-cost) (toll ?to))": ""}, 0),
        ({"(:metric minimize (total-cost))": ""}, 1),
        ({"minimize (total-cost)": "minimize (total-time)"}, 1),
    ],
)
def test_a_cost_is_the_sum_of_all_increases_if_the_problem_minimises_it(changes, cost):
    problem = variant(changes)
    assert legal(problem, problem.start)[0].cost == cost


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(at v depot)", "(at depot v)", "line 3: depot is no thing"),
        ("(at v depot)", "(at v dpot)", "line 3: 'dpot' is not declared. Did you mean 'depot'"),
        ("(at v depot)", "(at v)", "at takes 2 name"),
        ("(at v depot)", "(at v depot) (not (at v depot))", "contradicts"),
        ("(at v depot)", "(at v depot) (= (toll t1) 3)", "contradicts"),
        ("(at v depot)", "(at 5 (at v depot))", "timed literals"),
        ("(at v depot)", "(at v depot", "line 1: a bracket .* never closed"),
        ("(at v depot)", "(at v depot))", "line 3: a problem has no '='|outside"),
        ("(toll t1) 2", "(toll t1) nan", "must end in a number"),
        ("(toll t1) 2", "(toll t1) -2", r"\(drive v depot t1\) costs -2"),
        ("(:objects v - van", "(:objects v - van v - town", "v is listed with two types"),
        ("(:objects v - van", "(:objects v - vann", "Did you mean 'van'"),
        ("(:goal (and", "(:goal (and (= t1 t2)", "can never hold"),
        ("minimize", "maximize", "a metric other than"),
        ("(:action wash", "(:action load", "two actions load"),
        (":parameters (?v - van)", ":parameters (?v ?v - van)", "two parameters"),
        ("(at ?v depot)", "(at ?v depot) (loaded ?v)", "belongs to no part of the action wash"),
        ("(at ?v depot)", "(at ?v depot) :precondition (loaded ?v)", "once each"),
        ("(at ?v depot)", "(at ?w depot)", r"'\?w' is not declared"),
        ("(at ?v depot)", "(at depot ?v)", "depot is no thing"),
    ],
)
def test_a_fault_is_named_and_never_read_past(old, new, message):
    with pytest.raises(InputError, match=f"p.pddl.*({message})"):
        behaviour(variant({old: new}))


def test_a_damaged_file_is_read_or_refused_but_never_crashes():
    rng = Random(0)
    words = re.findall(r"[()|]|[^\s()|]+", f"{courier.DOMAIN}|{TEXT}")
    refused = 0
    for _ in range(500):
        damaged = list(words)
        place = rng.choice([index for index, word in enumerate(words) if word not in "()|"])
        damaged[place] = rng.choice(["", "()", f"({words[place]})", rng.choice(words).strip("|")])
        try:
            problem = parse(*" ".join(damaged).split("|"), "p.pddl")
            legal(problem, problem.start)
        except InputError:
            refused += 1
    assert 400 < refused < 500


def wide(precondition, objects=40):
    """A problem with one action of six parameters."""
    domain = f"""(define (domain d) (:types none) (:predicates (p ?x) (q ?x))
      (:action a :parameters (?a ?b ?c ?d ?e ?f) :precondition {precondition} :effect (q ?a)))"""
    names = [f"o{number}" for number in range(objects)]
    text = f"""(define (problem p) (:objects {" ".join(names)}) (:init (p o0)) (:goal (q o0)))"""
    return domain, text


@pytest.mark.parametrize("objects", [11, 40])
def test_too_many_legal_actions_are_refused(objects):
    with pytest.raises(InputError, match=r"p\.pddl: a gives too many legal actions"):
        parse(*wide("(p ?a)", objects), "p.pddl").legal({})


def test_a_wide_action_is_read_where_few_of_its_groundings_are_legal():
    tied = "(and (p ?a) (= ?a ?b) (= ?b ?c) (= ?c ?d) (not (= ?e ?f)))"
    assert len(parse(*wide(tied), "p").legal({})[0]) == 40 * 39
    domain, text = wide("()")
    assert parse(domain.replace("?f)", "- object ?f - none)"), text, "p").legal({}) == [[]]


@pytest.mark.parametrize("limit", ["MAX_OPTIONS", "MAX_FACTS", "MAX_PACKED_BYTES"])
def test_plans_that_are_too_large_together_are_refused(monkeypatch, limit):
    courier.write(".", 3)
    monkeypatch.setattr(f"lfir.planning.pddl.task.{limit}", 50)
    with pytest.raises(InputError, match="fewer or smaller problems"):
        pddl_task("domain.pddl", "problems", "plans", validation=0, test=0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("(unload p0 v depot)", r"does not apply, as \(in p0 v\) is false"),
        ("(wash p0)", "p0 is no van"),
        ("(wash)", r"write this as \(wash \?v\)"),
        ("(wsh v)", "no action 'wsh'.*wash"),
        ("(wash w)", "no object 'w'"),
        ("(wash v", "cannot read"),
        ("time spent: 0.1", "no action 'time'"),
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
        ("(at ?v depot)", "(= (toll depot) 1)", "wash uses numeric conditions"),
        ("(at ?v depot)", "(not (and (at ?v depot) (loaded ?v)))", "wash uses disjunctive"),
        ("(toll ?to))", "(* 2 (toll ?to)))", "drive uses arithmetic"),
        ("(toll ?to))", "(total-cost))", "drive uses numeric fluents"),
        ("(increase (total-cost) (toll", "(decrease (total-cost) (toll", "drive uses numeric"),
        ("(:action wash", "(:durative-action wash", "durative actions"),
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
