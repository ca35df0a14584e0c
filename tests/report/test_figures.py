"""The report's numbers, worked out again from `predict_proba` and the data."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lfir
from benchmarks.synthetic import tables
from lfir.datamodules import TableData
from lfir.report.curves import Curves
from lfir.report.wording import percent
from lfir.search.folds import fold_splits
from tests.support import TABLE, fit, refusal, run

RULES = """
fluids <- pressure <= 95
treat <- true per age
treat <- true per ramp(temperature, 37, 39)
treat <- ward = "icu"
fluids <- noise_0 > 0
"""


def text(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


def tables_of(page):
    return [
        [[*map(text, re.findall("<t[hd]>(.*?)</t[hd]>", row))] for row in table.split("<tr>")[1:]]
        for table in re.findall("<table>(.*?)</table>", page, re.DOTALL)
    ]


def inside(values, label):
    if label.startswith("up to "):
        return values <= float(label[6:])
    if label.startswith("above "):
        return values > float(label[6:])
    low, to, high = label.partition(" to ")
    return (values > float(low)) & (values <= float(high)) if to else values == label


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """The table, the model, its probabilities, the report, and which rows are held out."""
    folder = tmp_path_factory.mktemp("figures")
    frame = tables.planted(6000, 2, useless=1).frame
    frame = frame.rename(columns={frame.filter(like="noise").columns[0]: "noise_0"})
    (folder / "rules.txt").write_text(RULES)
    options = {"rules": str(folder / "rules.txt"), "discover": False, "run_dir": folder / "run"}
    model = fit(frame, **tables.COLUMNS, **options)
    task = TableData(frame, **tables.COLUMNS).task
    held = [task.groups[group] for group in set(task.part("test").group)]
    page = (folder / "run/report.html").read_text()
    return frame, model, model.predict_proba(frame), page, frame.patient.astype(str).isin(held)


def test_the_log_losses_and_their_intervals(case):
    frame, _, p, page, test = case
    rates = frame.action[~test].value_counts(normalize=True)
    chances = (
        p.to_numpy()[frame.index, p.columns.get_indexer(frame.action)],
        frame.action.map(rates),
    )
    _, *rows = tables_of(page)[0]
    for row, chance in zip(rows, chances, strict=False):
        means = pd.Series(-np.log(chance))[test].groupby(frame.patient).mean()
        low, high = stats.t.interval(0.95, len(means) - 1, means.mean(), stats.sem(means))
        assert row[1:] == [f"{means.mean():.3f}", f"{low:.3f} to {high:.3f}"]
    assert [row[0] for row in rows] == ["These rules", "Base rates", "Gradient boosting"]
    assert float(rows[2][1]) < float(rows[1][1]) - 0.05  # Boosting has learned something.


def test_the_comparison_says_when_boosting_saw_only_a_sample(monkeypatch):
    monkeypatch.setattr("lfir.report.boosting._MOST_STEPS", 200)
    frame = tables.planted(2000, 2, useless=0).frame
    fit(frame, **tables.COLUMNS, history=False, discover=False, run_dir="run")
    page = Path("run/report.html").read_text()
    name = "Gradient boosting (trained on about 200 of the steps)"
    assert tables_of(page)[0][-1][0] == name
    assert f"{name.lower()}." in page


def test_each_rules_effect(case):
    frame, model, p, page, _ = case
    low = frame.pressure <= 95
    lines = model.to_text().splitlines()
    without = model.with_rules("\n".join(x for x in lines if "pressure" not in x))
    before, after = (percent(x.fluids[low].mean()) for x in (without.predict_proba(frame), p))
    sentence = f"When pressure is at most 95, the chance of fluids rises from {before} to {after}"
    doubt = r" \((\S+) points; 95%: (\S+) to (\S+)\), chiefly at the expense of wait"
    change, least, most = map(float, re.search(sentence + doubt, page).groups())
    assert least < change < most
    assert change == pytest.approx(float(after[:-1]) - float(before[:-1]), abs=1)
    known = frame.temperature.notna()
    ends = (model.predict_proba(frame.assign(temperature=x)).treat[known].mean() for x in (37, 39))
    assert (
        "from 37 to 39, the chance of treat rises from {} to {}".format(*map(percent, ends)) in page
    )
    amount, shown = re.search(
        r"If age is (\d+) higher, the chance of treat \w+ from (.*?) \(", page
    ).groups()
    older = model.predict_proba(frame.assign(age=frame.age + int(amount)))
    assert shown == f"{percent(p.treat.mean())} to {percent(older.treat.mean())}"


def test_every_curve_and_the_map(case):
    frame, model, p, page, _ = case
    section = page.partition('<h2 id="pictures">')[2].partition("<h2")[0]
    figures = re.findall(
        r"<figcaption>The rate of (\w+).*?(<table>.*?</table>)", section, re.DOTALL
    )
    assert len(figures) == 5
    for action, markup in figures:
        header, *rows = tables_of(markup)[0]
        split = header.index("Predicted")
        for row in rows:
            labels, (predicted, observed, *_) = row[:split], row[split:]
            pairs = zip(header, labels, strict=False)
            here = np.all([inside(frame[name], label) for name, label in pairs], axis=0)
            assert frame.patient[here].nunique() >= 10
            assert predicted == f"{p[action][here].mean():.1%}"
            assert observed in ("hidden", f"{(frame.action[here] == action).mean():.1%}")
    few = frame[frame.patient < 100]
    curves = Curves(model, model.read(few, whole=True).demonstrations(), {}).curves()
    (curve,) = (x for x in curves if x.along == "pressure")
    for value, chance in curve.alone[::4]:
        assert chance == pytest.approx(
            model.predict_proba(few.assign(pressure=value)).fluids.mean()
        )


def test_the_calibration_the_figures_and_the_counts(case):
    frame, _, p, page, test = case
    found = {rows[0][0]: rows[1:] for rows in tables_of(page)}
    chance = p[test].to_numpy()
    taken = frame.action[test].to_numpy()[:, None] == p.columns.to_numpy()
    tenth = np.minimum(chance * 10, 9).astype(int)
    merged = [(tenth >= low) & (tenth <= high) for high in range(10) for low in range(high + 1)]
    points = [[f"{x[here].mean():.1%}" for x in (chance, taken)] for here in merged if here.any()]
    assert len(found["predicted rate"]) > 3
    assert all(point in points for point in found["predicted rate"])
    assert ["Log loss", f"{-np.log(chance[taken]).mean():.3f}"] == found["Figure"][0][:2]
    assert ["test", str(frame.patient[test].nunique()), f"{test.sum():,}"] in found["Used for"]
    assert f"allowed</dt><dd>{(frame.action == 'treat').mean():.1%}" in page


def test_a_rule_that_held_out_people_do_not_confirm_is_marked_in_both_places(case, capsys):
    case[0].to_csv("log.csv", index=False)
    Path("rules.txt").write_text(RULES)
    run("fit", *TABLE, "--data.path=log.csv", "--model.rules=rules.txt", "--model.discover=false")
    (marked,) = (line for line in capsys.readouterr().out.splitlines() if "confirmed" in line)
    assert "noise_0" in marked
    (card,) = (
        x for x in re.findall("<article.*?</article>", case[3], re.DOTALL) if "confirmed" in x
    )
    assert "noise_0" in card


def test_cross_validation_scores_everyone_with_rules_that_did_not_see_them():
    frame = tables.planted(1200, 0, useless=0).frame
    Path("rules.txt").write_text("fluids <- pressure <= 95")
    options = tables.COLUMNS | {"rules": "rules.txt", "discover": False}
    model = fit(frame, **options, folds=3, run_dir="run")
    task = TableData(frame, **tables.COLUMNS, folds=3).task
    losses = []
    for split in fold_splits(task, seed=0):
        held = frame.index.isin(task.data.row[split == 2])
        own = fit(frame[~held], **options, test=0)
        losses += [tables.log_loss(own.predict_proba(frame[held]), frame.action[held])] * held.sum()
    assert len(losses) == len(frame)
    assert model.metrics["cv/log_loss"] == pytest.approx(np.mean(losses), abs=1e-4)
    assert f"<td>{np.mean(losses):.3f}</td>" in Path("run/report.html").read_text()
    everyone = fit(frame, **options, test=0, validation=0)
    assert model.predict_proba(frame).to_numpy() == pytest.approx(
        everyone.predict_proba(frame), abs=1e-4
    )


def test_cross_validation_does_not_reward_a_search_that_learns_noise(capsys):
    frame = tables.planted(600, 0, useless=4).frame
    frame["action"] = np.random.default_rng(0).choice(["a", "b"], len(frame))
    model = fit(
        frame, **tables.COLUMNS, folds=2, penalty=0, max_epochs=2, validation=0, run_dir="run"
    )
    assert tables.log_loss(model.predict_proba(frame), frame.action) < np.log(2)
    assert model.metrics["cv/log_loss"] > np.log(2)
    assert 'doubt">unstable' in Path("run/report.html").read_text()
    frame.to_csv("log.csv", index=False)
    assert "from 2 to" in refusal(capsys, "fit", *TABLE, "--data.path=log.csv", "--data.folds=1")


def test_a_notebook_shows_a_table_in_which_text_stays_text():
    frame = pd.DataFrame({"who": range(40), "<b>": [0, 1] * 20, "did": ["x", "y"] * 20})
    model = fit(frame, episode="who", action="did", discover=False).with_rules("+2 y <- `<b>`")
    assert isinstance(model, lfir.Model)
    assert "<td>+2</td>" in model._repr_html_() and "&lt;b&gt;" in model._repr_html_()
