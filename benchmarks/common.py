"""Running fits, and laying results out."""

import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

import lfir

DATA = Path(os.environ.get("LFIR_DATA", Path(__file__).parents[2] / "shared" / "data"))
SEEDS = range(5)
_SCRATCH = TemporaryDirectory(prefix="lfir-benchmarks-")
SCRATCH = Path(_SCRATCH.name)
# A process's peak memory starts at that of its parent, so a small process starts the measured one.
_STARTER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status)
"""


class Run(NamedTuple):
    model: lfir.Model
    seconds: float
    gigabytes: float
    folder: Path

    @property
    def trees_to_best(self) -> float:
        return pd.read_csv(next(self.folder.rglob("metrics.csv")))["search/scored_to_best"].max()


def measured(command: Sequence[object], threads: int = 1) -> tuple[float, float]:
    """Seconds and peak gigabytes of a Python command. On one thread, the processor's seconds."""
    env = os.environ | {"OMP_NUM_THREADS": str(threads), "XDG_CACHE_HOME": str(SCRATCH)}
    starter = [sys.executable, "-c", _STARTER, sys.executable, *map(str, command)]
    began = time.monotonic()
    done = subprocess.run(starter, env=env, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    seconds, kilobytes = map(float, done.stdout.split())
    return seconds if threads == 1 else time.monotonic() - began, kilobytes / 1e6


def run_fit(*args: object, threads: int = 1) -> Run:
    """`lfir fit` in a process of its own, start-up, test and report included."""
    folder = SCRATCH / f"run{time.monotonic_ns()}"
    cost = measured(["-m", "lfir", "fit", *args, "--run_dir", folder], threads)
    return Run(lfir.load(folder), *cost, folder)


def fit(frame, **options) -> lfir.Model:
    with warnings.catch_warnings(action="ignore"):
        return lfir.fit(frame, **options)


def discovered(model: lfir.Model) -> list:
    """The policy rules beside intercepts."""
    return [rule for rule in model.rules if not rule.rule.is_intercept]


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def each(values: Iterable[float], form: str = ".3f") -> str:
    """One figure per seed."""
    return ", ".join(format(value, form) for value in values)


def span(values: Sequence[float], form: str = ".0f") -> str:
    return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def listing(rules: Iterable[object]) -> str:
    return "```text\n" + "\n".join(map(repr, rules)) + "\n```"
