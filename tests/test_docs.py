"""The docs' examples run and find what the docs say, and their links lead somewhere."""

import re
import runpy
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
from lfir.logic.terms import FUNCTIONS
from lfir.training.command import Command
from lfir.training.metrics import measure
from tests.support import ROOT, needs_data, run

MANUAL = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("benchmarks/results/*.md"))]


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def follow(page):
    """Runs a page from top to bottom, apart from setting lfir up. Returns its Python names."""
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith(("lfir ", "python -m lfir ")):
                run(*shlex.split(line.removeprefix("python -m "))[1:])
            elif line.startswith("python "):
                runpy.run_path(line.removeprefix("python "), run_name="__main__")
            elif not line.startswith(("make ", "pip ")):
                subprocess.run(line, shell=True, check=True)
    return names


@pytest.fixture(autouse=True)
def clone(in_scratch_folder):
    Path("examples").symlink_to(ROOT / "examples")


@pytest.fixture
def logs():
    runpy.run_path("examples/make_logs.py", run_name="__main__")


def weights(model):
    return {str(rule): rule.weight for rule in model.rules}


def test_every_page_with_an_example_is_followed_here():
    followed = re.findall(r'(?:follow|blocks)\("([\w/.]+)"\)', Path(__file__).read_text())
    assert {page for page in MANUAL if blocks(page)} == {ROOT / name for name in followed}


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
    for found in (model, lfir.load("runs/guideline")):
        assert error(found.predict_proba(log)) < 0.03
    assert weights(lfir.load("runs/tutorial"))["fluids <- pressure <= 95"] == pytest.approx(3, 0.15)
    guided = lfir.load("runs/guideline")
    assert "treat <- temperature > 38.2" in weights(guided)
    assert guided.metrics["test/log_loss"] < guided.metrics["test/given_rules_log_loss"] - 0.05
    fluids = lfir.load("runs/why").reward(log).fluids
    assert fluids[log.pressure <= 95].mean() - fluids[log.pressure > 95].mean() > 2
    with pytest.raises(SystemExit, match="exists already"):
        runpy.run_path("examples/make_logs.py", run_name="__main__")


def test_the_data_page_reads_each_shape(logs):
    names = follow("docs/data.md")
    assert any("won" in str(rule) for rule in names["model"].rules)
    assert 60 * names["per_minute"] == pytest.approx(30, abs=4)
    for crp, chance in ((180, 0.9), (20, 0.1)):
        running = names["running"].replace({"crp": {180: crp}})
        found = lfir.load("runs/next").predict_proba(running).antibiotics
        assert found["new", 2] == pytest.approx(chance, abs=0.1)


def test_the_rules_page_recovers_its_rates_and_its_protocol(logs):
    names = follow("docs/rules.md")
    (rule,) = (x for x in names["learner"].rules if "learned" in str(x))
    assert [x.value for x in rule.parameters] == pytest.approx([0.3, 0.1], abs=0.05)
    assert rule.weight == pytest.approx(4, abs=0.5)
    assert names["signals"].payoff_error.abs().between(0, 1).all()
    stated = {"dose <- true": 6, "dose <- steroids": 4, "dose <- true per (glucose - 150)": 0.05}
    found = weights(names["protocol"])
    assert {rule: found[rule] for rule in stated} == pytest.approx(stated, rel=0.05)
    assert found["no_dose <- glucose <= 150"] > 10
    assert abs(names["median"] - names["doses"].dose).mean() < 0.7


def test_the_reading_page_answers_its_questions(logs):
    names = follow("docs/reading.md")
    assert names["pressure"].high["fluids"] < 0
    assert names["verdict"].better.item() == "model"
    low = names["late"].pressure <= 95
    assert (names["simulated"].action[low] == "fluids").mean() > 0.5


@needs_data
def test_the_public_logs_give_the_published_figures():
    Path("choices").symlink_to(DATA / "choices")
    names = runpy.run_path("examples/public_logs.py")
    assert names["shares"].estimate["0.5, 32", "always defect"] == pytest.approx(0.92, abs=0.005)
    assert len(names["each"]) == 108 and names["groups"].low.iloc[-1] > 0
    assert names["sex"].mean_high["0"] < 0 and names["race"].low["0"] < 0 < names["race"].high["0"]
    assert 0.4 < (names["simulated"].action == "cooperate").mean() < 0.6


def test_the_people_page_finds_the_two_kinds(logs):
    names = follow("docs/people.md")
    kind = names["people"].kind
    repeats = kind.index.astype(int) % 3 == 0
    assert pd.crosstab(kind, repeats).max(axis=1).sum() >= 77 and kind.nunique() == 2
    assert any("won" in str(rule) and "X" in str(rule) for rule in names["model"].rules)


def test_the_rewards_page_finds_its_controller():
    model = follow("docs/rewards.md")["model"]
    assert [str(x).replace("<=", "<") for x in model.rules[1:]] == ["`2` <- spin1 < spin2"]
    assert model.metrics["test/return"] > -120


