"""Whether the generator earns its place, and how its backbones compare."""

import time
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch import nn

import lfir
from benchmarks.common import SEEDS, each, run_fit, table
from benchmarks.synthetic import deep as logs
from lfir.configuration import config_path
from lfir.datamodules import DemonstrationData, GeneratedData
from lfir.generator.evidence import FIGURES
from lfir.generator.head import scaled
from lfir.logic.grammar import KINDS
from lfir.search.settings import SearchSettings
from lfir.training.command import Command
from lfir.training.trainer import quiet_lightning

BACKBONES = ("default", "transformer", "gru", "sequential_ast", "mlp_decoder")
WORLDS = ("blocksworld", "sorting", "path")
CONTROL = {"uniform": True, "search": SearchSettings(proposals=1536, patience=8)}
BUDGET = {"tasks": 500, "validation_tasks": 60}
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


def _learner(generator=None, **options) -> lfir.RuleLearner:
    torch.manual_seed(0)
    learner = lfir.RuleLearner(**options)
    if generator is not None:
        learner.generator = deepcopy(generator)
    return learner


@cache
def _lessons() -> GeneratedData:
    return GeneratedData(**BUDGET)


@cache
def pretrained(backbone: str) -> tuple[nn.Module, float, float]:
    """A generator after the small budget, its validation loss, and its seconds of training."""
    names = ["pretrain"] + [f"backbones/{backbone}"] * (backbone not in ("default", "formula"))
    data = _lessons()
    for lessons in (data.training, data.validation):
        for index in range(len(lessons)):
            lessons[index]
    with quiet_lightning():
        flags = [
            *(f"--config={config_path(x)}" for x in names),
            "--trainer.enable_progress_bar=false",
        ]
        command = Command("pretrain", flags, None)
        generator = command.model.generator
        if backbone == "formula":
            generator.head = Formula(len(generator.start))
            for parameter in generator.match.parameters():
                nn.init.zeros_(parameter).requires_grad_(False)
        began = time.process_time()
        command.trainer.fit(command.model, datamodule=data)
    loss = float(command.trainer.callback_metrics["val/generator_loss"])
    return generator, loss, time.process_time() - began


def _summary(outcomes: Sequence[Outcome]) -> list[str]:
    gaps, seconds = np.array(outcomes).T
    found = f"{(gaps > 0.98).sum()} of {len(gaps)}"
    return [f"{gaps.mean():.1%}", f"{gaps.min():.0%}", found, f"{seconds.mean():.0f}"]


SUMMARY = ["gap closed", "in the worst task", "over 98%", "seconds"]


def deep() -> str:
    rows = []
    for kind, tasks in zip(logs.KINDS, (20, 5, 5), strict=True):
        proposers = {"generator": {}, "uniform control": CONTROL}
        proposers |= {"tuned formula": {"generator": pretrained("formula")[0]}}
        for name, options in proposers.items():
            outcomes = [gap_closed(_learner(**options), seed, kind) for seed in range(tasks)]
            rows.append([kind, name, *_summary(outcomes)])
    return table(["tasks", "trees from", *SUMMARY], rows)


def backbones() -> str:
    rows = []
    for backbone in BACKBONES:
        generator, loss, seconds = pretrained(backbone)
        outcomes = [gap_closed(_learner(generator), seed) for seed in SEEDS]
        rows.append(
            [backbone, f"{generator.size:,}", f"{seconds:.0f}", f"{loss:.2f}", *_summary(outcomes)]
        )
    return table(["backbone", "parameters", "seconds to pretrain", "loss", *SUMMARY], rows)


def worlds() -> str:
    variants = {
        "generator and edits": ([], SEEDS[:3]),
        "uniform control and edits": (["--config=backbones/uniform"], SEEDS[:3]),
        "generator alone": (["--model.search.edits=0"], SEEDS),
    }
    rows = []
    for world in WORLDS:
        for name, (flags, seeds) in variants.items():
            runs = [
                run_fit(
                    f"--config={world}",
                    *flags,
                    f"--seed_everything={seed}",
                    "--data.test_sizes=[50]",
                )
                for seed in seeds
            ]
            solved, moves = (
                [run.model.metrics.get(f"test/{key}_50", np.nan) for run in runs]
                for key in ("solved", "moves")
            )
            trees = [run.trees_to_best for run in runs]
            rows.append(
                [
                    world,
                    name,
                    each(solved, ".0%"),
                    each(moves, ".1f"),
                    each([len(run.model.rules) for run in runs], "d"),
                    f"{np.mean(trees):,.0f}",
                    f"{np.mean([run.seconds for run in runs]):.0f}",
                ]
            )
    headers = ["solved at 50", "moves", "rules", "trees to the best rules", "seconds"]
    return table(["world", "proposals", *headers], rows)
