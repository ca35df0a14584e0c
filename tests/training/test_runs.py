"""A run knows its data, keeps its folder to itself, and stops in good order."""

import errno
import io
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only

import lfir
from benchmarks.synthetic import tables
from lfir.cli import main
from lfir.configuration import config_path
from lfir.generator import GruReader
from lfir.irl.objectives import Likelihood
from lfir.training import checkpoints
from lfir.training.command import Command
from lfir.training.folder import RunFolder
from tests.support import TABLE, fit, process, refusal, run

FIT = ["fit", *TABLE, "--data.path=log.csv", "--run_dir=run", "--trainer.max_epochs=2"]
FIT += ["--model.search.edits=30", "--model.search.proposals=8"]
RESUME = ["fit", "--ckpt_path=run/checkpoints/last.ckpt"]


class SendSignal(Callback):
    def __init__(self, number: int):
        self.number = number

    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == 1 and "SLURM_RESTART_COUNT" not in os.environ:
            signal.raise_signal(self.number)


def sending(number):
    callback = {"class_path": f"{__name__}.SendSignal", "init_args": {"number": int(number)}}
    return f"--trainer.callbacks={json.dumps([callback])}"


@pytest.fixture
def log():
    frame = tables.planted(600, 0, useless=0).frame
    frame["patient"] = "person-" + frame["patient"].astype(str)
    frame["größe_β"] = range(len(frame))
    frame["größe_β"] %= 7
    frame.to_csv("log.csv", index=False)
    return frame


def test_a_run_keeps_its_split_and_refuses_to_resume_on_other_data(log, capsys):
    run(*FIT)
    assert b"person-" not in Path("run/checkpoints/last.ckpt").read_bytes()
    loss = f"{lfir.load('run').metrics['test/log_loss']:.4g}"
    more = tables.planted(600, 1, useless=0).frame.assign(größe_β=1)
    pd.concat([more, log]).to_csv("log.csv", index=False)
    capsys.readouterr()
    run("test", "--run_dir=run")
    printed = capsys.readouterr()
    assert loss in printed.out
    assert "keep their split" in printed.err
    more.to_csv("new.csv", index=False)
    run("test", "--run_dir=run", "--data.path=new.csv")
    assert "test/log_loss" in capsys.readouterr().out

    run("split", "--run_dir=run", "--output=split.csv")
    listed = pd.read_csv("split.csv")
    assert set(listed.group[listed.split == "new"]) == set(more.patient.astype(str))
    trained = listed.group[listed.split == "train"]
    log[log.patient.isin(trained)].to_csv("log.csv", index=False)
    assert "none of this run's test steps" in refusal(capsys, "test", "--run_dir=run")
    log.assign(größe_β=log["größe_β"] * 1.8).to_csv("log.csv", index=False)
    assert "have changed" in refusal(capsys, *RESUME)
    log.drop(columns="größe_β").to_csv("log.csv", index=False)
    assert "'größe_β' is gone" in refusal(capsys, *RESUME)


def test_fits_that_start_together_never_share_a_folder():
    assert RunFolder.choose(None).path != RunFolder.choose(None).path
    first, second = (RunFolder.choose(Path("run")) for _ in range(2))
    assert first.check("a: 1", True) is second.check("a: 2", True) is None
    first.claim("a: 1")
    with pytest.raises(lfir.InputError, match="already in use"):
        second.claim("a: 2")
    assert Path("run/config.yaml").read_text() == "a: 1"


