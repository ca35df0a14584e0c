"""Whether the generator earns its place, and how its backbones compare."""

import sys
import time
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import Trainer
from torch import nn

import lfir
from benchmarks import suite
from benchmarks.common import SCRATCH, discovered, each, fit, measured, table
from benchmarks.synthetic import deep as logs
from lfir.configuration import config_path
from lfir.datamodules import DemonstrationData, EventsData, TableData
from lfir.datamodules.generated.task import Generated
from lfir.generator.head import scaled
from lfir.generator.holes import FIGURES
from lfir.generator.symbols import KINDS
from lfir.search.settings import SearchSettings
from lfir.training.benchmark import scored
from lfir.training.command import Command
from lfir.training.trainer import quiet_lightning

BACKBONES = ("default", "transformer", "gru", "sequential_ast", "mlp_decoder", "paper")
ABLATIONS = ("untrained", "evidence alone", "no evidence")
CONTROL = {"uniform": True, "search": SearchSettings(proposals=1536, patience=8)}
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
QUIET |= {"enable_model_summary": False, "num_sanity_val_steps": 0}


class Given(DemonstrationData):
    def __init__(self, task: lfir.Task) -> None:
        super().__init__()
        self.given = task

    def load(self) -> lfir.Task:
        return self.given


class Formula(nn.Module):
    """In the network's place: a weighted sum of the figures, for each kind of token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.root = nn.Linear(2 * FIGURES, width)
        self.weights = nn.Parameter(torch.zeros(len(KINDS), 2 * FIGURES + 1))

    def forward(self, features, evidence, kind):
        weights = 10 * self.weights[kind]  # So that it converges in as few steps as the network.
        return (scaled(evidence) * weights[:, 1:]).sum(-1) + weights[:, 0]


class Outcome(NamedTuple):
    gap: float
    seconds: float


@cache
def _task(seed: int, kind: str) -> tuple[lfir.Task, np.ndarray]:
    records, policy = logs.deep(2000, seed, kind)
    return lfir.facts_task(records), policy


def gap_closed(learner: lfir.RuleLearner, seed: int, kind: str = logs.KINDS[0]) -> Outcome:
    """Of the held-out gap in expected log loss between the uniform and the true policy."""
    task, policy = _task(seed, kind)
    began = time.process_time()
    with quiet_lightning():
        Trainer(max_epochs=40, **QUIET).fit(learner, datamodule=Given(task))
    seconds = time.process_time() - began
    test = task.part("test")
    true = policy[test.row]
    found = learner.model.log_policy(test)[0].reshape(true.shape)
    gains = [(true * (log_p + np.log(logs.OBJECTS))).sum() for log_p in (found, np.log(true))]
    return Outcome(gains[0] / gains[1], seconds)


def _learner(**options) -> lfir.RuleLearner:
    torch.manual_seed(0)
    return lfir.RuleLearner(**options)


def pretrained(backbone: str) -> tuple[nn.Module, float, float]:
    """A generator after the benchmark's budget, its validation loss, and its tasks a second."""
    names = ["benchmark"] + [f"backbones/{backbone}"] * (backbone in BACKBONES[1:])
    flags = [f"--config={config_path(x)}" for x in names]
    flags += ["--trainer.enable_progress_bar=false", f"--data.cache_dir={SCRATCH}"]
    with quiet_lightning():
        command = Command("benchmark", flags, None)
        generator = command.model.generator
        if backbone == "untrained":
            return generator, np.nan, np.nan
        if backbone == "evidence alone":
            generator.head = Formula(len(generator.start))
        blind = {"evidence alone": [generator.match]}
        blind["no evidence"] = [generator.head.root, getattr(generator.head, "figures", None)]
        for parameter in (x for layer in blind.get(backbone, ()) for x in layer.parameters()):
            nn.init.zeros_(parameter).requires_grad_(False)
        command.trainer.fit(command.model, datamodule=command.datamodule)
    logged = command.trainer.callback_metrics
    return generator, float(logged["val/generator_loss"]), float(logged["train/tasks_per_second"])


def _summary(outcomes: Sequence[Outcome]) -> list[str]:
    gaps, seconds = np.array(outcomes).T
    found = f"{(gaps > 0.98).sum()} of {len(gaps)}"
    return [f"{gaps.mean():.1%}", f"{gaps.min():.0%}", found, f"{seconds.mean():.0f}"]


SUMMARY = ["gap closed", "in the worst task", "over 98%", "seconds"]


def deep() -> str:
    rows = []
    for kind, tasks in zip(logs.KINDS, (20, 5, 5), strict=True):
        proposers = {"generator": {}, "uniform control": CONTROL}
        for name, options in proposers.items():
            outcomes = [gap_closed(_learner(**options), seed, kind) for seed in range(tasks)]
            rows.append([kind, name, *_summary(outcomes)])
    return table(["tasks", "trees from", *SUMMARY], rows)


