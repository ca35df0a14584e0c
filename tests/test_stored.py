"""Runs that earlier releases wrote still open, whole."""

import math
import shutil
from pathlib import Path

import pandas as pd
import pytest

import lfir
from tests.support import run

STORED = sorted((Path(__file__).parent / "stored").iterdir())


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
