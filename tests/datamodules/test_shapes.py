"""Logs as they come: outcomes, alternatives, weights, test files, last observations and events."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lfir
from benchmarks import people_data
from benchmarks.synthetic import tables
from lfir.datamodules import EventsData, TableData
from lfir.datamodules.facts.task import facts_task
from lfir.logic.formula import ANY_ACTION
from tests.datamodules import logs
from tests.support import fit, needs_data, refusal, run

QUICK = ["--model.uniform=true", "--model.search.patience=2", "--model.search.proposals=32"]
SHOP = ["--config=table", *(f"--data.{k}={v}" for k, v in logs.LONG.items() if k != "outcomes")]
BY_ROW = {"episode": "row", "action": "action"}


def weights(model):
    return {str(rule): rule.weight for rule in model.rules}


def given(frame, text, **options):
    """Fits only the weights of some rules, on all the rows and without shrinkage."""
    Path("given.txt").write_text(text)
    plain = {"rules": "given.txt", "discover": False, "l2": 0, "validation": 0, "test": 0}
    return fit(frame, **plain | options)


def shoppers(people=150, items=4, seed=0):
    """They buy with a weight of -0.6 on the cost."""
    frame = logs.long_log(people, 4, items, seed).drop(columns="liked")
    utility = -0.6 * frame.cost + np.random.default_rng(seed).gumbel(size=len(frame))
    best = utility.groupby([frame.person, frame.visit]).transform("max")
    return frame.assign(bought=(utility == best).astype(int))


def shop_model(frame, **options):
    text = "choose(X) <- true per cost(X)"
    return given(frame, text, **logs.LONG | {"outcomes": []} | options)


def sums(frame, probability):
    return probability.groupby([frame.person, frame.visit]).sum()


@pytest.mark.parametrize("items", [4, 30])
def test_a_long_file_goes_through_every_command(items, capsys):
    shoppers(items=items).to_csv("shop.csv", index=False)
    new = shoppers(60, items, seed=1).sample(frac=1, random_state=0)
    new["person"] += 1000
    new.to_csv("new.csv", index=False)
    run("fit", *SHOP, "--data.path=shop.csv", "--data.test_path=new.csv", "--run_dir=run", *QUICK)
    model = lfir.load("run")
    found = model.with_rules(Path("run/rules.txt").read_text()).predict_proba(new).probability
    odds = np.exp(-0.6 * new.cost)
    truth = odds / odds.groupby([new.person, new.visit]).transform("sum")
    assert abs(found - truth).mean() < 0.04
    np.testing.assert_allclose(sums(new, found), 1)
    assert model.metrics["test/log_loss"] == pytest.approx(-np.log(found[new.bought == 1]).mean())
    assert "cost(X)" in Path("run/report.html").read_text()

    new.drop(columns="bought").to_csv("open.csv", index=False)
    run("predict", "--run_dir=run", "--data.path=open.csv", "--output=p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv").probability, found, atol=1e-5)
    capsys.readouterr()
    run("test", "--run_dir=run")
    assert f"{model.metrics['test/log_loss']:.4g}" in capsys.readouterr().out
    told = str(model.explain(new, episode=1003))
    assert all(item in told for item in new.item[(new.person == 1003) & (new.bought == 1)])


def test_an_unseen_alternative_gets_the_shared_rules():
    model = shop_model(shoppers()).with_rules("-1 choose(X) <- true per cost(X)\n2 i0 <- true")
    new = pd.DataFrame({"person": 0, "visit": 0, "item": ["new", "i0"], "cost": [1, 4]})
    with pytest.warns(UserWarning, match="unseen alternative.*'new'"):
        assert model.predict_proba(new).probability[0] == pytest.approx(expit(1))


def test_an_unavailable_row_is_the_same_as_none():
    frame = shoppers()
    frame["stocked"] = (frame.bought == 1) | (np.random.default_rng(0).random(len(frame)) < 0.7)
    marked = shop_model(frame, legal="stocked")
    assert weights(marked) == pytest.approx(weights(shop_model(frame[frame.stocked])), abs=1e-6)
    assert (marked.predict_proba(frame).probability > 0).tolist() == frame.stocked.tolist()


def test_wide_attributes_give_the_fit_of_the_long_table():
    frame = shoppers()
    wide = frame.pivot(index=["person", "visit"], columns="item", values="cost")
    items = list(wide.columns)
    wide = wide.join(wide.notna().add_prefix("has "))
    wide["item"] = frame[frame.bought == 1].set_index(["person", "visit"]).item
    options = {"episode": "person", "time": "visit", "action": "item"}
    options |= {"attributes": {"cost": {x: x for x in items}}}
    options |= {"legal": {x: f"has {x}" for x in items}}
    model = given(wide.reset_index(), "choose(X) <- true per cost(X)", **options)
    assert weights(model) == pytest.approx(weights(shop_model(frame)), abs=1e-6)
    assert weights(model)["choose(X) <- true per cost(X)"] == pytest.approx(-0.6, abs=0.1)


@needs_data
def test_swissmetro_gives_the_textbook_estimates():
    log = people_data.swissmetro()
    frame = pd.concat([log.train, log.test])
    frame[["time", "cost"]] /= 100
    model = given(frame, people_data.TEXTBOOK, **log.options)
    expected = {"train <- true": -0.7012, "car <- true": -0.1546}
    expected["choose(X) <- true per time(X)"] = -1.2779
    expected["choose(X) <- true per cost(X)"] = -1.0838
    assert weights(model) == pytest.approx(expected, abs=2e-4)
    chosen = model.predict_proba(frame).probability[frame.chosen == 1]
    assert np.log(chosen).sum() == pytest.approx(-5331.252, abs=1e-3)


def test_a_weight_of_two_is_a_repeated_row():
    frame = tables.bending(600, 0).frame.drop(columns=["patient", "hour"]).assign(row=range(600))
    copies = np.random.default_rng(0).integers(0, 4, len(frame))
    text = "treat <- true per ramp(pain, 3, 8)\nrefer <- marker > 5\ntreat <- true per load"
    options = BY_ROW | {"l2": 1.0, "history": False}
    weighted = given(frame.assign(copies=copies), text, **options, weight="copies")
    repeated = given(frame.loc[frame.index.repeat(copies)], text, **options)
    assert weights(weighted) == pytest.approx(weights(repeated), rel=1e-3)
    assert weights(weighted) != pytest.approx(weights(given(frame, text, **options)), rel=1e-2)


def test_the_search_finds_a_rule_that_only_the_weights_show():
    columns = {"wet": [0, 0, 1, 1], "action": ["go", "stay"] * 2, "n": [30, 10, 10, 30]}
    frame = pd.concat([pd.DataFrame(columns)] * 30).assign(row=range(120))
    found = fit(frame, **BY_ROW, weight="n", test=0, validation=0).predict_proba(frame)
    assert found.go[:4].tolist() == pytest.approx([0.75, 0.75, 0.25, 0.25], abs=0.03)
    assert len(fit(frame, **BY_ROW, ignore="n", test=0, validation=0).rules) == 1


def test_without_history_nothing_looks_back():
    task = TableData(logs.wide_log(10, 10), **logs.WIDE, history=False).load()
    terms = [*task.vocabulary.arities, *(slope.quantity for slope in task.vocabulary.scales)]
    assert len(terms) > 20
    assert not any(term.looks_back for term in terms)
    with pytest.raises(lfir.InputError, match="history true"):
        given(logs.wide_log(10, 10), "a <- previously(won)", **logs.WIDE, history=False)


def test_a_test_file_shapes_neither_the_predicates_nor_the_weights():
    frame = logs.wide_log(20, 10)
    other = logs.wide_log(5, 10, seed=1).assign(b=lambda rows: rows.b + 100, hint="z")
    other["person"] += 20
    alone = TableData(frame, **logs.WIDE, test=0).load()
    with pytest.warns(UserWarning, match="unseen"):
        both = TableData(frame, **logs.WIDE, test_path=other).load()
    assert list(both.vocabulary.arities) == list(alone.vocabulary.arities)
    assert both.train.row.tolist() == alone.train.row.tolist()
    assert len(both.part("test")) == len(other)


def walks(ends):
    """Two decisions and a last observation. Acting is likelier at x = 1."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"episode": np.repeat(range(300), 3), "x": rng.integers(0, 2, 900)})
    last = frame.index % 3 == 2
    action = np.where(rng.random(900) < 0.2 + 0.6 * frame.x, "act", "wait")
    return frame.assign(action=np.where(last, None, action), ended=last & ends)


