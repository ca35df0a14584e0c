"""`lfir benchmark`: pretrains a backbone briefly, and scores it as a proposer."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
from lightning.pytorch import Trainer

from lfir.datamodules.generated.held_out import FAMILIES
from lfir.datamodules.generated.task import Generated
from lfir.generator.generator import Generator
from lfir.generator.weights import shipped
from lfir.report.export import write_table
from lfir.search.trials import COUNTS, shares, summary
from lfir.training.command import Command
from lfir.training.tracking import wandb_loggers

OWN, BASE, CONTROL = "this backbone", "shipped", "uniform"
_MOST_STEPS = 20_000


def logged(config: Path) -> Generated:
    """The training steps of the data that a fit's config names."""
    task = Command("fit", [f"--config={config}"], None).datamodule.task
    return Generated(task.train.sample(_MOST_STEPS), task.vocabulary, {})


def _tasks(count: int, logs: Sequence[Generated]) -> Iterator[tuple[str, Generated]]:
    for place, (family, made) in enumerate(FAMILIES.items()):
        for number in range(count):
            yield family, made(np.random.default_rng([place, number]), number)
    yield from (("logs", log) for log in logs)


def scored(
    generators: Mapping[str, Generator],
    logs: Sequence[Generated],
    count: int,
    trees: Sequence[int] = COUNTS,
    base: str = BASE,
) -> pd.DataFrame:
    """The `summary` of some generators, the shipped one and the uniform control.

    Each family gives `count` tasks. Leads are over the generator `base`.
    """
    ready = {name: deepcopy(x).eval() for name, x in generators.items()}
    everyone = {**ready, BASE: shipped(), CONTROL: None}
    found = [(name, shares(*task, everyone, trees)) for name, task in _tasks(count, logs)]
    return summary(found, base)


def report(table: pd.DataFrame, trainer: Trainer, folder: Path) -> None:
    """Write `benchmark.csv`, and give the loggers the figures over all tasks."""
    write_table(table.set_index("family"), folder / "benchmark.csv")
    prefixes = {OWN: "benchmark", BASE: "benchmark/shipped", CONTROL: "benchmark/uniform"}
    figures = {
        f"{prefixes[row.generator]}/share_{row.trees}": row.share
        for row in table[table.family == "all"].itertuples()
    }
    for logger in trainer.loggers:
        logger.log_metrics(figures, trainer.global_step)
        logger.save()
    for tracker in wandb_loggers(trainer):
        tracker.log_table("benchmark", dataframe=table)
