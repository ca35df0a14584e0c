"""Kinds of people, from the fit to the report."""

import html
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightning.pytorch import Trainer

import lfir
from benchmarks.synthetic import people
from lfir.datamodules import FactsData, TableData
from lfir.search.settings import SearchSettings
from tests.choice.support import (
    FLAGS,
    assert_explanation_adds_up,
    assert_sees_only_the_past,
    given_rules,
    log_loss,
)
from tests.support import fit, run

FRESH = people.kinds(100, 50, seed=2)


def test_a_fit_finds_the_rules_the_kinds_and_who_is_of_which(kinds_run):
    model = lfir.load(kinds_run)
    assert {str(rule).removesuffix(" <- true") for rule in model.rules} == set(people.RULES)
    differing = {str(r) for r in model.rules if r.rule in model.population.deviations}
    assert differing == {"act <- true", "act <- alarm"}
    assert model.population.shares == pytest.approx(people.SHARES, abs=0.08)
    table = model.people(FRESH.frame).rename(index=int).sort_index()
    assert list(table) == ["kind", *map(str, model.rules), *(f"chance of kind {x}" for x in "123")]
    assert (table.kind - 1 == FRESH.kind).mean() > 0.9
    assert (table["act <- alarm"] - people.KINDS[FRESH.kind, 1]).abs().mean() < 0.35
    assert model.metrics["test/log_loss"] < model.metrics["test/stranger_log_loss"] - 0.08


def test_a_stranger_gets_the_mean_policy_and_later_steps_see_only_earlier_ones(kinds_run):
    model = lfir.load(kinds_run)
    frame = pd.read_csv(kinds_run.parent / "log.csv")
    frame = frame.iloc[TableData(frame, **people.COLUMNS).task.part("test").row]
    alone = log_loss(model, frame.assign(person=range(len(frame))))
    assert model.metrics["test/stranger_log_loss"] == pytest.approx(alone)
    assert model.metrics["test/log_loss"] == pytest.approx(log_loss(model, frame))
    assert_sees_only_the_past(model, FRESH.frame)
    shuffled = FRESH.frame.sample(frac=1, random_state=0)
    assert log_loss(model, shuffled) == pytest.approx(log_loss(model, FRESH.frame))
    unlabelled = model.predict_proba(FRESH.frame.drop(columns="act"))
    strangers = model.predict_proba(FRESH.frame.assign(person=range(len(FRESH.frame))))
    pd.testing.assert_frame_equal(unlabelled, strangers)


def test_kinds_survive_the_text_and_predict_without_torch(kinds_run):
    model = lfir.load(kinds_run)
    text = (kinds_run / "rules.txt").read_text()
    expected = model.predict_proba(FRESH.frame)
    pd.testing.assert_frame_equal(model.with_rules(text).predict_proba(FRESH.frame), expected)
    with pytest.raises(lfir.InputError, match=r"line 2: 4 number\(s\) for 3 kinds"):
        model.with_rules(text.replace("# by kind:", "# by kind: 1", 1))
    FRESH.frame.to_csv("fresh.csv", index=False)
    command = ["predict", f"--run_dir={kinds_run}", "--data.path=fresh.csv", "--output=p.csv"]
    code = f"import sys, lfir.cli; lfir.cli.main({command}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert pd.read_csv("p.csv").act.to_numpy() == pytest.approx(expected.act)


def test_explain_shows_the_weights_moving_and_adds_up(kinds_run):
    model = lfir.load(kinds_run)
    steps = assert_explanation_adds_up(model, FRESH.frame)
    assert list(steps[0].person.values()) == pytest.approx(model.population.shares, abs=1e-6)
    assert steps[-1].person[f"kind {FRESH.kind[2] + 1}"] > 0.9
    assert abs(steps[-1].weights["act <- alarm"] - steps[0].weights["act <- alarm"]) > 0.5
    assert "kind 3" in model.explain(FRESH.frame, episode=2).to_html()


