"""The reader of people: learning, causality, storage and training under Lightning."""

import html
import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback

import lfir
from benchmarks.synthetic import people
from lfir.choice import episodes
from lfir.choice.choices import Choices
from lfir.choice.network import TraitEncoder, summed_loss
from lfir.choice.traits import personal_policy
from lfir.cli import main
from lfir.datamodules import TableData
from lfir.generator import GatedReader, GruReader, TransformerReader
from lfir.logic.parsing import parse_rule
from lfir.search.reading import principal_traits
from tests.choice.support import (
    FLAGS,
    assert_explanation_adds_up,
    assert_sees_only_the_past,
    given_rules,
    log_loss,
)
from tests.choice.test_mixture import random_choices
from tests.support import ROOT, fit, process, refusal, run

FRESH = people.kinds(60, 20, seed=2)
OWN = """
from lfir.generator import TrajectoryReader

class Latest(TrajectoryReader):
    def forward(self, tokens):
        return tokens.values.tanh()
"""


def reader_flags(folder):
    people.kinds(150, 20, seed=1).frame.to_csv(folder / "log.csv", index=False)
    options = given_rules(folder / "given.txt") | {"people": "reader"}
    flags = [f"--model.{name}={value}" for name, value in options.items()]
    return ["fit", *FLAGS, f"--data.path={folder / 'log.csv'}", *flags, "--trainer.max_epochs=4"]


@pytest.fixture(scope="module")
def reader_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    run(*reader_flags(folder), f"--run_dir={folder / 'run'}")
    return folder / "run"


class FailInEpoch(Callback):
    def __init__(self, number: int):
        self.number = number

    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == self.number:
            raise ZeroDivisionError


def test_the_reader_learns_who_is_deciding_from_the_past_alone(reader_run):
    model = lfir.load(reader_run)
    means = model.with_rules("\n".join(map(repr, model.rules)))
    assert log_loss(model, FRESH.frame) < log_loss(means, FRESH.frame) - 0.05
    table = model.people(FRESH.frame).rename(index=int).sort_index()
    assert table.columns[0] == "trait 1"
    assert np.corrcoef(table["act <- alarm"], people.KINDS[FRESH.kind, 1])[0, 1] > 0.7
    assert table["act <- busy"].nunique() == 1
    assert_sees_only_the_past(model, FRESH.frame)
    steps = assert_explanation_adds_up(model, FRESH.frame)
    assert steps[0].weights != steps[-1].weights
    page = html.unescape((reader_run / "report.html").read_text())
    assert "<th>trait 1" in page.partition("What one unit of each trait adds")[2]
    assert "before the reader" not in page
    assert "train/reader_loss" in (reader_run / "logs/version_0/metrics.csv").read_text()


def test_the_reader_starts_from_the_filter_and_survives_the_text(reader_run):
    model = lfir.load(reader_run)
    text = model.to_text()
    expected = model.predict_proba(FRESH.frame)
    pd.testing.assert_frame_equal(model.with_rules(text).predict_proba(FRESH.frame), expected)
    filtered = model.with_rules(text.partition("# reader:")[0]).predict_proba(FRESH.frame)
    first = FRESH.frame.step == 0
    assert expected.act[first].to_numpy() == pytest.approx(filtered.act[first], abs=1e-5)
    assert (expected.act - filtered.act).abs().max() > 1e-3
    with pytest.raises(lfir.InputError, match=r"line \d: the reader cannot .* other rules"):
        model.with_rules(re.sub(".*busy\n", "", text))


def test_a_reader_keeps_signs_and_monotone_limits_for_every_person():
    frame = people.kinds(100, 20, seed=1).frame
    options = people.COLUMNS | given_rules() | {"people": "reader", "max_epochs": 2}
    model = fit(frame, **options, rising={"act": ["alarm"]})
    assert model.people(frame)["act <- alarm"].nunique() == 1
    assert model.people(frame)["act <- true"].nunique() > 1
    last = frame.step == 19
    low, high = (
        model.predict_proba(frame.assign(alarm=frame.alarm.mask(last, x))) for x in (False, True)
    )
    assert (high.act > low.act)[last].all()


def test_a_run_that_failed_while_reading_resumes_to_the_same_model(reader_run, capsys):
    stop = json.dumps([{"class_path": f"{__name__}.FailInEpoch", "init_args": {"number": 2}}])
    with pytest.raises(ZeroDivisionError):
        main([*reader_flags(Path()), "--run_dir=run", f"--trainer.callbacks={stop}"])
    resume = ["fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trainer.callbacks=[]"]
    assert "another --model.people_reader" in refusal(capsys, *resume, "--model.people=kinds")
    run(*resume)
    assert Path("run/rules.json").read_text() == (reader_run / "rules.json").read_text()
    learner = lfir.RuleLearner.load_from_checkpoint("run/checkpoints/last.ckpt")
    assert log_loss(learner.model, FRESH.frame) == log_loss(lfir.load("run"), FRESH.frame)


