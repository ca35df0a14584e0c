"""Real processes: two ranks, a kill, and the W&B client."""

import json
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import pytest
import torch
import wandb
from lightning.pytorch import Callback

import lfir
from benchmarks.synthetic import mdps
from lfir.cli import main
from lfir.datamodules import SortingData
from lfir.training.metrics import measure
from tests.support import ROOT, TINY, process, run

SORTING = ["fit", "--config=sorting", "--data.steps=1500", "--data.test_sizes=[15]"]
SORTING += ["--data.test_problems=20", "--trainer.max_epochs=4"]


class RecordRank(Callback):
    def on_test_end(self, trainer, pl_module):
        weights = sum(p.double().sum().item() for p in pl_module.parameters())
        Path(f"rank{trainer.global_rank}.json").write_text(
            json.dumps([pl_module.model.to_text(), weights])
        )


class StopAt(Callback):
    """Fails in the middle of a round, as a kill would."""

    def __init__(self, number: int):
        self.number = number

    def on_train_batch_end(self, trainer, pl_module, *_):
        if pl_module.discovery.round == self.number:
            raise ZeroDivisionError


def test_two_processes_in_bfloat16_agree_and_write_once(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    flags = ["--trainer.strategy=ddp", "--trainer.devices=2", "--trainer.accelerator=cpu"]
    flags += ["--trainer.precision=bf16-mixed", f"--trainer.callbacks+={__name__}.RecordRank"]
    printed = process(*SORTING, *flags).stdout
    (folder,) = Path("runs").iterdir()
    model = lfir.load(folder)
    assert Path("rank0.json").read_text() == Path("rank1.json").read_text()
    assert printed.count("What the expert does") == 1
    assert [path.name for path in (folder / "checkpoints").iterdir()] == ["last.ckpt"]
    assert model.metrics["test/solved_15"] == 1
    torch.manual_seed(0)
    alone = measure(model, SortingData(steps=1500).task.part("test"))
    assert {name: model.metrics[f"test/{name}"] for name in alone} == pytest.approx(alone)


def test_a_killed_run_resumes_to_the_same_rules():
    flags = ["fit", "--config=sorting", *TINY, "--trainer.max_epochs=5"]
    run(*flags, "--run_dir=whole")
    last = Path("killed/checkpoints/last.ckpt")
    child = subprocess.Popen([sys.executable, "-m", "lfir", *flags, "--run_dir=killed"])
    while not last.exists() and child.poll() is None:
        time.sleep(0.02)
    child.kill()
    child.wait()
    assert not Path("killed/rules.json").exists()
    run("fit", "--ckpt_path", last)
    assert Path("killed/rules.json").read_text() == Path("whole/rules.json").read_text()
    states = [torch.load(f"{name}/checkpoints/last.ckpt") for name in ("whole", "killed")]
    assert states[0]["lfir"] == states[1]["lfir"]
    torch.testing.assert_close(states[0]["state_dict"], states[1]["state_dict"])


REWARD = ["fit", "--config=table", "--data.path=log.csv", "--trainer.max_epochs=4"]
REWARD += [f"--data.{role}={name}" for role, name in mdps.COLUMNS.items()]
REWARD += ["--model.anchor_action=idle", "--model.discount=0.9", "--model.search.edits=100"]


@cache
def unbroken_reward_fit():
    run(*REWARD, "--run_dir=whole")
    return lfir.load("whole").to_text()


@pytest.mark.parametrize("number", [1, 3, 4])
def test_a_reward_fit_resumes_from_any_round(number):
    mdps.demonstrate(mdps.machine(0), 2000, 0).to_csv("log.csv", index=False)
    stop = json.dumps([{"class_path": f"{__name__}.StopAt", "init_args": {"number": number}}])
    with pytest.raises(ZeroDivisionError):
        main([*REWARD, "--run_dir=broken", f"--trainer.callbacks={stop}"])
    run("fit", "--ckpt_path=broken/checkpoints/last.ckpt", "--trainer.callbacks=[]")
    assert lfir.load("broken").to_text() == unbroken_reward_fit()


def wandb_records(folder):
    """The records of an offline run: a 7-byte header, then a log in LevelDB's format."""
    from wandb.proto.wandb_internal_pb2 import Record

    data = next(folder.rglob("*.wandb")).read_bytes()
    at = 7
    pending = b""
    while at + 7 <= len(data):
        if (room := -at % 32768) < 7:
            at += room
        length = int.from_bytes(data[at + 4 : at + 6], "little")
        kind = data[at + 6]
        pending += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def run_with_wandb(*args):
    """The client then forgets its settings and ends its service, as at the end of a process."""
    try:
        run(*args)
    finally:
        wandb.teardown()


def test_wandb_gets_config_curves_rules_and_an_artifact_twice_from_one_folder():
    for name in ("first", "second"):
        run_with_wandb("fit", "--config=sorting", "--config=wandb", *TINY, f"--run_dir={name}")
        records = list(wandb_records(Path(name)))
        config = {item.key: item.value_json for record in records for item in record.config.update}
        logged = {
            "/".join(i.nested_key) or i.key for record in records for i in record.history.item
        }
        files = {entry.path for record in records for entry in record.artifact.manifest.contents}
        assert json.loads(config["data"])["init_args"]["steps"] == 300
        assert {"val/log_loss", "train/generator_loss", "test/solved_8"} <= logged
        assert files - {"rules.table.json", "accepted.table.json"} == {"rules.json", "rules.txt"}
        tables = [json.loads(path.read_text()) for path in Path(name).rglob("rules*.table.json")]
        assert {str(rule) for rule in lfir.load(name).rules} <= {
            row[3] for t in tables for row in t["data"]
        }
    assert {path.name for path in Path().iterdir()} <= {"first", "second", "home"}
    run_with_wandb("fit", "--ckpt_path=first/checkpoints/last.ckpt", "--trainer.max_epochs=3")
    first, second = ([file.name for file in Path(n).rglob("*.wandb")] for n in ("first", "second"))
    assert first[0] == first[1] != second[0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_one_gpu_solves_sorting(precision):
    flags = ["--trainer.accelerator=gpu", f"--trainer.precision={precision}", "--run_dir=run"]
    run(*SORTING, *flags, "--trainer.gradient_clip_val=1")
    assert lfir.load("run").metrics["test/solved_15"] == 1


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_several_gpus_solve_sorting():
    process(*SORTING, "--config=multi_gpu", "--run_dir=run")
    assert lfir.load("run").metrics["test/solved_15"] == 1
