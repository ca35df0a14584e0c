"""A fit to plans, and `lfir solve`."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import lfir
from benchmarks.planning import is_valid
from lfir.cli import main
from lfir.data.demonstrations import total
from lfir.planning.pddl.task import pddl_task
from lfir.planning.rollouts import look_ahead, roll_out
from lfir.planning.worlds.blocksworld import BlocksWorld
from tests.planning import courier
from tests.support import refusal, run

QUICK = ["--trainer.max_epochs=2", "--model.search.edits=200", "--data.practice=1"]
QUICK += ["--model.uniform=true", "--model.search.proposals=8"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A run folder, whose data is gone."""
    data = tmp_path_factory.mktemp("courier")
    folder = tmp_path_factory.mktemp("runs") / "courier"
    run("fit", "--config=pddl", *courier.write(data, 12), *QUICK, f"--run_dir={folder}")
    shutil.rmtree(data)
    return folder


def write_problem(parcels, towns=4, change=("", "")):
    Path("p.pddl").write_text(courier.problem(parcels, 99, towns)[0].replace(*change))
    return Path("p.pddl")


def test_the_rules_alone_solve_a_larger_problem_without_the_plans_waste(fitted, capsys):
    problem = write_problem(12, towns=8)
    run("solve", f"--run_dir={fitted}", "--problem=p.pddl", "--output=p.plan", "--first_plan")
    assert "The rules alone sufficed" in capsys.readouterr().out
    plan = Path("p.plan").read_text()
    assert is_valid(fitted / "domain.pddl", problem, plan)
    assert not is_valid(fitted / "domain.pddl", problem, plan.split("\n", 1)[1])
    assert plan.count("(") <= 4 * 12 < len(courier.problem(12, 99, 8)[1])
    assert plan.endswith(f"; cost = {plan.count('(') + plan.count('(drive')}\n")


def test_a_fit_reports_the_share_solved_and_prints_the_domains_names(fitted):
    model = lfir.load(fitted)
    assert model.metrics["test/solved"] == 1
    assert model.metrics["test/moves_ratio"] < 0.8
    text = (fitted / "rules.txt").read_text()
    assert "drive(?v, ?from, ?to) <- " in text
    assert [x.rule for x in model.with_rules(text).rules] == [x.rule for x in model.rules]


def test_a_step_of_a_plan_can_be_explained(fitted, capsys):
    step = json.loads((fitted / "steps.jsonl").read_text().splitlines()[0])
    run("explain", f"--run_dir={fitted}", f"--episode={step['episode']}")
    assert "drive(v" in capsys.readouterr().out


@pytest.mark.parametrize("rules", ["0 wash(?v)", "+9 wash(?v)\n+5 drive(?v, ?a, ?b)"])
def test_search_makes_up_for_no_rules_and_for_bad_ones(fitted, rules):
    problem = write_problem(8, towns=8)
    plan = lfir.solve(lfir.load(fitted).with_rules(rules), problem, first_plan=True)
    assert not plan.rules_alone
    assert is_valid(fitted / "domain.pddl", problem, str(plan))


def test_the_time_left_goes_to_a_cheaper_plan(fitted):
    careless = lfir.load(fitted).with_rules(
        """-5 wash(?v)
        -5 load(?p, ?v, ?t)
        +4.9 load(?p, ?v, ?t) <- unmet(?p)
        -5 drive(?v, ?a, ?b)
        +5 drive(?v, ?a, ?b) <- exists P: (in(P, ?v) and goal_at(P, ?b))
        +5 drive(?v, ?a, ?b) <- not loaded(?v) and exists P: at(P, ?b) and unmet(P)
        -5 unload(?p, ?v, ?t)
        +9 unload(?p, ?v, ?t) <- goal_at(?p, ?t)"""
    )
    problem = write_problem(5)
    first, best = (lfir.solve(careless, problem, first_plan=first) for first in (True, False))
    assert best.cost < first.cost
    assert is_valid(fitted / "domain.pddl", problem, str(best))


def test_no_plan_means_no_file_and_status_1(fitted, capsys):
    write_problem(1, change=("(:goal (and", "(:goal (and (route v depot depot)"))
    assert main(["solve", f"--run_dir={fitted}", "--problem=p.pddl", "--output=p.plan"]) == 1
    assert "Found no plan" in capsys.readouterr().err
    assert not Path("p.plan").exists()


