import csv
import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lfir
from benchmarks.synthetic import tables
from lfir.datamodules import TableData
from lfir.logic.parsing import parse_rule
from lfir.report.evidence import evidence
from tests.support import fit, run

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
SCRIPT, FORMULA = "<script>$x$</script>", "=1+1"


def in_browser(page, profile):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        f"--user-data-dir={profile}",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *flags, "--dump-dom", page.absolute().as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run in which markup and formulas are a column, an action, a category and an episode."""
    folder = tmp_path_factory.mktemp("hostile")
    frame = tables.planted(3000, 0, useless=0).frame.rename(
        columns={"pressure": SCRIPT, "hour": "@t"}
    )
    frame = frame.replace({"fluids": FORMULA, "icu": "[bold]<img src=x>"})
    frame.assign(patient="=A" + frame.patient.astype(str)).to_csv(folder / "log.csv", index=False)
    fit(
        folder / "log.csv",
        **tables.COLUMNS | {"time": "@t"},
        run_dir=folder / "run",
        subgroups="ward",
    )
    run(
        "explain",
        "--run_dir",
        folder / "run",
        "--episode",
        "=A1",
        "--output",
        folder / "episode.html",
    )
    return folder


def test_the_report_tells_each_rules_story_and_needs_no_network(planted_run, planted_model):
    page = html.unescape((planted_run / "report.html").read_text())
    for rule in planted_model.rules:
        assert str(rule) in page
    wanted = ["not advice", "When pressure is at most 95", "Held-out precision", "95% interval"]
    wanted += [
        "Log loss added without it",
        "Calibration",
        "number of rules",
        "ward = icu",
        "all of",
    ]
    assert [text for text in wanted if text not in page] == []
    assert not re.search(r"https?:|src=|<link|<script", page)


def test_the_evidence_is_what_counting_gives_and_small_counts_are_hidden():
    frame = tables.planted(6000, 3, useless=0).frame
    task = TableData(frame, **tables.COLUMNS).task
    low, given = frame.pressure <= 95, frame.action == "fluids"
    test = frame.index.isin(task.data.row[task.steps("test")])
    assert evidence(parse_rule("fluids <- pressure <= 95"), task) == {
        "Applies to": f"{low.sum():,} steps in {frame.patient[low].nunique()} episodes",
        "Chosen when it applies": f"{given[low].mean():.1%}",
        "Chosen otherwise": f"{given[~low].mean():.1%}",
        "Held-out precision": f"{given[low & test].mean():.1%}",
        "Held-out recall": f"{low[given & test].mean():.1%}",
    }
    assert 0 < frame.patient[frame.age > 93].nunique() < 10
    assert set(evidence(parse_rule("treat <- age > 93"), task).values()) <= {
        "hidden",
        "no cases",
    }


def test_the_later_period_gets_its_own_figures_and_rare_subgroups_are_not_named():
    frame = tables.planted(3000, 0, useless=0).frame
    frame = frame.assign(
        year=2000 + frame.patient // 10, home=np.where(frame.patient < 3, "Rareton", "City")
    )
    options = {"later_from": 2012, "later_column": "year", "subgroups": "home", "ignore": "home"}
    model = fit(frame, **tables.COLUMNS, **options, run_dir="run", max_epochs=1)
    later = frame[frame.year >= 2012]
    loss, page = (
        tables.log_loss(model.predict_proba(later), later.action),
        Path("run/report.html").read_text(),
    )
    assert model.metrics["later/log_loss"] == pytest.approx(loss)
    assert f"<td>Later period</td><td>30</td><td>{loss:.3f}</td>" in page
    assert "home = City" in page
    assert "Rareton" not in page


def test_users_text_stays_text_in_every_file(hostile):
    drawn = re.findall("<text[^>]*>(.*?)</text>", (hostile / "run/report.html").read_text())
    assert html.escape(SCRIPT) in drawn
    for page in (hostile / "run/report.html", hostile / "episode.html"):
        assert html.escape(SCRIPT) in page.read_text()
        assert not re.search("<script|<img", page.read_text())
    run("predict", "--run_dir", hostile / "run", "--output=p.csv")
    for path in (Path("p.csv"), *hostile.glob("run/**/*.csv")):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert not any(cell.startswith(("=", "@", "+")) for cell in cells)
    assert f"'{FORMULA}" in pd.read_csv("p.csv")
    model = lfir.load(hostile / "run")
    assert model.with_rules((hostile / "run/rules.txt").read_text()).to_text() == model.to_text()


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_browser_shows_the_rules_and_runs_none_of_the_users_text(hostile, tmp_path):
    dom = in_browser(hostile / "run/report.html", tmp_path)
    assert dom.count('<article class="card') == len(lfir.load(hostile / "run").rules)
    assert html.escape(SCRIPT) in dom
    assert re.search(f"<text[^>]*>{re.escape(html.escape(SCRIPT))}</text>", dom)
    assert not re.search("<script|<img", dom)


@pytest.mark.parametrize("world", ["blocksworld", "sorting", "path"])
def test_explain_draws_each_state_and_lists_the_generators_trees(world, world_runs, capsys):
    run("explain", "--run_dir", world_runs(world), "--episode=2", "--output=page.html")
    page = Path("page.html").read_text()
    assert page.count("<svg") >= page.count("<article") > 0
    assert 'class="moved' in page
    run("explain", "--run_dir", world_runs(world), "--episode=2")
    printed = capsys.readouterr().out
    assert printed.count("Taken:") == page.count("<article")
    assert printed.partition("The generator's best trees")[2].count("<-") == 3
