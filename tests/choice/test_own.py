"""Each person's own weights, from the choice of rules to the report."""

import html
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lfir
from benchmarks.synthetic import people
from tests.choice.support import (
    QUICK,
    assert_explanation_adds_up,
    assert_sees_only_the_past,
    given_rules,
    log_loss,
)
from tests.support import discover, fit, run

MEANS = np.array([-0.5, 1.0, -1.0, 1.5])
SPREADS = np.array([1.0, 1.5, 0.0, 0.0])
NULL = people.NULL_COLUMNS


def planted(count, seed, means=MEANS, spreads=SPREADS):
    rng = np.random.default_rng(seed)
    weights = means + spreads * rng.normal(size=(count, 4))
    return people.acting(weights, 50, rng), weights


FRESH, FRESH_WEIGHTS = planted(100, seed=2)


def spreads_of(model):
    return {str(x): model.population.spreads.get(x.rule) for x in model.rules}


def discovered(model):
    return [str(rule) for rule in model.rules if not rule.rule.is_intercept]


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "run"
    fit(planted(200, seed=1)[0], **QUICK, run_dir=folder)
    return folder


def test_a_default_fit_finds_the_rules_their_means_and_spreads_and_each_persons_weights(own_run):
    model = lfir.load(own_run)
    weights = {str(rule).removesuffix(" <- true"): rule.weight for rule in model.rules}
    assert weights == pytest.approx(dict(zip(people.RULES, MEANS, strict=True)), abs=0.25)
    lasting = {text: x.lasting for text, x in spreads_of(model).items() if x}
    assert lasting == pytest.approx({"act <- true": 1.0, "act <- alarm": 1.5}, abs=0.25)
    table = model.people(FRESH).rename(index=int).sort_index()
    assert list(table) == list(map(str, model.rules))
    assert np.corrcoef(table["act <- alarm"], FRESH_WEIGHTS[:, 1])[0, 1] > 0.8
    assert model.metrics["test/log_loss"] < model.metrics["test/stranger_log_loss"] - 0.08


def test_predictions_see_only_the_past_and_explanations_add_up(own_run):
    model = lfir.load(own_run)
    assert_sees_only_the_past(model, FRESH)
    assert log_loss(model, FRESH.sample(frac=1, random_state=0)) == pytest.approx(
        log_loss(model, FRESH)
    )
    steps = assert_explanation_adds_up(model, FRESH)
    assert steps[0].weights != steps[-1].weights
    assert "This person's weights" in repr(model.explain(FRESH, episode=2))


def test_the_text_and_the_stored_file_hold_the_spreads_without_torch(own_run):
    model = lfir.load(own_run)
    text = (own_run / "rules.txt").read_text()
    expected = model.predict_proba(FRESH)
    pd.testing.assert_frame_equal(model.with_rules(text).predict_proba(FRESH), expected)
    for wrong in ("spread -1", "drift 1", "spreed 1", "spread"):
        with pytest.raises(lfir.InputError, match="line 1: write '# people: spread"):
            model.with_rules(f"1 act <- alarm  # people: {wrong}")
    FRESH.to_csv("fresh.csv", index=False)
    command = ["predict", f"--run_dir={own_run}", "--data.path=fresh.csv", "--output=p.csv"]
    code = f"import sys, lfir.cli; lfir.cli.main({command}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert pd.read_csv("p.csv").act.to_numpy() == pytest.approx(expected.act)
    stored = json.loads((own_run / "rules.json").read_text())
    stored["rules"][0]["spread"]["lasting"] = -1
    Path("rules.json").write_text(json.dumps(stored))
    with pytest.raises(lfir.InputError, match="not a complete rules file"):
        lfir.load("rules.json")


def test_the_report_gives_the_range_of_each_weight_that_differs(own_run):
    page = html.unescape((own_run / "report.html").read_text())
    assert re.search(
        r"On <code>act <- alarm</code>, two in three people have a weight from -0\.\d+ to \+2", page
    )
    assert "On <code>act <- busy" not in page


def test_people_who_are_alike_share_their_weights():
    assert discover(planted(100, 0, spreads=0 * SPREADS)[0], **people.COLUMNS).population is None


