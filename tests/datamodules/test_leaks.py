"""Columns that follow from the choice stop a new fit."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lfir
from benchmarks import leaks
from benchmarks.leaks import COLUMNS, generated, objection
from lfir.datamodules import TableData
from lfir.datamodules.table.telling import names_an_outcome
from lfir.logic.parsing import parse_rules
from tests.support import needs_data, run


def plain_log(rows=1500):
    """The choice follows `x`, and `v` follows the choice."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    choice = 1.5 * x + rng.logistic(size=rows) > 0
    keys = {"person": np.arange(rows) // 25, "trial": np.arange(rows) % 25}
    return pd.DataFrame(keys | {"x": x, "choice": choice, "v": choice + rng.normal(size=rows)})


@pytest.mark.parametrize(
    "name", ["Reward", "key_resp.rt", "responseMs", "Stim.ACC", "is_correct", "points won", "RT2"]
)
def test_a_telling_name_is_known_in_any_spelling(name):
    assert names_an_outcome(name, fixed=False)


@pytest.mark.parametrize(
    "name", ["previous_reward", "reward_lag1", "prevRT", "heart_rate", "start", "acc_x", "resp"]
)
def test_a_name_that_only_resembles_an_outcome_passes(name):
    assert not names_an_outcome(name, fixed=False)


def test_a_telling_name_stops_the_fit_until_it_is_listed():
    log = plain_log().rename(columns={"v": "reward"})
    log["mutual_cooperation_payoff"] = log.person % 3
    with pytest.raises(lfir.InputError, match=r"it: 'reward' \(by its name\)\. List.*outcomes"):
        lfir.fit(log, **COLUMNS, outcomes=[])
    for option in ("outcomes", "inputs", "ignore"):
        assert not objection(log, **COLUMNS, **{option: ["reward"]})


def test_a_run_that_has_begun_is_resumed_and_tested_without_the_checks():
    plain_log(500).rename(columns={"v": "reward"}).to_csv("log.csv", index=False)
    flags = [f"--data.{key}={value}" for key, value in (COLUMNS | {"path": "log.csv"}).items()]
    run(
        "fit",
        "--config=table",
        *flags,
        "--data.inputs=[reward]",
        "--run_dir=run",
        "--trainer.max_epochs=2",
    )
    config = Path("run/config.yaml")
    config.write_text(re.sub(r"inputs:\s+- reward", "inputs: null", config.read_text()))
    assert "reward\n" not in config.read_text()
    run("fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trainer.max_epochs=3")
    run("test", "--run_dir=run")
    assert any("reward" in str(rule) for rule in lfir.load("run").rules)


def test_two_columns_related_only_through_the_action_are_both_named():
    log = plain_log()
    assert "'v' (it is related to 'x', but not once" in objection(log, **COLUMNS)
    assert "'v' (" in objection(log, **COLUMNS, inputs=["x"])
    for answer in ({"outcomes": []}, {"inputs": ["v"]}, {"ignore": ["v"]}):
        assert not objection(log, **COLUMNS, **answer)


def test_only_training_steps_are_judged():
    log = plain_log()
    task = TableData(log, **COLUMNS, test=0.5).task
    log.loc[task.train.row, "v"] = np.random.default_rng(1).normal(size=len(task.train))
    assert not objection(log, **COLUMNS, test=0.5)


def test_most_logs_with_an_outcome_stop_and_few_without():
    """On seeds that the signs were designed with. The benchmark measures them on others."""
    kinds = ["one", "independent", "correlated", "drifting", "caused"] * 4
    outcomes = ["flag", "number", "correct", "number"] * 5
    caught = accused = 0
    for seed, (inputs, outcome) in enumerate(zip(kinds, outcomes, strict=True)):
        caught += "'v'" in objection(generated(seed, inputs, outcome), **COLUMNS)
        accused += bool(objection(generated(seed, inputs, None), **COLUMNS))
    assert caught >= 18
    assert accused <= 1


def test_an_input_whose_level_differs_between_people_is_not_taken_for_an_outcome():
    """Each person shops at prices of their own, which shaped their earlier choices too."""
    accused = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        person, trial = np.divmod(np.arange(2400), 24)
        price = rng.normal(size=100)[person] + rng.normal(size=2400)
        bought = rng.normal(size=100)[person] - price + rng.logistic(size=2400) > 0
        log = pd.DataFrame({"person": person, "trial": trial, "x": price, "choice": bought * 1})
        accused += bool(objection(log, **COLUMNS))
    assert accused == 0


def test_the_past_alone_gives_away_a_bandits_reward():
    rng = np.random.default_rng(0)
    rows = []
    for person in range(30):
        choice, won = 0, False
        for trial in range(40):
            choice ^= rng.random() > (0.85 if won else 0.45)
            won = rng.random() < (0.75, 0.25)[choice]
            rows.append((person, trial, choice, won))
    log = pd.DataFrame(rows, columns=["person", "trial", "choice", "v"])
    assert "'v' (it is related to the " in objection(log, **COLUMNS)
    assert not objection(log.assign(v=log.groupby("person").v.shift()), **COLUMNS)


def test_a_lone_column_without_a_past_passes():
    assert not objection(
        plain_log().drop(columns=["v", "trial"]).assign(person=range(1500)),
        episode="person",
        action="choice",
    )


def test_deterministic_experts_pass():
    log = plain_log().drop(columns="v")
    rng = np.random.default_rng(1)
    log["y"] = log.x + rng.normal(size=len(log))
    log["flag"] = rng.random(len(log)) < 0.5
    high = log.x > 0
    for choice in (high, high & log.flag, high ^ log.flag, log.flag, high * 1 + log.flag):
        assert not objection(log.assign(choice=choice), **COLUMNS)


def test_a_column_that_one_of_several_decisions_fills_stops_the_fit():
    log = plain_log()
    log = log.assign(other=log.trial % 3 == 0, v=np.where(log.choice, 5.0, np.nan))
    said = objection(log, **COLUMNS | {"action": ["other", "choice"]})
    assert "'v' (whether it is empty goes with the action)" in said


def shop():
    rng = np.random.default_rng(0)
    row = np.arange(4500)
    cost = rng.normal(size=(1500, 3))
    bought = np.eye(3)[(rng.gumbel(size=cost.shape) - 1.5 * cost).argmax(1)].ravel()
    keys = {"person": row // 60, "trial": row // 3 % 20, "item": row % 3}
    return pd.DataFrame(keys | {"cost": cost.ravel(), "choice": bought}), rng


def test_outcomes_are_found_in_long_format():
    log, rng = shop()
    amount = rng.uniform(1, 2, len(log))
    first = np.repeat(log.choice[::3].to_numpy() + rng.normal(size=1500), 3)
    assert not objection(log.assign(v=amount), **COLUMNS, alternative="item")
    for v in (np.where(log.choice, amount, np.nan), log.choice * amount, first):
        assert "'v' (" in objection(log.assign(v=v), **COLUMNS, alternative="item")


def test_outcomes_are_found_in_wide_format():
    log, rng = shop()
    wide = log[log.choice == 1].drop(columns=["choice", "cost"]).rename(columns={"item": "choice"})
    wide[["a", "b", "c"]] = log.cost.to_numpy().reshape(-1, 3)
    options = COLUMNS | {"attributes": {"cost": dict(enumerate("abc"))}}
    assert not objection(wide, **options)
    assert "'v' (" in objection(wide.assign(v=wide.choice + rng.normal(size=1500)), **options)


def test_only_the_columns_that_rules_may_read_now_matter():
    log = plain_log().rename(columns={"v": "reward"})
    task = TableData(log, **COLUMNS, predicates={"paid": "reward > 0"}).task

    def check(body):
        lines = parse_rules(f"choose(X) <- {body}", task.schema.signature).lines
        task.check([line.rule for line in lines], discover=False)

    check("x > 0 and previously(paid)")
    task.check([], discover=True, forbidden=["reward", "paid"])
    with pytest.raises(lfir.InputError, match="'reward'"):
        check("paid")


@needs_data
def test_real_logs_stop_only_for_their_outcomes():
    for name, frame, roles, outcomes in leaks.real_logs():
        said = objection(frame, **roles)
        assert bool(said) == bool(outcomes), name
        assert {column for column in frame if f"{column!r} (" in said} <= {*outcomes}, name
        assert not outcomes or not objection(frame, **roles, outcomes=outcomes), name