def test_the_planning_page_solves_larger_problems_than_it_saw(capsys):
    follow("docs/planning.md")
    assert "The rules alone sufficed" in capsys.readouterr().out
    assert Path("large.plan").read_text().count("(") <= 4 * 30
    for folder in ("runs/lamps", "runs/logged"):
        metrics = lfir.load(folder).metrics
        assert metrics["test/solved_20"] == 1
        assert metrics["test/moves_20"] == pytest.approx(10, abs=1)  # The expert flips half.
    run("fit", "--config=examples/lamps.yaml", "--model.discover=false", "--run_dir=untrained")
    assert lfir.load("untrained").metrics["test/solved_20"] == 0


@needs_data
def test_the_mimic_page_fits_the_demo():
    Path("mimic4_demo").symlink_to(DATA / "mimic4_demo")
    follow("docs/mimic.md")
    assert {"order_antibiotic", "order_insulin"} < {x.action for x in lfir.load("runs/mimic").rules}


def test_the_training_page_extends_lfir_from_outside(logs):
    names = follow("docs/training.md")
    assert names["figures"]["test/solved_20"] == 1
    direct = measure(names["learner"].model, names["trainer"].datamodule.task.part("test"))
    assert names["figures"]["test/log_loss"] == pytest.approx(direct["log_loss"], rel=1e-5)

    scores = pd.read_csv("runs/scored/benchmark.csv").set_index(["family", "generator"]).share
    assert scores["all", "shipped"] > scores["all", "uniform"] + 0.2
    logged = pd.read_csv(next(Path("runs/scored").rglob("metrics.csv")))["benchmark/share_10"]
    assert logged.item() == pytest.approx(scores["all", "this backbone"], abs=1e-3)

    saved = yaml.safe_load(Path("runs/pooling/config.yaml").read_text())
    assert saved["model"]["trajectory_reader"]["init_args"]["hidden"] == 64
    assert lfir.load("runs/pooling").metrics["test/solved_10"] > 0.9
    del sys.modules["examples.pooling"]
    run("explain", "--run_dir=runs/pooling", "--episode=0")
    assert "examples.pooling" not in sys.modules

    assert weights(lfir.load("runs/tickets"))["serve(X) <- urgent(X)"] == pytest.approx(4, abs=0.7)
    run("explain", "--run_dir=runs/tickets", "--surprising=3")
    model = lfir.load("runs/staffing")
    turns = sys.modules["examples.tickets"].read("desk.db", "turns")
    p = model.predict_proba(turns).backup
    losses = -np.log(np.where(turns.staffing == "backup", p, 1 - p))
    assert model.metrics["test/log_loss"] == pytest.approx(losses[turns.day >= 45].mean())


def test_the_examples_reader_passes_the_checks_only_with_its_mask():
    names = {}
    exec(Path("examples/pooling.py").read_text().replace("(x * real)", "x"), names)
    with pytest.raises(lfir.InputError, match="reads padding"):
        check_backbone(names["PoolingReader"]())


def test_the_method_and_the_reference_run(logs, capsys):
    assert 0 < follow("docs/method.md")["by_hand"] < 0.5
    with pytest.raises(SystemExit):  # As every help does.
        follow("docs/reference.md")
    assert "outcomes" in capsys.readouterr().out
    names = {}
    exec(blocks("docs/reference.md")[1][1], names)
    assert names["scores"].min() > 0.8


def test_a_term_that_is_one_class_is_found_stored_and_read_back(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "streak", None)  # So that it is gone after this test.
    follow("CONTRIBUTING.md")
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"person": np.arange(4000) // 40, "sunny": rng.random(4000) < 0.75})
    run_so_far = log.groupby([log.person, (~log.sunny).cumsum()]).sunny.cumsum()
    streak = run_so_far.groupby(log.person).shift(fill_value=0)
    log["action"] = np.where(streak + rng.logistic(size=4000) > 3, "water", "wait")
    lfir.fit(log, episode="person", action="action", outcomes=[], max_epochs=2).save("m.json")
    (rule,) = (x for x in lfir.load("m.json").rules if "streak(sunny)" in str(x))
    assert rule.weight != 0


def test_the_sweep_runs_the_benchmark_on_every_backbone():
    sweep = yaml.safe_load((ROOT / "docs/sweep.yaml").read_text())
    names = sweep["parameters"]["config"]["values"]
    bundled = {f"backbones/{x.stem}" for x in ROOT.glob("configs/backbones/*")}
    assert bundled - {*names} == {"backbones/uniform"}
    flags = [f"--config={config_path(x)}" for x in ("benchmark", names[2])]
    command = Command("benchmark", [*flags, *sweep["command"][3:-1], "--seed_everything=2"], None)
    assert type(command.model.generator.trajectory_reader).__name__ == "GruReader"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
        headings = [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]
        assert not anchor or anchor in headings, (target, anchor)