@pytest.mark.parametrize("ends", [False, True])
def test_a_last_observation_is_a_successor_but_no_decision(ends):
    frame = walks(ends)
    options = {"episode": "episode", "action": "action", "terminal": "ended"}
    task = TableData(frame, **options).load()
    assert task.data.weight.reshape(-1, 3).sum(0).tolist() == [300, 300, 0]
    assert task.successors.ended.reshape(-1, 3)[:, :2].sum(0).tolist() == [0, 300 * ends]
    model = given(frame, "act <- x", **options)
    rates = (frame.dropna().action == "act").groupby(frame.x).mean()
    np.testing.assert_allclose(model.predict_proba(frame).act, rates[frame.x], atol=1e-4)
    reward = fit(frame, **options, anchor_action="wait", discount=0.5).reward(frame).act
    assert reward.groupby(frame.x).mean().tolist() == pytest.approx([-1.39, 1.39], abs=0.4)


def clinic(cases, seed):
    """Each lab is followed by a drug if its level was above 60, and otherwise mostly by a visit."""
    rng = np.random.default_rng(seed)
    rows = []
    for case, day in np.ndindex(cases, 3):
        level = rng.integers(100)
        drug = rng.random() < (0.9 if level > 60 else 0.1)
        rows += [(case, 2 * day, "lab", level), (case, 2 * day + 1, ["visit", "drug"][drug], None)]
    return pd.DataFrame(rows, columns=["case", "hour", "kind", "level"])


