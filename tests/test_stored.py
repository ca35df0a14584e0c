"""Runs that earlier releases wrote still open, whole."""

import math
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lfir
from tests.planning import courier
from tests.support import refusal, run

FOLDER = Path(__file__).parent / "stored"
STORED = sorted(FOLDER.glob("format?"))


@pytest.mark.parametrize("version", STORED, ids=lambda path: path.name)
def test_a_stored_run_predicts_as_it_did_and_resumes(version):
    shutil.copytree(version, ".", dirs_exist_ok=True)
    expected = pd.read_csv("expected.csv")
    for path in ("run", "run/checkpoints/last.ckpt"):
        model = lfir.load(path)
        for copy in (model, model.with_rules(Path("run/rules.txt").read_text())):
            rewards = copy.reward("log.csv").add_prefix("reward_")
            pd.testing.assert_frame_equal(copy.predict_proba("log.csv").join(rewards), expected)
    facts = lfir.load("relational.json")
    assert facts.action_probabilities(["at(a)", "target(b)"], ["go(b)", "go(c)"])["go(b)"] > 0.9
    named = lfir.load("named.json")
    p = named.action_probabilities(["colour(a,red)", "colour(b,tan)"], ["take(a)", "take(b)"])
    assert p["take(a)"] == pytest.approx(1 / (1 + math.exp(-2.5)))
    run("fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trainer.max_epochs=3")
    assert lfir.load("run").reward_rules


@pytest.mark.parametrize(
    ("version", "name"),
    [
        *((2, x) for x in ("kinds", "reader", "long", "wide", "events")),
        *((3, x) for x in ("own", "reader", "amounts")),
    ],
)
def test_a_stored_model_of_each_shape_predicts_as_it_did(version, name):
    folder = FOLDER / f"format{version}_models"
    found = lfir.load(folder / f"{name}.json").predict_proba(folder / f"{name}.csv")
    expected = pd.read_csv(folder / f"{name}_expected.csv")
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected)


def test_stored_planning_rules_still_solve():
    Path("p.pddl").write_text(courier.problem(6, 99)[0])
    model = lfir.load(FOLDER / "format2_models/courier.json")
    assert lfir.solve(model, "p.pddl", first_plan=True).rules_alone


@pytest.fixture
def backbone_run(monkeypatch):
    """A table's run of format 1, whose trajectory reader is in `narrow.py`."""
    shutil.copytree(FOLDER / "format1_backbone", ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("narrow", None)


def predicts_tests_repeats_and_resumes(capsys):
    run("predict", "--run_dir=run", "--output=p.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), pd.read_csv("expected.csv"))
    stored = lfir.load("run")
    run("test", "--run_dir=run")
    assert f"{stored.metrics['test/log_loss']:.4g}" in capsys.readouterr().out
    learner = lfir.RuleLearner.load_from_checkpoint("run/checkpoints/last.ckpt")
    assert learner.model.to_text() == stored.to_text()
    run("fit", "--config=run/config.yaml", "--run_dir=again", "--trainer.max_epochs=4")
    run("fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trainer.max_epochs=4")
    for name in ("again", "run"):
        assert lfir.load(name).metrics["test/log_loss"] < stored.metrics["test/log_loss"] + 0.1
    return learner


def test_a_stored_world_run_still_works(capsys):
    shutil.copytree(FOLDER / "format1_world", ".", dirs_exist_ok=True)
    learner = predicts_tests_repeats_and_resumes(capsys)
    assert learner.hparams.trajectory_reader["init_args"] == {"width": 4, "blocks": 2}


def test_a_stored_run_with_its_own_backbone_still_works(backbone_run, capsys):
    with pytest.raises(lfir.InputError, match=r"Import narrow\.NarrowReader first"):
        lfir.RuleLearner.load_from_checkpoint("run/checkpoints/last.ckpt")
    assert "narrow" not in sys.modules
    learner = predicts_tests_repeats_and_resumes(capsys)
    assert learner.generator.trajectory_reader.squeeze.out_features == 3


def test_a_run_without_a_stored_split_refuses_other_data(backbone_run, capsys):
    frame = pd.read_csv("log.csv")
    frame.drop(columns="pulse").to_csv("log.csv", index=False)
    assert "'pulse' is gone" in refusal(capsys, "fit", "--ckpt_path=run/checkpoints/last.ckpt")
    pd.concat([frame, frame.assign(patient=frame.patient + 100)]).to_csv("log.csv", index=False)
    assert "which were held out" in refusal(capsys, "test", "--run_dir=run")
    shutil.rmtree("run/checkpoints")
    assert "which were held out" in refusal(capsys, "test", "--run_dir=run")
    frame.to_csv("log.csv", index=False)
    run("test", "--run_dir=run")


def test_stored_rewards_keep_their_goal_and_the_moves_that_were_seen():
    folder = FOLDER / "format2_models"
    players = lfir.load(folder / "players.json")
    before, after = (["goal_on(a,p)", f"on(a,{peg})", "on(b,q)", "goal_on(b,q)"] for peg in "rp")
    assert players.goal_lines() == ["@goal <- forall Z: forall W: on(Z, W) -> goal_on(Z, W)"]
    assert players.transition_reward(before, "move(a,p)", after) > 3.88
    table = lfir.load(folder / "support.json")
    states = pd.DataFrame({"lit": [0, 1]})
    assert table.reward(states).to_numpy().tolist() == [[0.5, 0, 0], [1.5, 1, 0]]
    planned = table.plan(states, np.tile(np.eye(2), (3, 1, 1)))
    assert planned.idxmax(axis=1).tolist() == ["call", "go"]
