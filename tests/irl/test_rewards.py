from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lfir
from benchmarks.rewards import REWARD, bus_estimates, toll_ratio
from benchmarks.synthetic import mdps
from lfir.choice.problem import EXACT
from lfir.datamodules import TableData
from lfir.irl.building import build_mdp
from lfir.irl.mdp import RewardScale
from lfir.irl.reward import RewardProblem
from lfir.logic.parsing import parse_rules
from tests.support import fit, needs_data, run

MDP = mdps.machine(7)


@pytest.fixture(scope="module")
def frame():
    return mdps.demonstrate(MDP, 24_000, 7)


@pytest.fixture(scope="module")
def model(frame):
    return fit(frame, **REWARD, patience=None)


def test_a_far_sighted_experts_reward_is_recovered_where_the_policy_misleads(model, frame):
    found = model.reward(MDP.states)
    assert np.sqrt(np.mean((found.to_numpy() - MDP.reward)[:, 1:] ** 2)) < 0.12
    assert (found["idle"] == 0).all()
    assert len(model.reward_rules) <= mdps.PLANTED_RULES + 3
    worn = frame[frame.wear == 6].drop_duplicates("machine")
    assert (worn.action == "service").mean() > (worn.action == "idle").mean()
    assert (model.reward(worn)["service"] < 0).all()
    assert model.metrics["test/reward_log_loss"] < model.metrics["test/log_loss"] + 0.005


def test_planning_on_the_reward_survives_a_change_of_dynamics(model):
    changed = mdps.machine(7, changed=True)
    best = mdps.worth(changed, np.eye(3)[mdps.solve(changed, soft=False).argmax(1)])
    random = mdps.worth(changed, np.full((80, 3), 1 / 3))
    planned = mdps.worth(changed, model.plan(changed.states, changed.transitions).to_numpy())
    assert (planned - random) / (best - random) > 0.95


def test_rules_that_only_make_the_transitions_noise_large_have_less_evidence(monkeypatch):
    monkeypatch.setattr(mdps, "DISCOUNT", 0.99)
    task = TableData(mdps.demonstrate(mdps.machine(45), 8000, 45), **mdps.COLUMNS).task
    mdp = build_mdp(task, 0, RewardScale(0.99, 1, "idle"))
    problem = RewardProblem(
        mdp, np.full(len(mdp.options), 1 / 3), 0.99, 0.05, ("train", "validation")
    )
    with_slope = mdps.RULES.replace("wear > 7", "per wear").replace("<= 6", "<= 5")
    found = []
    for text in (mdps.RULES, with_slope):
        rules = [*problem.intercepts, *(x.rule for x in parse_rules(text).lines)]
        fitted = problem.converge(rules, np.zeros(len(rules)), EXACT)
        found.append((fitted.evidence, problem.evidence(fitted)))
    planted, wild = found
    assert wild[0] > planted[0] and wild[1] < planted[1]


def test_continuous_states_use_fitted_transitions():
    frame, truth = mdps.continuous(12_000, 9)
    found = fit(frame, **REWARD, max_epochs=8).reward(frame).to_numpy()
    assert np.corrcoef(found[:, 1:].ravel(), truth[:, 1:].ravel())[0, 1] > 0.95


def test_supplied_rules_get_weights_and_errors_in_units_of_the_temperature(frame):
    Path("rules.txt").write_text("reward run <- wear > 4\nreward service <- true per wear")
    cool, warm = (
        fit(frame, **REWARD, rules="rules.txt", discover=False, temperature=t) for t in (1, 2)
    )
    assert len(cool.reward_rules) == 4
    for one, two in zip(cool.reward_rules, warm.reward_rules, strict=True):
        assert (two.weight, two.standard_error) == pytest.approx(
            (2 * one.weight, 2 * one.standard_error), rel=1e-5
        )


@needs_data
@pytest.mark.parametrize(
    ("groups", "published"),
    [([1, 2, 3, 4], (9.7558, 2.6275, -300.250)), ([4], (10.0750, 2.2930, -163.584))],
)
def test_rusts_published_estimates_are_reproduced(groups, published, tmp_path):
    assert bus_estimates(groups, tmp_path)[0] == pytest.approx(published, abs=0.001)


