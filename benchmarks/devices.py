"""`make test-gpu`: a fit, the reader of people and pretraining, in each precision and layout.

Each result is compared with that of one CPU process in 32 bits. Without a GPU the same steps run
on two CPU processes.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pandas as pd
import torch

from benchmarks.common import SCRATCH, measured, table
from benchmarks.synthetic import people
from lfir.datamodules import GeneratedData

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
TASKS, EPOCHS = 48, 3


class Job(NamedTuple):
    """A command, its logged loss, and by what share that may exceed the CPU's."""

    flags: list[str]
    loss: str
    tolerance: float


class Layout(NamedTuple):
    accelerator: str
    devices: int
    precision: str


def _jobs() -> dict[str, Job]:
    people.kinds(60, 30, 0).frame.to_csv(SCRATCH / "people.csv", index=False)
    columns = ["--data.episode=person", "--data.time=step", "--data.action=[act]"]
    reader = ["--config=table", f"--data.path={SCRATCH}/people.csv", "--model.people=reader"]
    fit = [
        "--config=blocksworld",
        "--data.steps=800",
        "--data.sizes=[4,6]",
        "--data.test_sizes=[6]",
    ]
    fit += ["--data.test_problems=20", "--trainer.max_epochs=4"]
    lessons = {"tasks": TASKS, "validation_tasks": 16, "cache_dir": str(SCRATCH)}
    data = GeneratedData(**lessons)
    for some in (data.training, data.validation):  # So that no run's time includes making them.
        for index in range(len(some)):
            some[index]
    pretrain = [f"--data.{name}={value}" for name, value in lessons.items()]
    pretrain += ["--config=pretrain", f"--trainer.max_epochs={EPOCHS}"]
    return {
        "fit": Job(["fit", *fit], "test/log_loss", 0.1),
        "reader": Job(["fit", *reader, *columns, "--trainer.max_epochs=6"], "test/log_loss", 0.02),
        "pretrain": Job(["pretrain", *pretrain], "val/generator_loss", 0.1),
    }


def _run(name: str, job: Job, layout: Layout) -> tuple[float, str, float]:
    """The loss, the throughput and the seconds of the whole command."""
    folder = SCRATCH / "-".join(map(str, [name, *layout]))
    options = layout._asdict() | {"strategy": "ddp" if layout.devices > 1 else "auto"}
    if name == "pretrain":  # The same number of tasks to a step.
        options["accumulate_grad_batches"] = 2 // layout.devices
    flags = [f"--trainer.{option}={value}" for option, value in options.items()]
    began = time.monotonic()
    measured(["-m", "lfir", *job.flags, *flags, f"--run_dir={folder}"])
    seconds = time.monotonic() - began
    logged = pd.read_csv(next(folder.rglob("metrics.csv"))).ffill().iloc[-1]
    if name == "pretrain":
        speed = f"{logged['train/tasks_per_second']:.0f} tasks/s"
    else:
        speed = f"{logged['search/scored'] / logged['search/seconds']:.0f} trees/s"
    return logged[job.loss], speed, seconds


def compared() -> str:
    gpus = torch.cuda.device_count()
    places = [("gpu", 1), *[("gpu", 2)] * (gpus > 1)] if gpus else [("cpu", 2)]
    base = Layout("cpu", 1, PRECISIONS[0])
    layouts = [base, *(Layout(*place, x) for place in places for x in PRECISIONS)]
    runs = [(name, job, layout) for name, job in _jobs().items() for layout in layouts]
    with ThreadPoolExecutor(min(max((os.cpu_count() or 1) // 4, 1), 3)) as pool:
        results = [*pool.map(lambda run: _run(*run), runs)]
    rows = []
    for (name, job, layout), (loss, speed, seconds) in zip(runs, results, strict=True):
        if layout == base:
            limit = loss * (1 + job.tolerance)
        verdict = "yes" if loss <= limit else "NO"
        rows.append([name, *layout, f"{loss:.3f}", verdict, speed, f"{seconds:.0f}"])
    headers = ["job", "on", "devices", "precision", "loss", "as on a CPU", "throughput", "seconds"]
    where = (
        f"On {torch.cuda.get_device_name()}."
        if gpus
        else "No GPU was found, so two CPU processes stand in. There 16-mixed runs as bf16-mixed."
    )
    return f"{where}\n\n{table(headers, rows)}"


if __name__ == "__main__":
    print(found := compared())
    sys.exit("| NO |" in found)