def test_a_rule_with_a_mean_of_zero_is_found_if_people_differ_on_it():
    frame, _ = planted(100, 0, means=0 * MEANS, spreads=np.array([0, 1.5, 0, 0]))
    model = discover(frame, **people.COLUMNS)
    assert discovered(model) == ["act <- alarm"]
    assert spreads_of(model)["act <- alarm"].lasting == pytest.approx(1.5, abs=0.4)


@pytest.mark.parametrize("seed", range(8))
def test_base_rates_that_differ_and_drift_are_no_habit_and_no_effect_of_noise(seed):
    model = discover(people.null_log(seed), **NULL)
    assert discovered(model) == []
    assert model.population


@pytest.mark.parametrize("how", ["same", "auto"])
def test_own_base_rates_are_not_pinned_on_noise_but_a_real_effect_is_found(how):
    frame = people.own_base_rates(300, 15, seed=0, effect=1.5)
    model = discover(frame, **people.COLUMNS, people=how)
    assert set(re.findall(r"\bs\d", model.to_text())) == {"s0"}
    assert (model.population is not None) == (how == "auto")


def test_with_the_same_weights_for_all_a_few_people_make_no_room_for_a_noise_column():
    model = discover(people.own_base_rates(30, 300, seed=6), **people.COLUMNS, people="same")
    assert not re.findall(r"\bs\d", model.to_text())
    assert "x > 0.5" in model.to_text()


def test_a_treatment_between_people_is_found_at_its_size():
    model = discover(people.null_log(3, effect=1.5), **NULL)
    (rule,) = (x for x in model.rules if not x.rule.is_intercept)
    assert "treated" in str(rule)
    assert abs(rule.weight) == pytest.approx(1.5, abs=0.4)


def test_drift_can_be_turned_off():
    frame = people.null_log(0)
    for drift in (True, False):
        model = discover(frame, **NULL, people="own", discover=False, drift=drift)
        assert any(x.drifting for x in model.population.spreads.values()) == drift


def test_people_can_differ_on_the_action_that_needs_no_intercept():
    rng = np.random.default_rng(0)
    person = np.arange(4000) // 40
    utility = rng.gumbel(size=(4000, 3))
    utility[:, 0] += rng.normal(1, 2, 100)[person]
    frame = pd.DataFrame({"person": person, "act": np.array([*"abc"])[utility.argmax(1)]})
    model = discover(frame, episode="person", action="act", people="own", discover=False)
    assert spreads_of(model)["a <- true"].lasting == pytest.approx(2, abs=0.4)
    assert len(model.population.spreads) == 1


def test_many_equally_likely_actions_are_predicted_no_worse_than_by_a_guess():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"person": np.arange(2800) // 20, "x": rng.normal(size=2800).round(2)})
    frame["act"] = [f"item{number}" for number in rng.integers(60, size=2800)]
    model = discover(frame[:400], episode="person", action="act")
    new = frame[400:][frame.act[400:].isin(frame.act[:400])]
    p = model.predict_proba(new)
    taken = p.to_numpy()[np.arange(len(new)), p.columns.get_indexer(new.act)]
    assert -np.log(taken).mean() < np.log(60) + 0.05


def test_given_rules_are_scored_with_the_same_model_of_people():
    model = fit(planted(80, 0)[0], **QUICK, rules=given_rules()["rules"], max_epochs=2)
    assert len(model.rules) == 4
    assert model.metrics["test/given_rules_log_loss"] == model.metrics["test/log_loss"]
    Path("two.txt").write_text("act <- alarm\nact <- asked and ready\n")
    fewer = fit(planted(80, 0)[0], **QUICK, rules="two.txt", max_epochs=2).metrics
    assert 0 < fewer["test/given_rules_log_loss"] - fewer["test/log_loss"] < 0.04


def test_auto_means_same_without_discovery_or_history_and_in_a_config_of_format_1():
    frame = people.kinds(60, 30, 0).frame
    assert discover(frame, **people.COLUMNS, **given_rules()).population is None
    assert discover(frame, **people.COLUMNS, history=False).population is None
    frame.to_csv("log.csv", index=False)
    assert fit("log.csv", **QUICK, max_epochs=1, run_dir="new").population
    config = Path("new/config.yaml").read_text()
    Path("old.yaml").write_text(re.sub(r"  people.*\n", "", config))
    run("fit", "--config=old.yaml", "--run_dir=old")
    assert lfir.load("old").population is None