@pytest.mark.parametrize("clock", [[], ["--data.every=1h", "--data.horizon=6h"]])
def test_a_raw_event_log_goes_through_every_command(clock, capsys):
    clinic(150, 0).to_csv("log.csv", index=False)
    clinic(40, 1).eval("case = case + 1000").to_csv("new.csv", index=False)
    flags = [f"--data.{option}={value}" for option, value in logs.EVENTS.items()]
    flags += ["--data.path=log.csv", "--data.test_path=new.csv", "--data.action=[drug]", *clock]
    run("fit", "--config=events", *flags, "--run_dir=run", *QUICK)
    model = lfir.load("run")
    model = model.with_rules(Path("run/rules.txt").read_text())
    running = pd.DataFrame({"case": ["high", "low"], "hour": 0, "kind": "lab", "level": [90, 20]})
    found = model.predict_proba(running).drug
    assert [found["high", 1], found["low", 1]] == pytest.approx([0.9, 0.1], abs=0.1)
    assert "level" in str(model.explain("new.csv", episode=1000))

    run("predict", "--run_dir=run", "--data.path=new.csv", "--output=p.csv")
    np.testing.assert_allclose(
        pd.read_csv("p.csv").drug, model.predict_proba("new.csv").drug, atol=1e-5
    )
    capsys.readouterr()
    run("test", "--run_dir=run")
    assert f"{lfir.load('run').metrics['test/log_loss']:.4g}" in capsys.readouterr().out


def test_rules_look_back_at_a_kind_in_the_same_way_whether_or_not_it_is_decided():
    log = logs.event_log(20, 10)
    text = "1 drug <- previously(lab)\n-2 drug <- not ever(visit)\n1 drug <- count(lab) > 2"
    models = [given(log, text, **logs.EVENTS, action=kinds) for kinds in (None, ["drug"])]
    every, one = (model.with_rules(text).predict_proba(log).drug for model in models)
    pd.testing.assert_series_equal(every, one)
    assert one.nunique() > 4


def test_a_kind_in_two_spellings_is_refused_until_they_are_merged():
    log = clinic(20, 0)
    log.loc[4, "kind"] = "Lab"
    log.to_csv("log.csv", index=False)
    with pytest.raises(lfir.InputError, match=r"log.csv, line 6.*'Lab' is 'lab'.*--data.merge"):
        EventsData("log.csv", **logs.EVENTS).load()
    task = EventsData("log.csv", **logs.EVENTS, merge={"lab": ["Lab"]}).load()
    assert [decision.name for decision in task.data.decisions] == ["drug", "lab", "visit"]