def test_sigterm_fails_and_a_requeued_job_resumes(log, capsys, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    with pytest.raises(SystemExit) as stop:
        main([*FIT, sending(signal.SIGTERM)])
    assert stop.value.code == 143
    assert "lfir fit --ckpt_path" in capsys.readouterr().err
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert "already in use" in refusal(capsys, *FIT, "--seed_everything=5")
    run(*FIT, sending(signal.SIGTERM))
    assert checkpoints.read(Path("run"))["lfir"]["search"]["round"] == 2
    several = ["--trainer.devices=2", "--trainer.accelerator=cpu"]
    assert "--ntasks-per-node" in refusal(capsys, *FIT, *several)


def test_a_second_node_accepts_the_folder_that_the_first_has_begun(monkeypatch):
    monkeypatch.setenv("NODE_RANK", "1")
    monkeypatch.setattr(rank_zero_only, "rank", 0)  # Building the Trainer changes it.
    RunFolder(Path("run")).claim("a: 1")
    flags = ["--trainer.num_nodes=2", "--trainer.strategy=ddp", "--trainer.accelerator=cpu"]
    trainer = Command("fit", [f"--config={config_path('sorting')}", *flags], Path("run")).trainer
    assert RunFolder.choose(Path("run")).check("a: 1", trainer.is_global_zero) is None
    with pytest.raises(lfir.InputError, match="same --run_dir"):
        RunFolder.choose(None).check("a: 1", trainer.is_global_zero)


@pytest.fixture
def keyboard():
    """A shell's background jobs start with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("keyboard")
def test_ctrl_c_in_training_or_in_the_last_writes_gives_one_line(log, capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    assert main([*FIT, sending(signal.SIGINT)]) == 130
    with monkeypatch.context() as patch:
        patch.setattr("lfir.report.page.make_report", interrupt)
        assert main([*RESUME, "--trainer.callbacks=[]"]) == 130
    assert capsys.readouterr().err.count("Stopped by Ctrl-C") == 2
    run(*RESUME)
    assert Path("run/report.html").exists()


@pytest.mark.parametrize(
    ("owner", "method"),
    [(Path, "mkdir"), (Path, "write_text"), (Path, "write_bytes"), (CSVLogger, "log_metrics")],
)
def test_a_full_disk_gives_one_line(owner, method, log, capsys, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, fail)
        assert "No space left on device" in refusal(capsys, *FIT)
    assert not list(Path().rglob("*.partial"))


def test_the_rules_outlast_a_disk_without_room_for_anything_large(log, capsys, monkeypatch):
    whole = fit("log.csv", **tables.COLUMNS, max_epochs=2, edits=30, proposals=8, patience=None)
    written = []

    def write(path, data, real=Path.write_bytes, **_):
        if len(data) > 10_000:
            written.append("large")
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(path.name)
        real(path, data.encode())

    monkeypatch.setattr(Path, "write_bytes", write)
    monkeypatch.setattr(Path, "write_text", write)
    assert main(FIT) == 2
    printed = capsys.readouterr()
    assert "What the expert does" in printed.out
    assert printed.err.count("goes on without this checkpoint") == 1
    assert lfir.load("run").to_text() == whole.to_text()
    assert "test/log_loss" in lfir.load("run").metrics
    order = [name.split(".")[1] if "." in name else name for name in written]
    assert order[2:4] == ["large", "rules"]  # Only the first round's checkpoint comes earlier.

    with pytest.warns(UserWarning, match="No space left on device.*returned whole"):
        kept = lfir.fit(log, **tables.COLUMNS, max_epochs=2, edits=30, proposals=8, run_dir="own")
    assert kept.to_text() == whole.to_text()


def test_a_users_checkpoints_lie_beside_the_runs_own(log, capsys):
    run(*FIT, "--trainer.callbacks+=ModelCheckpoint", "--trainer.callbacks.save_top_k=-1")
    first, second, last = sorted(Path("run/checkpoints").iterdir())
    assert (first.name[:7], second.name[:7], last.name) == ("epoch=0", "epoch=1", "last.ckpt")
    assert lfir.load(second).to_text() == lfir.load("run").to_text()
    run("test", f"--ckpt_path={first}")
    twice = ["--trainer.callbacks+=ModelCheckpoint"] * 2
    assert "ModelCheckpoint" in refusal(capsys, *FIT, *twice, "--run_dir=other")


def test_numpys_values_are_options_like_pythons_and_the_inputs_are_named(log, capsys):
    plain = {"max_epochs": 1, "seed": 3, "edits": 30, "l2": 0.5, "history": False, "test": 0.25}
    plain |= {"ignore": ["größe_β", "age"], "missing": [-999], "episode": "patient"}
    arrays = {name: np.array(value)[()] for name, value in plain.items()}
    for name, options in (("plain", plain), ("arrays", arrays)):
        fit(log, **tables.COLUMNS | options, run_dir=Path(name))
    for file in ("config.yaml", "rules.json"):
        assert Path("plain", file).read_text() == Path("arrays", file).read_text()
    for text in (capsys.readouterr().err, Path("plain/report.html").read_text()):
        named = text.partition("Taken as known before each choice: ")[2].partition(".")[0]
        assert "pressure" in named and "age" not in named


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_epochs": 2.5}, "max_epochs must be a whole number or None, not 2.5"),
        ({"max_epochs": -5}, "max_epochs"),
        ({"seed": "a"}, "seed must be a whole number, not 'a'"),
        ({"max_rules": np.arange(3)}, "max_rules must be a whole number or None, not a ndarray"),
        ({"history": "no"}, "history must be True or False"),
        ({"rising": {"treat": [["age"]]}}, "each item of rising must be text, not a list"),
        ({"search": {"edits": 3}}, "search must be a SearchSettings or None, not a dict"),
    ],
)
def test_an_option_of_the_wrong_type_gets_one_line(options, message):
    with pytest.raises(lfir.InputError, match=message):
        lfir.fit(pd.DataFrame(), **tables.COLUMNS, **options)


def test_names_beyond_the_locale_are_read_and_printed(log, monkeypatch):
    Path("rules.txt").write_text(f"+1 {tables.ACTIONS[0]} <- `größe_β` > 3\n", encoding="utf-8")
    Path("own.yaml").write_text("data: {init_args: {keep: [größe_β]}}", encoding="utf-8")
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", console)
        run(*FIT, "--config=own.yaml", "--model.rules=rules.txt", "--model.discover=false")
        console.flush()
    assert "größe_\\u03b2" in console.buffer.getvalue().decode("cp1252")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "test/log_loss" in process("test", "--run_dir=run", env=os.environ | ascii_only).stdout


@pytest.mark.parametrize("own_parts", [False, True])
def test_the_config_of_a_python_fit_repeats_it(own_parts, log):
    options = {"uniform": False, "max_epochs": 2, "edits": 30, "ignore": "größe_β", "seed": 3}
    if own_parts:
        options |= {"trajectory_reader": GruReader(blocks=2), "objective": Likelihood(l2=2.0)}
    model = fit("log.csv", **tables.COLUMNS, **options, run_dir="run")
    run("fit", "--config=run/config.yaml", "--run_dir=again")
    assert lfir.load("again").to_text() == model.to_text()
    weights = [checkpoints.read(Path(name))["state_dict"] for name in ("run", "again")]
    torch.testing.assert_close(*weights)