def _training_steps(name: str) -> Generated:
    log = suite.LOGS[name][0]()
    task = (EventsData if "event" in log.options else TableData)(log.train, **log.options).task
    return Generated(task.train.sample(10_000), task.vocabulary, {})


def backbones() -> str:
    """`lfir benchmark` for every backbone, with the suite's logs among the tasks."""
    trained = {name: pretrained(name) for name in (*BACKBONES, *ABLATIONS)}
    real = [_training_steps(name) for name in suite.LOGS if name != "sepsis_next"]
    found = scored({name: x[0] for name, x in trained.items()}, real, 3, base="default")
    for column in ("share", "lead"):
        pairs = zip(100 * found[column], 100 * found[f"{column}_within"], strict=True)
        found[column] = [f"{value:.0f} ± {within:.0f}" for value, within in pairs]
    rows = []
    for name, own in found[found.family == "all"].groupby("generator", sort=False):
        generator, loss, speed = trained.get(name, (None, np.nan, np.nan))
        about = [f"{generator.size:,}", f"{speed:.0f}", f"{loss:.2f}"] if loss > 0 else [""] * 3
        rows.append([name, *about, *own.share, *own.lead])
    counts = [f"{count:,} trees" for count in found.trees.unique()]
    headers = ["backbone", "parameters", "tasks a second", "loss", *(f"% by {x}" for x in counts)]
    hundred = found[(found.trees == 100) & (found.family != "all")]
    families = hundred.pivot(index="generator", columns="family", values="share").reset_index()
    return "\n\n".join(
        [
            table([*headers, *(f"lead over the default, {x}" for x in counts)], rows),
            "By family, at 100 trees:",
            table(families.columns, families.to_numpy().tolist()),
        ]
    )


def _trees_until(folder, cost: float) -> float:
    """Those scored until a search's best rules came within 0.002 nats a step of a cost."""
    logged = pd.read_csv(next(folder.rglob("metrics.csv"))).dropna(subset="search/cost")
    return logged["search/scored"][logged["search/cost"] <= cost + 0.002].min()


def _final_cost(folder) -> float:
    return pd.read_csv(next(folder.rglob("metrics.csv")))["search/cost"].min()


@patch("lfir.training.folder.RunFolder.write_report", lambda *_: None)
def without_edits() -> str:
    """On the suite's development people, with seed 0."""
    rows, ratios = [], []
    variants = {"default": {}, "alone": {"edits": 0}, "uniform": {"uniform": True}}
    for name, (load, *_) in suite.LOGS.items():
        log = suite.for_development(load())
        folders = [SCRATCH / f"{name}-{x}" for x in variants]
        models = [
            fit(log.train, test_path=log.test, run_dir=folder, **log.options, **options)
            for folder, options in zip(folders, variants.values(), strict=True)
        ]
        # Both reach the worse of their two final scores.
        cost = max(map(_final_cost, folders[::2]))
        trees = [_trees_until(folder, cost) for folder in folders[::2]]
        ratios.append(trees[0] / trees[1])
        losses = (f"{x.metrics['test/log_loss']:.4f}" for x in models)
        counts = each((len(discovered(x)) for x in models), "d")
        rows.append([f"`{name}`", *losses, counts, *(f"{x:,.0f}" for x in trees)])
        print(rows[-1], *models[:2], sep="\n", file=sys.stderr, flush=True)
    headers = ["log", "default", "generator alone", "uniform control and edits", "rules of each"]
    found = table([*headers, "trees, default", "trees, control"], rows)
    return f"{found}\n\nThe median ratio of trees is {np.median(ratios):.2f}."


def processes() -> str:
    """Pretraining on 600 tasks with one thread to a process, on an idle machine."""
    rows = []
    for devices in (1, 2):
        folder = SCRATCH / f"processes{devices}"
        flags = ["--config=pretrain", "--data.tasks=600", "--data.validation_tasks=10"]
        flags += [
            f"--trainer.devices={devices}",
            "--trainer.accelerator=cpu",
            f"--run_dir={folder}",
        ]
        began = time.monotonic()
        measured(["-m", "lfir", "pretrain", *flags, *["--trainer.strategy=ddp"] * (devices > 1)])
        seconds = time.monotonic() - began
        logged = pd.read_csv(next(folder.rglob("metrics.csv")))["train/tasks_per_second"].dropna()
        rows.append([devices, f"{seconds:.0f}", f"{logged.iloc[-1]:.1f}"])
    headers = ["processes", "seconds in all", "tasks a second in the last epoch"]
    return table(headers, rows)
