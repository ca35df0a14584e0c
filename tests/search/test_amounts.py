"""Doses and ordered levels as actions, from the file to the reward."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

import lfir
from benchmarks.amounts import REWARD, stated
from benchmarks.synthetic import dosing
from benchmarks.synthetic.dosing import COLUMNS, Protocol
from lfir.datamodules import TableData
from lfir.errors import InputError
from lfir.report.boosting import has_inputs
from tests.support import discover, fit, run

PROTOCOL = Protocol(rounded=0.4, spread=1.5)
WORDS = ["low", "middle", "high", "top"]


@pytest.fixture(scope="module")
def frame():
    return dosing.treat(PROTOCOL, 3, patients=200)


@pytest.fixture(scope="module")
def model(frame):
    return discover(frame, **COLUMNS)


def found(model):
    return {str(rule): rule.weight for rule in model.rules if not rule.rule.is_intercept}


def rated(seed, logits, rows=2400):
    """Choices among four levels, with logits (rows, 4) from the columns `x` and `flag`."""
    rng = np.random.default_rng(seed)
    x, flag = rng.uniform(-2, 2, rows).round(1), rng.integers(2, size=rows)
    level = (logits(x[:, None], flag[:, None], np.arange(4)) + rng.gumbel(size=(rows, 4))).argmax(1)
    return pd.DataFrame({"patient": np.arange(rows) // 8, "x": x, "flag": flag, "dose": level})


def rising(x, flag, level):
    return level * (0.8 * x + 0.7 * flag) - 0.3 * (level - 1.5) ** 2


def test_the_rules_state_a_protocols_numbers(model):
    assert set(found(model)) == {
        "dose <- steroids",
        "dose <- true per (glucose - 150)",
        "no_dose <- glucose <= 150",
    }
    assert list(stated(model, PROTOCOL).values()) == pytest.approx([1] * 7, abs=0.15)
    (spread,) = model.population.spreads.values()
    assert spread.lasting == pytest.approx(PROTOCOL.spread, rel=0.25)


def test_predictions_for_new_patients_are_close_and_calibrated(model):
    new = dosing.treat(PROTOCOL, 4).sample(frac=1, random_state=0)
    median, quantiles = model.predict(new), model.predict_quantiles(new)
    assert median.index.equals(new.index) and median.equals(quantiles[0.5].rename("dose"))
    assert abs(median - new.dose).mean() < 0.45 * abs(new.dose - new.dose.median()).mean()
    assert (new.dose < quantiles[0.1]).mean() < 0.11 < (new.dose <= quantiles[0.1]).mean()
    chances = model.predict_proba(new)
    assert chances.sum(axis=1).to_numpy() == pytest.approx(1)
    assert chances[["0", "10"]].mean().tolist() == pytest.approx(
        [(new.dose == dose).mean() for dose in (0, 10)], abs=0.025
    )


def test_a_prediction_never_sees_its_own_amount_or_a_later_one(model, frame):
    changed = frame.assign(dose=frame.dose.where(frame.hour < 9, 3.0))
    before, after = (model.predict_proba(x)[frame.hour <= 9] for x in (frame, changed))
    pd.testing.assert_frame_equal(before, after)


def test_a_model_survives_its_file_and_its_text(model, frame):
    model.save("rules.json")
    for again in (lfir.load("rules.json"), model.with_rules(model.to_text())):
        pd.testing.assert_frame_equal(again.predict_proba(frame), model.predict_proba(frame))


def test_an_explanation_adds_up_in_the_amounts_own_units(model, frame):
    explanation = model.explain(frame, episode=5)
    rows = frame[frame.patient == 5]
    chances = model.predict_proba(frame).loc[rows.index]
    for step, (index, row) in zip(explanation.steps, rows.iterrows(), strict=True):
        assert step.taken.probability == pytest.approx(chances.loc[index, f"{row.dose:g}"])
        parts = {part.rule: part.amount for part in step.taken.contributions}
        assert parts.get("dose <- steroids", 0) == pytest.approx(4 * row.steroids, abs=0.5)
        assert ("same_dose" in [score.head for score in step.scores]) == (row.hour > 0)
    assert "Expected" in explanation.to_html() and "a chance of" in repr(explanation)


@pytest.mark.parametrize("unit", [1e-4, 3, 1e5])
def test_the_unit_of_an_amount_does_not_matter(unit):
    frame = dosing.treat(Protocol(carried=0), 5, patients=60)
    model = discover(frame.assign(dose=frame.dose * unit), **COLUMNS, history=False)
    assert found(model)["dose <- steroids"] == pytest.approx(4 * unit, rel=0.1)
    assert len(found(model)) == 3


def test_an_amount_can_go_part_of_the_way_toward_an_outcome():
    rng = np.random.default_rng(0)
    guess, frames = rng.uniform(50, 250, 60).round(), []
    for hour in range(25):
        seen = (guess + rng.normal(0, 25, 60)).round()
        frames.append(
            pd.DataFrame({"patient": range(60), "hour": hour, "dose": guess, "seen": seen})
        )
        guess = (guess + 0.4 * (seen - guess) + rng.normal(0, 2, 60)).round()
    frame = pd.concat(frames, ignore_index=True)
    model = discover(frame, **COLUMNS, outcomes=["seen"])
    later = frame.hour > 0
    assert abs(model.predict(frame) - frame.dose)[later].mean() < 1.9
    Path("rules.txt").write_text("dose <- learned(seen, rate ?)")
    pinned = discover(
        frame.assign(dose=frame.dose.where(frame.hour > 14)),
        **COLUMNS,
        outcomes=["seen"],
        rules="rules.txt",
        discover=False,
    )
    (learned,) = (rule for rule in pinned.rules if rule.parameters)
    assert (learned.weight, learned.parameters[0].value) == pytest.approx((1, 0.4), abs=0.07)
    assert {"seen_value", "seen_error"} <= set(pinned.learned_values(frame))


def test_an_amount_without_a_cause_gets_no_rule():
    frame = dosing.treat(Protocol(threshold=0, slope=0, extra=0, carried=0, spread=1), 6, 100)
    assert not found(discover(frame, **COLUMNS))


def test_a_monotone_limit_holds_for_the_whole_amount(frame):
    model = fit(frame, **COLUMNS, falling={"dose": ["glucose"]}, max_epochs=2)
    one = frame[frame.hour == 0]
    medians = [model.predict(one.assign(glucose=level)) for level in (100, 200, 300)]
    assert (np.diff(medians, axis=0) <= 0).all() and "dose <- steroids" in found(model)


def test_pinned_levels_are_an_adjacent_category_logit():
    frame = rated(0, rising)
    Path("rules.txt").write_text("dose <- per x\ndose <- flag")
    options = {"episode": "patient", "action": "dose", "validation": 0, "test": 0}
    model = discover(frame, **options, rules="rules.txt", discover=False, l2=0)

    def loss(w):
        logits = np.outer(frame[["x", "flag"]] @ w[:2], range(4)) + np.r_[0, w[2:]]
        return -log_softmax(logits, axis=1)[frame.index, frame.dose].sum()

    weights = found(model)
    expected = minimize(loss, np.zeros(5)).x[:2]
    assert [weights["dose <- true per x"], weights["dose <- flag"]] == pytest.approx(expected, 1e-3)


def test_levels_in_words_get_rules_along_their_order():
    frame = rated(1, rising)
    frame["dose"] = np.array(WORDS)[frame.dose]
    model = discover(frame, episode="patient", action="dose", levels=WORDS)
    assert found(model) == pytest.approx({"dose <- true per x": 0.8, "dose <- flag": 0.7}, abs=0.12)
    ends = pd.DataFrame({"patient": [0, 1], "x": [-2, 2], "flag": [0, 1]})
    assert model.predict(ends).tolist() == ["low", "top"]
    assert model.predict_quantiles(ends, [0.99]).iloc[0, 0] in ("middle", "high")


def test_small_codes_still_get_rules_of_their_own():
    frame = rated(2, lambda x, flag, level: 2 * flag * (level == 1) + x * (level == 2))
    model = discover(frame.assign(dose=frame.dose + 1), episode="patient", action="dose")
    assert found(model) == pytest.approx({"`2` <- flag": 2, "`3` <- true per x": 1}, abs=0.2)
    assert model.predict(frame.assign(flag=1, x=0)).eq(2).all() and not model.graded


def test_several_columns_are_each_their_own_decision(frame, monkeypatch):
    monkeypatch.setattr("lfir.report.scores.has_inputs", has_inputs)
    rng = np.random.default_rng(0)
    level = np.digitize(frame.pulse + rng.logistic(0, 5, len(frame)), [78, 95])
    fluids = rng.random(len(frame)) < 0.2 + 0.5 * (frame.age > 70)
    frame.assign(sedation=np.array(WORDS)[level], fluids=1 * fluids).to_csv("log.csv", index=False)
    columns = ["--data.episode=patient", "--data.time=hour", "--data.action=[dose,sedation,fluids]"]
    options = ["--data.levels={sedation: [low, middle, high]}", "--trainer.max_epochs=2"]
    run("fit", "--config=table", "--data.path=log.csv", *columns, *options, "--run_dir=run")
    model = lfir.load("run")
    assert {"dose <- steroids", "fluids <- age > 70"} <= set(found(model))
    assert any(rule.startswith("sedation <- ") and "pulse" in rule for rule in found(model))
    assert 0.75 < model.metrics["test/coverage/dose"] < 0.85
    assert list(model.predict("log.csv")) == ["dose", "sedation", "fluids"]
    assert {"dose=0", "sedation=low", "fluids"} <= set(model.predict_proba("log.csv"))
    page = Path("run/report.html").read_text()
    for text in ("The mean dose", "The same as last time", "Gradient boosting", "no dose at all"):
        assert text in page
    run("predict", "--run_dir=run", "--output=out.csv")
    assert pd.read_csv("out.csv")["median dose"].tolist() == model.predict("log.csv").dose.tolist()


@pytest.mark.parametrize(("doses", "cost"), [(np.arange(5) * 2, 0.2), (np.arange(101), 0.02)])
def test_a_cost_per_unit_is_recovered(doses, cost):
    frame = dosing.far_sighted(cost, doses, 0, patients=500)
    model = fit(frame, **REWARD, max_epochs=4)
    paid = model.reward(pd.DataFrame({"patient": [0, 1], "severity": [2, 8]}))
    most = np.mean([*map(float, max(paid, key=lambda x: float(x.split()[0])).split(" to "))])
    assert paid["0"].tolist() == [0, 0] and len(model.reward_rules) == 2
    assert [paid.iloc[0].min(), paid.iloc[1].max()] == pytest.approx(
        [-most * cost, most * cost], 0.15
    )


def read(frame, **options):
    return TableData(frame, **COLUMNS | options).task.schema


def test_many_numbers_are_an_amount_only_if_they_behave_as_one():
    frame = dosing.treat(Protocol(), 7, patients=100)
    shuffled = frame.assign(dose=np.random.default_rng(0).permutation(99)[frame.dose.astype(int)])
    assert read(frame).amounts and read(shuffled, numeric=["dose"]).amounts
    assert read(shuffled).choices and read(frame, categorical=["dose"]).choices


def test_an_amount_is_read_alike_however_its_file_is_written():
    frame = dosing.treat(Protocol(step=0.5), 8, patients=40)
    frame.sample(frac=1, random_state=0).to_csv("log.csv", sep=";", decimal=",", index=False)
    assert read("log.csv").amounts == read(frame).amounts
    assert read(frame.astype({"dose": "float32"})).amounts == read(frame).amounts


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x.astype(str).replace("0.0", "none"), {}, "'none' is no amount. Write 0"),
        (lambda x: (x % 12).astype(str).replace("3.0", "held"), {}, "'held' is not a number"),
        (lambda x: x.clip(0, 1), {"levels": [0, 2]}, "'1' is not among --data.levels"),
        (lambda x: x, {"levels": {"does": [0, 1]}}, "Did you mean 'dose'"),
        (lambda x: x, {"people": "kinds"}, "'dose' is an amount"),
    ],
)
def test_what_cannot_be_read_as_an_amount_is_refused(change, options, message):
    frame = dosing.treat(Protocol(step=0.25), 9, patients=40)
    with pytest.raises(InputError, match=message):
        fit(frame.assign(dose=change(frame.dose)), **COLUMNS, **options)