def test_two_processes_train_the_reader_in_bfloat16(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    flags = ["--trainer.strategy=ddp", "--trainer.devices=2", "--trainer.accelerator=cpu"]
    flags += ["--trainer.precision=bf16-mixed", "--trainer.max_epochs=2", "--run_dir=run"]
    flags += ["--model.people_reader=TransformerReader", "--model.people_reader.causal=true"]
    process(*reader_flags(Path()), *flags, "--model.people_reader.width=16")
    metrics = lfir.load("run").metrics
    assert metrics["test/log_loss"] < metrics["test/stranger_log_loss"] - 0.02


@pytest.mark.parametrize("kind", [GatedReader, TransformerReader])
def test_a_reader_that_looks_ahead_is_refused(kind, capsys):
    flags = [f"--model.people_reader={kind.__name__}", "--run_dir=run"]
    assert "is not causal" in refusal(capsys, *reader_flags(Path()), *flags)
    assert not Path("run").exists()
    with pytest.raises(lfir.InputError, match=r"needs --model\.people reader"):
        lfir.RuleLearner(people_reader=kind(causal=True))


def test_a_reader_of_ones_own_changes_the_figures_and_is_imported_only_on_request(
    reader_run, monkeypatch, capsys
):
    Path("latest.py").write_text(OWN)
    monkeypatch.syspath_prepend(Path.cwd())
    flags = ["--model.people_reader=latest.Latest", "--model.people_reader.width=8"]
    run(*reader_flags(Path()), *flags, "--trainer.max_epochs=2", "--run_dir=run")
    del sys.modules["latest"]
    model = lfir.load("run")
    assert model.metrics["test/log_loss"] != lfir.load(reader_run).metrics["test/log_loss"]
    assert "--import latest" in refusal(capsys, "predict", "--run_dir=run", "--output=p.csv")
    assert "latest" not in sys.modules
    run("predict", "--run_dir=run", "--output=p.csv", "--import=latest")
    assert pd.read_csv("p.csv").act.to_numpy() == pytest.approx(model.predict_proba("log.csv").act)
    del sys.modules["latest"]


def test_a_damaged_reader_is_reported(reader_run):
    stored = json.loads((reader_run / "rules.json").read_text())
    stored["people"]["reader"]["init_args"]["width"] = 5
    Path("rules.json").write_text(json.dumps(stored))
    with pytest.raises(lfir.InputError, match="does not fit"):
        lfir.load("rules.json").predict_proba(FRESH.frame)
    del stored["rules"][-1]
    Path("rules.json").write_text(json.dumps(stored))
    with pytest.raises(lfir.InputError, match="trained for other rules"):
        lfir.load("rules.json")


def test_a_fit_without_an_epoch_for_the_reader_says_so():
    with pytest.warns(UserWarning, match="before the reader of people was trained"):
        lfir.fit(FRESH.frame, **people.COLUMNS, **given_rules(), people="reader", max_epochs=1)


def test_long_groups_are_read_in_windows_as_each_step_alone_would_be(monkeypatch):
    monkeypatch.setattr(episodes, "LONGEST", 8)
    frame = people.kinds(4, 21, 0).frame.query("step <= 20 - 6 * person")
    data = TableData(frame, **people.COLUMNS, validation=0, test=0).task.data
    rules = [parse_rule(text) for text in people.RULES[1:]]
    encoding = episodes.Encoding.of(Choices.of(rules, data), np.ones(3))
    steps = episodes.Episodes(rules, encoding, data)
    torch.manual_seed(0)
    encoder = TraitEncoder(GruReader(4), 3, 2)
    before, _ = encoder.follow(steps)
    for index, step in enumerate(frame.step):
        count = step if step < 8 else 4 + step % 4
        alone = encoder(steps.tokens[None, index - count : index], np.array([count]))
        assert before[index] == pytest.approx(alone[0, -1].detach().numpy(), abs=1e-5)


def test_the_training_loss_is_that_of_the_predicted_policy():
    rng = np.random.default_rng(0)
    choices = random_choices(rng)
    weights = 3 * rng.normal(size=(40, 3))
    start = rng.normal(size=len(choices.options))
    expected = -choices.weight @ personal_policy(choices, start, weights)[choices.chosen]
    found = summed_loss(torch.tensor(weights), np.arange(40), choices, start)
    assert found == pytest.approx(expected)


def test_principal_traits_keep_the_weights_and_are_standardised():
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3))
    traits -= traits.mean(0)
    loadings = rng.normal(size=(3, 5)) * [1, 0, 1, 0, 0]
    turn, turned = principal_traits(traits, loadings)
    assert traits @ turn @ turned == pytest.approx(traits @ loadings)
    assert np.cov((traits @ turn).T, bias=True) == pytest.approx(np.eye(2))
