"""The docs' commands run and find what the docs say, and their links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import lfir
from benchmarks.common import DATA
from lfir.configuration import config_path
from lfir.generator import check_backbone
from lfir.training.command import Command
from tests.support import ROOT, needs_data, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"```(sh|python|yaml)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def save(code):
    """Writes a block whose first line names a file, and says whether it did."""
    if named := re.match(r"# (\w+\.(?:py|yaml))\n", code):
        Path(named[1]).write_text(code)
    return bool(named)


def follow(page):
    """Runs a page from top to bottom, apart from setting lfir up. Returns its Python names."""
    names = {}
    for language, code in blocks(page):
        if save(code):
            continue
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith(("lfir ", "python -m lfir ")):
                run(*shlex.split(line.removeprefix("python -m "))[1:])
            elif not line.startswith(("make ", "pip ")):
                subprocess.run(line, shell=True, check=True)
    return names


@pytest.fixture
def local_modules(tmp_path, monkeypatch):
    """The working folder is importable, as it is under `python -m`."""
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def weights(model):
    return {str(rule): rule.weight for rule in model.rules}


def clinician(log):
    """The probabilities with which the tutorial's log was made."""
    just_treated = log.groupby("patient").action.shift() == "treat"
    treat = -2 + 3.5 * ((log.temperature > 38.2) & ~just_treated)
    fluids = -2 + 3 * (log.pressure <= 95)
    odds = np.exp(pd.DataFrame({"wait": 0.0, "treat": treat, "fluids": fluids}))
    return odds.div(odds.sum(axis=1), axis=0)


def test_the_tutorial_and_the_readme_recover_the_clinician():
    follow("docs/tutorial.md")
    model = follow("README.md")["model"]
    log = pd.read_csv("log.csv")
    truth = clinician(log)

    def error(probabilities):
        return (probabilities[truth.columns] - truth).abs().to_numpy().mean()

    assert (truth - truth.mean()).abs().to_numpy().mean() > 0.15  # What intercepts would score.
    assert error(pd.read_csv("probabilities.csv")) < 0.03
    for found in (model, lfir.load("runs/first"), lfir.load("runs/guideline")):
        assert error(found.predict_proba(log)) < 0.03
    assert weights(lfir.load("runs/tutorial"))["fluids <- pressure <= 95"] == pytest.approx(3, 0.15)
    guided = lfir.load("runs/guideline")
    assert "treat <- temperature > 38.2" in weights(guided)
    assert guided.metrics["test/log_loss"] < guided.metrics["test/given_rules_log_loss"] - 0.05
    fluids = lfir.load("runs/why").reward(log).fluids
    assert fluids[log.pressure <= 95].mean() - fluids[log.pressure > 95].mean() > 2
    assert Path("runs/first/report.html").exists()


def test_the_learning_example_finds_the_two_kinds():
    names = follow("docs/example-learning.md")
    kind = names["people"].kind
    repeats = kind.index.astype(int) % 3 == 0
    assert pd.crosstab(kind, repeats).max(axis=1).sum() >= 77 and kind.nunique() == 2
    assert any("won" in str(rule) and "X" in str(rule) for rule in names["model"].rules)


def test_the_learning_page_recovers_its_rates():
    names = follow("docs/learning.md")
    (rule,) = (rule for rule in names["model"].rules if "learned" in str(rule))
    assert [x.value for x in rule.parameters] == pytest.approx([0.3, 0.1], abs=0.05)
    assert rule.weight == pytest.approx(4, abs=0.5)
    assert names["signals"].payoff_error.abs().between(0, 1).all()


def test_the_amounts_page_states_its_protocol():
    names = follow("docs/amounts.md")
    stated = {"dose <- true": 6, "dose <- steroids": 4, "dose <- true per (glucose - 150)": 0.05}
    found = weights(names["model"])
    assert {rule: found[rule] for rule in stated} == pytest.approx(stated, rel=0.05)
    assert found["no_dose <- glucose <= 150"] > 10
    assert abs(names["median"] - names["log"].dose).mean() < 0.7