def test_a_reward_from_small_graphs_plans_cheap_routes_in_large_ones(capsys):
    run(
        "fit",
        "--config=toll_roads",
        "--run_dir=run",
        "--model.search.patience=2",
        "--model.uniform=true",
    )
    assert "up to shaping" in " ".join(capsys.readouterr().out.split())
    assert toll_ratio(lfir.load("run"), problems=10, size=200) < 1.02


def test_an_ending_is_told_from_a_cut_off():
    rows = [(e, t, t, "ab"[(e + t) % 2], int(t == 1)) for e in range(40) for t in range(2)]
    frame = pd.DataFrame(rows, columns=["e", "t", "place", "act", "done"])
    mass = {}
    for terminal in (None, "done"):
        data = TableData(frame, "e", "act", "t", ignore=["done"], terminal=terminal)
        mass[terminal] = (
            build_mdp(data.task, 0, RewardScale(0.9, 1, "a")).dynamics.expect(np.ones(2)).tolist()
        )
    assert mass[None] == pytest.approx([1, 1, 1, 1])
    assert mass["done"] == pytest.approx([1, 1, 0, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "rules", "message"),
    [
        ({"anchor_action": "idel"}, "", "Did you mean 'idle'"),
        ({"discount": None}, "", "needs --model.discount"),
        ({"discount": 1.0}, "", "--data.terminal"),
        ({"legal": {"idle": "can_idle"}}, "", "not legal in"),
        ({"state": "wear", "transitions": np.ones((3, 10, 10))}, "", "not probabilities"),
        ({"state": "wear", "transitions": np.zeros((2, 10, 10))}, "", "order idle, run, service"),
        ({}, "reward idle <- busy", "the anchor's reward is 0"),
        ({}, "reward run <- previously(busy)", "present state alone"),
    ],
)
def test_an_ill_posed_reward_is_refused(frame, options, rules, message):
    Path("rules.txt").write_text(rules)
    with pytest.raises(lfir.InputError, match=message):
        fit(
            frame[:3000].assign(can_idle=frame.action == "idle"),
            **REWARD | options,
            rules="rules.txt",
        )


def test_one_rule_can_pay_for_every_action_but_the_anchor():
    truth = MDP._replace(reward=np.outer(2.0 * (MDP.states.demand > 1), [0, 1, 1]))
    model = fit(mdps.demonstrate(truth, 8000, 0), **REWARD, run_dir="run")
    assert [
        rule.action for rule in model.reward_rules if rule.nodes and "true" not in str(rule)
    ] == ["@others"]
    assert np.abs(lfir.load("run").reward(MDP.states).to_numpy() - truth.reward).max() < 0.3


def test_a_plan_is_not_paid_for_moves_that_nobody_made():
    never = MDP.states.demand == 0
    frame = mdps.demonstrate(
        MDP._replace(reward=MDP.reward - np.outer(30 * never, [0, 1, 0])), 8000, 0
    )
    fit(frame, **REWARD, discover=False, run_dir="run")
    model = lfir.load("run").with_rules("reward 9 run <- true\nreward 1 service <- true")
    common = (
        never
        & (frame.groupby([*MDP.states]).machine.nunique() >= 10)
        .reindex(pd.MultiIndex.from_frame(MDP.states), fill_value=False)
        .to_numpy()
    )
    still = np.tile(np.eye(len(never)), (3, 1, 1))
    assert (model.plan(MDP.states, still, cautious=False).run == 1).all()
    assert common.any() and (model.plan(MDP.states, still).service[common] == 1).all()


def test_the_state_column_is_offered_only_where_nothing_else_describes_the_state(frame):
    numbered = frame.merge(MDP.states.reset_index(names="state"))
    for columns, offered in ((numbered, False), (numbered.drop(columns=[*MDP.states]), True)):
        task = TableData(columns, **mdps.COLUMNS, state="state").task
        assert any("state" in test.names for test in task.vocabulary.arities) == offered
