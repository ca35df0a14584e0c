import json
import subprocess
import sys
import warnings
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
import torch

import lfir
from benchmarks.synthetic import tables
from lfir.datamodules.facts.records import step_of
from lfir.logic.formula import Action, Rule, scope_of
from lfir.logic.printing import define_long_parts
from lfir.logic.weighted import WeightedRule
from lfir.model import Model
from tests.support import SCHEMA, fit, random_formula, random_scenes

FRAME = tables.planted(200, seed=5, useless=2).frame


def random_model(seed):
    rng, actions = Random(seed), [Action(*item) for item in SCHEMA.actions.items()]
    rules = [Rule(action, random_formula(rng, scope_of(action))) for action in actions * 2]
    weighted = [WeightedRule(rule, rng.gauss(0, 2)) for rule in rules]
    return Model(SCHEMA, weighted, definitions=define_long_parts(rules, {}, ()))


@pytest.mark.parametrize("seed", range(10))
def test_contributions_add_up_and_text_changes_no_prediction(seed):
    model = random_model(seed)
    model.save("model.json")
    steps = [step_of(scene, "abcd", SCHEMA) for scene in random_scenes(seed, steps=15)]
    records = [
        {"episode": 0, "facts": s.facts, "legal": s.legal, "action": s.legal[-1]} for s in steps
    ]
    for step, told in zip(steps, model.explain(records).steps, strict=True):
        p = model.action_probabilities(step.facts, step.legal)
        for copy in (model.with_rules(model.to_text()), lfir.load("model.json")):
            assert copy.action_probabilities(step.facts, step.legal) == p
        choices = [choice for choice in (told.taken, told.runner_up) if choice]
        sums = [sum(part.amount for part in choice.contributions) for choice in choices]
        assert sums == pytest.approx([choice.logit for choice in choices])
        assert sums[0] - sums[-1] == pytest.approx(
            np.log(p[choices[0].action] / p[choices[-1].action])
        )


def test_table_contributions_add_up_and_name_the_values(planted_model):
    model = planted_model.with_rules(
        tables.PLANTED + "0.013 treat <- rising(lactate) per (age - 60)"
    )
    p, rows = model.predict_proba(FRAME), FRAME[FRAME.patient == 3]
    pd.testing.assert_frame_equal(
        model.with_rules(model.to_text()).predict_proba(FRAME), p, check_exact=True
    )
    explanation = model.explain(FRAME, episode=3)
    for row, step in zip(rows.itertuples(), explanation.steps, strict=True):
        logit = np.log(p[row.action][row.Index] / p["wait"][row.Index])
        assert sum(part.amount for part in step.taken.contributions) == pytest.approx(logit)
    low = FRAME[(FRAME.pressure <= 95) & (FRAME.action == "fluids")].iloc[0]
    assert f"pressure <= 95 [{low.pressure:g}]" in str(model.explain(FRAME, low.patient))


def test_written_rules_reproduce_an_independent_policy_in_the_frames_own_order(planted_model):
    shuffled = FRAME.sample(frac=1, random_state=0)
    found = planted_model.with_rules(tables.PLANTED).predict_proba(shuffled)
    pd.testing.assert_frame_equal(
        found, tables.planted(200, seed=5, useless=2).policy.loc[shuffled.index]
    )


def test_the_most_surprising_decisions_come_first(planted_model):
    p = planted_model.predict_proba(FRAME)
    chances = sorted(p[action][row] for row, action in FRAME.action.items())
    told = planted_model.explain(FRAME, surprising=4).steps
    assert [step.taken.probability for step in told] == pytest.approx(chances[:4])


def test_unseen_categories_and_missing_columns_are_handled_or_named(planted_model):
    model = planted_model.with_rules(tables.PLANTED)
    with pytest.warns(UserWarning, match="unseen value.*'moon'"):
        unseen = model.predict_proba(FRAME.assign(ward="moon").drop(columns="noise0"))
    pd.testing.assert_frame_equal(unseen, model.predict_proba(FRAME.assign(ward="medical")))
    with pytest.raises(lfir.InputError, match="no column 'lactate'"):
        model.predict_proba(FRAME.drop(columns="lactate"))
    undecided = FRAME.assign(action=FRAME.action.where(FRAME.hour < 19))
    pd.testing.assert_frame_equal(model.predict_proba(undecided), model.predict_proba(FRAME))


def test_yes_no_columns_are_separate_decisions():
    frame = tables.planted(3000, 0, useless=0).frame
    frame = frame.assign(a=frame.pressure <= 100, b=np.where(frame.age > 60, "yes", "no")).drop(
        columns="action"
    )
    with warnings.catch_warnings(action="error", category=UserWarning):  # Determined, but no leak.
        model = lfir.fit(frame, episode="patient", time="hour", action=["a", "b"], max_epochs=2)
    assert (
        (model.predict_proba(frame) > 0.5) == np.c_[frame.a, frame.b == "yes"]
    ).mean().min() > 0.99
    assert list(Path().iterdir()) == []
    assert len(model.explain(frame, 0, trees=2).trees) == 2


def test_a_wrong_option_gets_the_nearest_name():
    with pytest.raises(lfir.InputError, match="Did you mean 'max_rules'"):
        fit(FRAME, **tables.COLUMNS, max_rule=3)


def test_loading_and_predicting_import_neither_lightning_nor_torch(planted_run):
    code = (
        "import sys, lfir; lfir.load(sys.argv[1]).predict_proba(sys.argv[2]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, planted_run, planted_run.parent / "log.csv"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"lightning", "torch", "numba", "scipy.stats"} & set(modules)


def test_a_newer_or_damaged_file_is_refused(planted_run):
    text = (planted_run / "rules.json").read_text()
    Path("new.json").write_text(json.dumps(json.loads(text) | {"format_version": 99}))
    Path("cut.json").write_text(text[:100])
    for name, message in (("new.json", "Upgrade lfir"), ("cut.json", "not a complete rules file")):
        with pytest.raises(lfir.InputError, match=message):
            lfir.load(name)


def test_loading_a_checkpoint_runs_no_code():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    torch.save({"lfir": Trap()}, "trap.ckpt")
    with pytest.raises(lfir.InputError, match="not an lfir checkpoint"):
        lfir.load("trap.ckpt")
    assert not Path("sprung").exists()
