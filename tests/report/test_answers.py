"""Estimates, effects of columns, comparisons, named kinds and simulations."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar

import lfir
from benchmarks.answers import pinned
from benchmarks.synthetic import choosers, dosing
from lfir.errors import InputError
from lfir.training import callbacks
from tests.support import discover, fit, refusal, run

FLAGS = ["--config=table", "--data.path=log.csv", "--data.episode=person", "--data.action=action"]
STRATEGIES = """
kind stubborn:
    left <- true
kind win-stay, lose-shift:
    choose(X) <- previously(action = X and won)
    -1 choose(X) <- previously(action = X and not won)
kind guessing:
"""


@pytest.fixture(scope="module")
def log():
    return choosers.choose(0, people=80, steps=80)


@pytest.fixture(scope="module")
def model(log):
    return pinned(log[0], choosers.RULES)


def name(model, rule):
    return model.to_frame().query("rule == @rule").index[0]


def test_one_weight_has_its_rules_interval_and_a_ratio_fiellers(model):
    for number, rule in enumerate(model.rules, 1):
        found = model.estimate(f"w{number}").iloc[0]
        assert [*found] == pytest.approx([rule.weight, rule.standard_error, *rule.interval], 1e-5)
    a, b = (name(model, f"take <- per {x}") for x in ("loss", "gain"))
    ratio = model.estimate(f"-{a} / {b}").iloc[0]
    assert ratio.low < -choosers.LOSS / choosers.GAIN < ratio.high
    # At either end of Fieller's interval, the matching contrast just reaches 0.
    assert model.estimate(f"-{a} - {ratio.low} * {b}").low.item() == pytest.approx(0, abs=1e-5)
    assert model.estimate(f"-{a} - {ratio.high} * {b}").high.item() == pytest.approx(0, abs=1e-5)
    assert model.estimate(f"1 / ({b} - {model.estimate(b).estimate.item()})").high.item() == np.inf


def test_a_contrasts_error_is_that_of_a_model_that_has_it_as_a_weight(log):
    frame = log[0].eval("both = gain + loss")
    plain = discover_same(frame, "take <- per gain\ntake <- per loss")
    other = discover_same(frame, "take <- per both\ntake <- per loss")
    contrast = f"{name(plain, 'take <- per loss')} - {name(plain, 'take <- per gain')}"
    expected = other.estimate(name(other, "take <- per loss")).to_numpy()
    assert plain.estimate(contrast).to_numpy() == pytest.approx(expected, rel=0.05)


def discover_same(frame, rules):
    Path("rules.txt").write_text(rules)
    return discover(frame, **choosers.COLUMNS, rules="rules.txt", discover=False, test=0)


def test_estimates_survive_the_models_file(model, log):
    model.save("rules.json")
    for options in ({}, {"people": log[0]}):
        found = lfir.load("rules.json").estimate("w2 / w3", **options)
        pd.testing.assert_frame_equal(found, model.estimate("w2 / w3", **options))
    assert model.with_rules(model.to_text()).estimate("w2 / w3").error.isna().all()


@pytest.mark.parametrize(
    "text", ["w9", "w1 +", "__import__('os')", "w1.real", "2", "w1 if w2 else 0"]
)
def test_an_expression_is_never_run(model, text):
    with pytest.raises(InputError, match="Use w1 to w4"):
        model.estimate(text)


def test_each_person_gets_their_own_weight_in_order_of_appearance(model, log):
    frame, own = log
    backward = frame.sort_values("person", ascending=False, kind="stable")
    found = model.estimate(name(model, "take <- per gain"), people=backward)
    assert list(found.index) == [str(x) for x in range(79, -1, -1)]
    assert np.corrcoef(found.estimate, own[::-1])[0, 1] > 0.7
    assert 0.87 < ((found.low < own[::-1]) & (own[::-1] < found.high)).mean() < 1
    assert found.error.mean() < 0.75 * choosers.SPREADS[1]


def test_groups_of_people_are_compared(model, log):
    frame = log[0].assign(gain=lambda x: x.gain / (1 + x.female))  # Women's weight doubles.
    found = model.estimate(name(model, "take <- per gain"), people=frame, by="female")
    assert list(found.index) == ["0", "1", "(1) - (0)"]
    assert ((found.low < [0.8, 1.6, 0.8]) & (found.high > [0.8, 1.6, 0.8])).all()
    assert found.low.iloc[2] > 0
    with pytest.raises(InputError, match="'loss' changes within a person"):
        model.estimate("w1", people=frame, by="loss")


def test_a_column_does_not_borrow_the_effect_of_one_without_a_rule():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=4000)
    frame = pd.DataFrame({"person": np.arange(4000) // 5, "cause": cause.round(2)})
    frame["bystander"] = 1 * (cause + rng.normal(size=4000) > 0)
    frame["ward"] = rng.choice(["a", "a", "b", "c"], 4000)
    logits = np.outer(0.8 * cause + 0.6 * (frame.ward == "c"), [0, 0, 1]) + rng.gumbel(
        size=(4000, 3)
    )
    frame["action"] = np.array(["wait", "test", "treat"])[logits.argmax(1)]
    model = discover_same(frame, "")
    bystander, cause = (model.effect(frame, x).loc["treat"] for x in ("bystander", "cause"))
    assert abs(bystander.estimate) < 3 * bystander.error < 0.3 and cause.low < 0.8 < cause.high
    assert model.effect(frame, "bystander", ignore="cause").low["treat"] > 0.5
    wards = model.effect(frame, "ward").query("change == 'c, against a'")
    assert wards.low["treat"] < 0.6 < wards.high[
        "treat"
    ] and wards.mean_change.sum() == pytest.approx(0)
    rates = (frame.action == "treat").groupby(frame.ward).mean()
    assert wards.mean_low["treat"] < rates["c"] - rates["a"] < wards.mean_high["treat"]
    with pytest.raises(InputError, match="Did you mean 'ward'"):
        model.effect(frame, "wards")


def test_a_column_is_not_adjusted_for_its_own_details():
    rng = np.random.default_rng(0)
    shown, score = rng.integers(2, size=3000), rng.integers(1, 7, 3000)
    frame = pd.DataFrame({"person": np.arange(3000) // 5, "shown": shown, "score": shown * score})
    frame["action"] = np.where(rng.logistic(0.5 * shown * (score - 3.5)) > 0, "take", "leave")
    found = discover_same(frame, "take <- per score\ntake <- shown").effect(frame, "shown")
    assert abs(found.mean_change["take"]) < 0.04


def test_a_columns_effect_on_an_amount_is_in_its_units():
    frame = dosing.treat(dosing.Protocol(), 0, patients=80)
    found = discover(frame, **dosing.COLUMNS).effect(frame, "steroids").loc["dose"]
    assert found.low < 4 < found.high < 4.5 and found.mean_change == pytest.approx(found.estimate)


def test_a_comparison_is_a_paired_t_test(model):
    frame = choosers.choose(1, people=20, steps=30)[0]
    other = model.with_rules("0.8 take <- per gain")

    def losses(one):
        p = one.predict_proba(frame)
        return (
            (-np.log(np.where(frame.action == "take", p["take"], p["leave"])))
            .reshape(20, 30)
            .mean(1)
        )

    found = lfir.compare(model, other, frame).iloc[0]
    expected = stats.ttest_rel(losses(model), losses(other))
    assert (found.p, found.low, found.high) == pytest.approx(
        [expected.pvalue, *expected.confidence_interval()]
    )
    assert found.better == "model" and lfir.compare(model, model, frame).better.item() == "neither"


def test_runs_are_compared_on_the_people_that_both_held_out(log, capsys):
    log[0].to_csv("log.csv", index=False)
    for folder, rules, share in (("a", choosers.RULES, 0.3), ("b", "take <- senior", 0.2)):
        Path("rules.txt").write_text(rules)
        pins = ["--model.rules=rules.txt", "--model.discover=false", f"--data.test={share}"]
        run("fit", *FLAGS, *pins, f"--run_dir={folder}")
    run("compare", "a", "b", "--output=out.csv")
    assert "a predicts better" in capsys.readouterr().out
    row = pd.read_csv("out.csv").iloc[0]
    assert row.people == 16 and row.other_loss == pytest.approx(
        lfir.load("b").metrics["test/log_loss"]
    )
    assert "two different runs" in refusal(capsys, "compare", "a", "a")
    assert pd.read_csv("a/rules.csv").estimate.tolist() == [x.weight for x in lfir.load("a").rules]
    assert not pd.read_csv("a/effects.csv", index_col="column").has_rule["female"].any()
    drawn = [ElementTree.parse(x).getroot().tag for x in Path("a/pictures").iterdir()]
    assert len(drawn) > 3 and set(drawn) == {"{http://www.w3.org/2000/svg}svg"}


def players(shares, slip=0.1, people=120, steps=25):
    """Stubborn, win-stay lose-shift and guessing players."""
    rng = np.random.default_rng(0)
    rows = []
    for person, kind in enumerate(rng.choice(3, people, p=shares)):
        side = won = None
        for _ in range(steps):
            wanted = [0, side if won or side is None else 1 - side, None][kind]
            side = rng.integers(2) if wanted is None else wanted ^ (rng.random() < slip)
            won = rng.random() < 0.6
            rows.append((person, kind, ["left", "right"][side], int(won)))
    return pd.DataFrame(rows, columns=["person", "kind", "action", "won"])


@pytest.fixture(scope="module")
def strategists(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("kinds"), players([0.3, 0.5, 0.2])
    (folder / "kinds.txt").write_text(STRATEGIES)
    options = {"outcomes": "won", "ignore": "kind", "test": 0, "kinds": folder / "kinds.txt"}
    return fit(frame, **choosers.COLUMNS, **options, run_dir=folder / "run"), frame, folder / "run"


def test_named_kinds_have_the_shares_of_a_plain_em(strategists):
    model, frame, folder = strategists
    before = frame.groupby("person").shift()
    shifted = ((frame.action == before.action) == (before.won == 1))[before.won.notna()]
    kept = [x.groupby(frame.person) for x in (frame.action == "left", shifted)]

    def em(slip):
        own = [
            (1 - slip) ** x.sum() * slip ** (x.size() - x.sum()) * 0.5 ** (25 - x.size())
            for x in kept
        ]
        likelihood, shares = np.column_stack([*own, np.full(120, 0.5**25)]), np.ones(3) / 3
        for _ in range(300):
            shares = (likelihood * shares / (likelihood @ shares)[:, None]).mean(0)
        return -np.log(likelihood @ shares).sum(), shares

    expected = em(minimize_scalar(lambda x: em(x)[0], bounds=(0.01, 0.4), method="bounded").x)[1]
    found = model.shares(frame)
    assert found.estimate.to_numpy() == pytest.approx(expected, abs=1e-3)
    assert model.population.shares == pytest.approx(expected, abs=1e-3)
    assert ((found.low < [0.3, 0.5, 0.2]) & (found.high > [0.3, 0.5, 0.2])).all()
    assert (found.high - found.low).max() < 0.22
    by_kind = model.shares(frame, by="kind")
    assert by_kind.high["0", "stubborn"] == pytest.approx(1) and by_kind.low["0", "guessing"] == 0
    for again in (lfir.load(folder), model.with_rules(model.to_text())):
        people = again.people(frame).loc[[str(x) for x in range(120)]]
        assert (people.kind == found.index[frame.kind[::25]]).mean() > 0.9
        assert people.filter(like="chance of").sum(axis=1).to_numpy() == pytest.approx(1)
    assert "win-stay, lose-shift</td>" in (folder / "report.html").read_text().split("<nav>")[0]


def test_a_number_of_kinds_is_kept(strategists):
    frame = strategists[1].drop(columns="kind")
    model = fit(frame, **choosers.COLUMNS, outcomes="won", kinds=2, max_epochs=2)
    assert list(model.shares(frame).index) == ["kind 1", "kind 2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("kind a:\nleft <- true", "two kinds or more"), ("kind a:\nkind b:\nlfet <- true", "line 3")],
)
def test_a_fault_in_the_kinds_is_placed(strategists, text, message):
    Path("kinds.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        fit(strategists[1], **choosers.COLUMNS, outcomes="won", kinds="kinds.txt")


def test_simulated_players_stay_and_shift_at_the_planted_rates(strategists):
    stay, shift = np.log(0.9 / 0.1), np.log(0.7 / 0.3)
    model = strategists[0].with_rules(
        f"{stay} choose(X) <- previously(action = X and won)\n"
        f"{-shift} choose(X) <- previously(action = X and not won)"
    )
    design, rng, calls = (
        pd.DataFrame({"person": np.arange(300).repeat(30)}),
        np.random.default_rng(0),
        [],
    )

    def pay(row):
        calls.append(row.name)
        return {"won": rng.random() < (0.8 if row.action == "left" else 0.3)}

    found = model.simulate(design, outcomes=pay)
    before = found.groupby("person").shift()
    stayed = (found.action == before.action).groupby(before.won).mean()
    assert stayed.tolist() == pytest.approx([0.3, 0.9], abs=0.02)
    assert found.groupby("action").won.mean().tolist() == pytest.approx([0.8, 0.3], abs=0.03)
    assert sorted(calls) == list(design.index) and [x for x in calls if x < 30] == list(range(30))
    with pytest.raises(InputError, match="The rules read 'won'"):
        model.simulate(design)


def test_a_simulation_ignores_the_real_choices_and_draws_new_people(model, log):
    frame = log[0]
    found = model.simulate(frame, seed=1)
    pd.testing.assert_frame_equal(found, model.simulate(frame.assign(action="take"), seed=1))
    assert not found.equals(model.simulate(frame, seed=2))
    real, made = ((x.action == "take").groupby(x.person).mean().std() for x in (frame, found))
    assert made == pytest.approx(real, rel=0.3)


def test_amounts_and_long_tables_are_simulated_from_their_own_past():
    frame = dosing.treat(dosing.Protocol(carried=0.4), 1, patients=100)
    found = discover(frame, **dosing.COLUMNS).simulate(frame)
    kept = [(x.dose == x.groupby("patient").dose.shift()).mean() for x in (found, frame)]
    assert kept[0] == pytest.approx(kept[1], abs=0.04)
    assert found.dose.mean() == pytest.approx(frame.dose.mean(), rel=0.1)

    long = pd.MultiIndex.from_product(
        [range(60), range(20), [*"abc"]], names=["person", "t", "shop"]
    )
    long = long.to_frame(index=False).assign(chosen=lambda x: 1 * (x.shop == "a"))
    Path("rules.txt").write_text("")
    columns = {"episode": "person", "time": "t", "action": "chosen", "alternative": "shop"}
    model = discover(long, **columns, rules="rules.txt", discover=False)
    found = model.with_rules(f"{np.log(8)} choose(X) <- previously(chosen(X))").simulate(long)
    visits = found[found.chosen == 1]
    assert len(visits) == 1200 and found.chosen.isin([0, 1]).all()
    loyal = (visits.shop == visits.groupby("person").shop.shift())[visits.t > 0]
    assert loyal.mean() == pytest.approx(0.8, abs=0.04)


def test_the_first_screen_needs_no_notation_and_a_dozen_people_show_their_spread():
    frame = players([0.3, 0.7, 0], people=12, steps=150).drop(columns="kind")
    fit(frame, **choosers.COLUMNS, outcomes="won", run_dir="run")
    page = Path("run/report.html").read_text()
    first = re.sub("<[^>]*>", " ", page[page.index("<body>") : page.index("<nav>")])
    assert "They tend" in first or "They favour" in first
    assert not re.search(r"\bX\b|`|--|Why\?", first)
    assert "Standard deviation between people" in page and "repeating the last choice" in page


def test_a_notebook_shows_a_long_fits_rules_in_one_place(monkeypatch, log):
    shown = []
    handle = SimpleNamespace(update=lambda content, **_: shown.append(content["text/plain"]))
    display = SimpleNamespace(display=lambda content, **_: handle.update(content) or handle)
    shell = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None))
    with monkeypatch.context() as patch:
        patch.setattr(callbacks, "sys", SimpleNamespace(modules={"IPython": shell}))
        patch.setitem(sys.modules, "IPython.display", display)
        patch.setattr(callbacks, "_PATIENCE", 0)
        fit(log[0][:2000], **choosers.COLUMNS, max_epochs=2)
    assert shown[1].startswith("Round 2") and "per loss" in shown[1] and shown[-1] == ""