def test_the_report_describes_the_kinds_and_where_they_differ(kinds_run):
    page = html.unescape((kinds_run / "report.html").read_text())
    share = lfir.load(kinds_run).population.shares[0]
    shown = re.search(r"<td>kind 1</td><td>(\d+)%</td>", page)
    assert int(shown[1]) == pytest.approx(100 * share, abs=3)
    weights = page.partition("Each kind's weights")[2].partition("</details>")[0]
    assert "act <- alarm" in weights and "act <- busy" not in weights
    assert "Log loss for a stranger" in page
    assert "<th>kind 3" in page


def test_the_terminal_describes_a_small_kind_which_the_report_hides(capsys):
    weights = people.KINDS[[0] * 34 + [1] * 6]
    frame = people.acting(weights, 80, np.random.default_rng(0))
    frame.to_csv("log.csv", index=False)
    flags = [f"--model.{name}={value}" for name, value in given_rules().items()]
    run("fit", *FLAGS, "--data.path=log.csv", *flags, "--model.people=kinds", "--run_dir=run")
    assert re.search(r"Kind 2 \(1\d% of people\)", capsys.readouterr().out)
    page = Path("run/report.html").read_text()
    assert "<th>kind 1" in page
    assert "<th>kind 2" not in page


def test_people_who_are_alike_are_one_kind():
    frame = people.kinds(100, 30, 0, people.KINDS[:1]).frame
    with pytest.warns(UserWarning, match="favours one kind"):
        model = lfir.fit(frame, **people.COLUMNS, **given_rules(), people="kinds")
    assert model.population is None
    assert set(model.people(frame).kind) == {1}


def test_kinds_in_a_relational_log_are_told_across_episodes():
    rng = np.random.default_rng(0)
    facts = ["red(a)", "blue(b)"]
    legal = ["take(a)", "take(b)"]
    records = [
        {"episode": f"{who}-{step // 5}", "group": f"p{who}", "facts": facts, "legal": legal}
        | {"action": legal[(who + (rng.random() < 0.1)) % 2]}
        for who in range(40)
        for step in range(15)
    ]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, records)))
    search = SearchSettings(edits=30, proposals=8)
    learner = lfir.RuleLearner(search=search, uniform=True, people="kinds")
    Trainer(max_epochs=1, barebones=True).fit(
        learner, datamodule=FactsData("log.jsonl", objects=[])
    )
    kind = learner.model.people(records).kind
    assert kind["p0"] == kind["p2"] != kind["p1"]
    after = learner.model.action_probabilities(facts, legal, past=records[:15])
    assert after["take(a)"] > 0.8


def test_kinds_in_long_format_weigh_one_attribute_differently():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(60), range(20), [*"abc"]], names=["who", "t", "mode"])
    frame = index.to_frame(index=False).assign(cost=rng.normal(size=len(index)).round(2))
    utility = np.where(frame.who % 2, -3.0, 0.0) * frame.cost + rng.gumbel(size=len(frame))
    frame["chosen"] = utility == utility.groupby([frame.who, frame.t]).transform("max")
    columns = {"episode": "who", "time": "t", "alternative": "mode", "action": "chosen"}
    model = fit(frame, **columns, people="kinds", max_epochs=2)
    kind = model.people(frame).kind.rename(index=int).sort_index().to_numpy()
    assert (kind[::2] != kind[1::2]).mean() > 0.9


def test_kinds_in_an_event_log_tell_cases_apart():
    rng = np.random.default_rng(0)
    case, hour = np.divmod(np.arange(50 * 20), 20)
    event = np.where(rng.random(len(case)) < np.where(case % 2, 0.85, 0.15), "call", "mail")
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(hour, "h")
    frame = pd.DataFrame({"case": case, "when": when, "what": event})
    options = {"people": "kinds", "discover": False, "action": "call"}
    model = fit(frame, episode="case", time="when", event="what", **options)
    kind = model.people(frame).kind.rename(index=int).sort_index().to_numpy()
    assert (kind[::2] != kind[1::2]).all()