def test_a_kind_beyond_the_horizon_needs_no_note():
    late = pd.DataFrame({"case": range(20), "hour": 99, "kind": "return"})
    log = pd.concat([clinic(20, 0), late])
    task = EventsData(log, **logs.EVENTS, action=["drug"], every="1h", horizon="6h").load()
    assert not task.notes


def test_wins_are_learned_by_the_choice_though_an_outcome_also_names_an_action():
    vocabulary = TableData(logs.wide_log(10, 10), **logs.WIDE).load().vocabulary
    assert ("won", "choice") in [value.names for value in vocabulary.learned(ANY_ACTION)]


def test_a_facts_file_has_groups_endings_a_past_and_a_test_file():
    rng = np.random.default_rng(0)
    for name, episodes in (("log", 100), ("new", 20)):
        lines = []
        for record in logs.relational_log(episodes, 8, seed=episodes):
            before = lines[-1].get("action") if lines else None
            if before in record["legal"][1:] and rng.random() < 0.9:
                record["action"] = before
            record["episode"] += 1000 * (name == "new")
            lines.append(record | {"group": record["episode"] // 2})
            if len(lines) % 9 == 8:
                lines.append({"episode": record["episode"], "facts": [], "done": True})
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    task = facts_task("log.jsonl", test_path="new.jsonl")
    assert (len(task.data), len(task.part("test")), len(task.groups)) == (960, 160, 60)

    flags = ["--data.path=log.jsonl", "--data.test_path=new.jsonl", "--data.history=true"]
    run("fit", "--config=facts", *flags, "--run_dir=run", *QUICK)
    model = lfir.load("run")
    assert weights(model)["take(X) <- previously(take(X))"] > 2.5
    legal = ["wait", "take(p)", "take(q)"]
    past = [{"facts": [], "legal": legal, "action": "take(q)"}]
    assert model.action_probabilities([], legal, past=past)["take(q)"] > 0.85


SMALL = "person,visit,item,cost,bought,n\n1,1,tea,2,1,1\n1,1,milk,3,0,1\n2,1,tea,2,0,1\n"


@pytest.mark.parametrize(
    ("last_line", "flag", "words"),
    [
        ("2,1,milk,1,0,1", "", ["line 4", "'bought'", "Mark exactly one"]),
        ("2,1,tea,1,1,1", "", ["line 5", "line 4", "--data.time"]),
        ("2,1,Tea,1,1,1", "", ["line 5", "'Tea' is 'tea' elsewhere"]),
        ("2,1,,1,1,1", "", ["line 5", "'item'", "empty"]),
        ("2,1,milk,1,maybe,1", "", ["line 5", "'bought'", "maybe"]),
        ("2,1,milk,1,1,2", "--data.weight=n", ["'n'", "Give all of its rows the same"]),
        ("2,1,milk,1,1,0", "--data.legal=n", ["line 5", "not available"]),
        ("2,1,milk,1,1,1\n3,1,tea,1,1,-1", "--data.weight=n", ["line 6", "0 or more"]),
        ("2,1,milk,1,1,1", "--data.outcomes=[cots]", ["--data.outcomes", "'cost'"]),
    ],
)
def test_a_broken_long_file_is_refused_with_its_place_and_a_fix(last_line, flag, words, capsys):
    Path("shop.csv").write_text(f"{SMALL}{last_line}\n")
    message = refusal(capsys, "fit", *SHOP, "--data.path=shop.csv", "--run_dir=run", *flag.split())
    assert all(word in message for word in ["shop.csv", *words]), message
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("cost", "price", "'cost'"),
        ("1,1,tea,2,1", "1,1,tea,2,0", "line 2.*Mark exactly one"),
        ("1,1,milk,3", "1,1,milk,dear", "line 3.*'dear'"),
    ],
)
def test_a_fault_in_the_test_file_is_reported_under_its_own_name(old, new, words):
    Path("new.csv").write_text(f"{SMALL}2,1,milk,1,1,1\n".replace(old, new))
    frame = shoppers()[["person", "visit", "item", "cost", "bought"]]
    frame["item"] = frame.item.replace({"i0": "tea", "i1": "milk"})
    frame["person"] += 10
    with pytest.raises(lfir.InputError, match=f"new.csv.*{words}"):
        TableData(frame, **logs.LONG | {"outcomes": []}, test_path="new.csv").load()