def test_the_agents_page_finds_its_controller():
    names = follow("docs/agents.md")
    assert [str(rule) for rule in names["model"].rules[1:]] == ["`2` <- spin1 < spin2"]
    assert names["returns"].mean() > -120


@needs_data
def test_the_answers_page_finds_the_published_figures():
    Path("choices").symlink_to(DATA / "choices")
    names = follow("docs/answers.md")
    assert names["shares"].estimate["0.5, 32", "always defect"] == pytest.approx(0.92, abs=0.005)
    assert len(names["each"]) == 108 and names["groups"].low.iloc[-1] > 0
    assert names["sex"].mean_high["0"] < 0 and names["race"].low["0"] < 0 < names["race"].high["0"]
    simulated = names["simulated"]
    assert 0.4 < (simulated.action == "cooperate").mean() < 0.6


def test_the_planning_example_solves_its_large_problem(capsys):
    follow("docs/example-planning.md")
    assert "The rules alone sufficed" in capsys.readouterr().out
    assert Path("large.plan").read_text().count("(") <= 4 * 30


def test_the_classifier_page():
    assert follow("docs/classifier.md")["scores"].min() > 0.85


def test_the_simulator_page_solves_larger_problems_than_it_saw(local_modules):
    follow("docs/own-simulator.md")
    for folder in ("runs/lamps", "runs/logged"):
        metrics = lfir.load(folder).metrics
        assert metrics["test/solved_20"] == 1
        assert metrics["test/moves_20"] == pytest.approx(10, abs=1)  # The expert flips half.
    run("fit", "--config=lamps.yaml", "--model.discover=false", "--run_dir=untrained")
    assert lfir.load("untrained").metrics["test/solved_20"] == 0


def test_the_data_page_learns_from_records_and_from_a_frame(local_modules):
    follow("docs/own-data.md")
    assert weights(lfir.load("runs/tickets"))["serve(X) <- urgent(X)"] == pytest.approx(4, abs=0.7)
    model = lfir.load("runs/staffing")
    turns = sys.modules["tickets"].read("desk.db", "turns")
    p = model.predict_proba(turns).backup
    assert np.abs(p - np.where(turns.queue > 20, 0.9, 0.05)).mean() < 0.05
    losses = -np.log(np.where(turns.staffing == "backup", p, 1 - p))
    assert model.metrics["test/log_loss"] == pytest.approx(losses[turns.day >= 45].mean())


def test_the_extending_page_adds_a_reader_from_outside_the_package(monkeypatch):
    (_, code), (_, command), _ = blocks("docs/extending.md")
    assert save(code)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    subprocess.run(command, shell=True, check=True)
    saved = yaml.safe_load(Path("runs/pooling/config.yaml").read_text())
    assert saved["model"]["trajectory_reader"]["init_args"]["hidden"] == 64
    assert lfir.load("runs/pooling").metrics["test/solved_10"] > 0.9
    run("explain", "--run_dir=runs/pooling", "--episode=0")
    assert "pooling" not in sys.modules


def test_the_extending_pages_reader_passes_the_checks_only_with_its_mask(local_modules):
    (_, code), _, (_, check) = blocks("docs/extending.md")
    save(code)
    exec(check, {})
    names = {}
    exec(code.replace("(x * real)", "x"), names)
    with pytest.raises(lfir.InputError, match="reads padding"):
        check_backbone(names["PoolingReader"]())


def test_the_sweeps_flags_are_accepted():
    sweep = yaml.safe_load((ROOT / "docs/sweep.yaml").read_text())
    flags = [f"--{name}={found['values'][-1]}" for name, found in sweep["parameters"].items()]
    command = Command("fit", [f"--config={config_path('blocksworld')}", *flags], None)
    assert type(command.model.generator.trajectory_reader).__name__ == "GruReader"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\(([\w/.]*)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text()
        titles = re.findall(r"^#+ (.*)", text, re.M)
        headings = [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]
        assert not anchor or anchor in headings, (target, anchor)