def test_a_negative_goal_is_reached_though_training_had_none(fitted):
    problem = write_problem(1, change=("(:goal (and", "(:goal (and (not (at v t1)) (washed v)"))
    plan = lfir.solve(lfir.load(fitted), problem, first_plan=True)
    assert is_valid(fitted / "domain.pddl", problem, str(plan))


def test_a_faulty_problem_is_named(fitted, capsys):
    write_problem(1, change=("(at v depot)", "(on v depot)"))
    flags = [f"--run_dir={fitted}", "--problem=p.pddl", "--output=p.plan"]
    assert "p.pddl is not valid PDDL" in refusal(capsys, "solve", *flags)


def test_solving_refuses_a_problem_with_too_many_legal_actions(fitted, capsys):
    parcels = [f"x{number}" for number in range(400)]
    vans = [f"v{number}" for number in range(400)]
    facts = " ".join(f"(at {name} depot)" for name in parcels + vans)
    Path("p.pddl").write_text(
        f"""(define (problem p) (:objects {" ".join(parcels)} - parcel {" ".join(vans)} - van)
        (:init {facts}) (:goal (washed v0)))"""
    )
    flags = [f"--run_dir={fitted}", "--problem=p.pddl", "--output=p.plan"]
    assert "p.pddl: load gives too many legal actions" in refusal(capsys, "solve", *flags)


def test_a_search_gives_up_when_its_memory_is_spent(fitted, monkeypatch):
    blind = lfir.load(fitted).with_rules("+9 wash(?v)")
    assert lfir.solve(blind, write_problem(2), first_plan=True)
    monkeypatch.setattr("lfir.planning.search.MOST_BYTES", 5000)
    assert lfir.solve(blind, write_problem(2), first_plan=True) is None


def test_practice_corrects_a_mistake_that_no_plan_shows(fitted):
    courier.write(".", 4)
    task = pddl_task("domain.pddl", "problems", "plans", validation=0, test=0)
    rules = lfir.load(fitted).rules
    flaw = "+99 wash(?v) <- true"  # No shortened plan washes, so none leaves a washed van.
    flawed = [*rules, *lfir.load(fitted).with_rules(flaw).rules]
    practice = task.simulation.practice()
    assert np.isfinite(practice.play(rules, 0)).all()
    assert np.isnan(practice.play(flawed, 0)).all()
    assert not practice.demonstrations().states.facts["washed"].any()
    practice.improve(flawed, np.random.default_rng(0))
    assert practice.demonstrations().states.facts["washed"].any()


def test_looking_ahead_beats_the_expert_in_a_built_in_world():
    world = BlocksWorld((4, 11))
    expert = lfir.Model(world.schema, []).with_rules(
        """define settled(X): forall Z: on*(X, Z) -> forall W: on(Z, W) -> goal_on(Z, W)
        +20 move(X, Y) <- goal_on(X, Y) and settled(Y)
        +10 move(X, Y) <- ground(Y) and not settled(X)"""
    )
    score = partial(total, expert.rules)
    rng = np.random.default_rng(0)
    starts = [world.problem(24, rng) for _ in range(2)]
    plans = [play.actions for play in roll_out(world, starts, score, rng, limits=[96] * 2)]
    shorter = [look_ahead(world, *pair, score, rng) for pair in zip(starts, plans, strict=True)]
    assert sum(map(len, shorter)) < sum(map(len, plans))
    for state, plan in zip(starts, shorter, strict=True):
        for action in plan:
            assert (world.scene(state).legal == action).all(axis=1).any()
            state = world.after(state, action)
        assert world.solved(state)


def test_the_reward_alone_solves_a_larger_problem(fitted, capsys):
    flags = [*courier.write(Path(), 12), *QUICK, "--trainer.max_epochs=4", "--data.practice=0"]
    run("fit", "--config=pddl", *flags, "--model.discount=0.9", "--run_dir=run")
    problem = write_problem(6)
    solve = ["solve", "--problem=p.pddl", "--output=p.plan", "--by_reward"]
    assert "has no reward" in refusal(capsys, *solve, f"--run_dir={fitted}")
    run(*solve, "--run_dir=run")
    plan = Path("p.plan").read_text()
    assert is_valid(fitted / "domain.pddl", problem, plan)
    assert plan.count("(") <= 4 * 6
    assert lfir.load("run").goal_lines() == ["@goal <- not exists Z: unmet(Z)"]
