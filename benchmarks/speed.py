"""The kernel, two processes, the demo and large inputs. Run these on an idle machine."""

import gzip
import shutil
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from benchmarks.common import DATA, SCRATCH, measured, run_fit, table
from benchmarks.synthetic import tables
from lfir.datamodules.facts.scenes import fact_vocabulary
from lfir.generator.writing import sample_uniformly
from lfir.irl.objectives import Likelihood
from lfir.logic import formula as f
from lfir.logic.grammar import Grammar
from lfir.logic.packed import unpack
from lfir.planning.worlds.blocksworld import BlocksWorld
from lfir.planning.worlds.experts import record
from lfir.search.screen import Screen

WRITE_TABLE = """
import sys
from benchmarks.synthetic.tables import planted
planted(int(sys.argv[1]), 0, useless=24).frame.to_csv(sys.argv[2], index=False)
"""
EXTRACT = """
import sys, yaml
from lfir.configuration import config_path
from lfir.datamodules import MimicData
options = yaml.safe_load(config_path("mimic4").read_text())["data"]["init_args"]
assert len(MimicData(sys.argv[1], **options, cache_dir=sys.argv[1] + "/cache").frame) > 20_000
"""


def _dense(formula: f.Formula, facts: dict) -> torch.Tensor:
    """Truth values (S, N or 1, N or 1) as float32."""
    if isinstance(formula, f.Literal):
        truth = facts[formula.predicate]
        placed = {
            (0,): lambda: truth[:, :, None],
            (1,): lambda: truth[:, None],
            (0, 1): lambda: truth,
            (1, 0): lambda: truth.mT,
        }[formula.args]()
        return 1 - placed if formula.negated else placed
    if isinstance(formula, f.Quantified):
        reduce = torch.amax if formula.op == "exists" else torch.amin
        return reduce(_dense(formula.body, facts), 1 + formula.var, keepdim=True)
    result = _dense(formula.parts[0], facts)
    for part in formula.parts[1:]:
        result = (torch.minimum if formula.op == "and" else torch.maximum)(
            result, _dense(part, facts)
        )
    return result


def _fastest(job: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    times = []
    for _ in range(4):
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return min(times), result


def kernel() -> str:
    torch.set_num_threads(1)
    world = BlocksWorld((10, 10))
    rng = np.random.default_rng(0)
    steps = 1536
    data = record(world, steps, 0.05, rng).demonstrations.take(np.arange(steps))
    problem = Likelihood().problem(data, 0, None)
    vocabulary = fact_vocabulary(data.states, world.schema)
    grammar = Grammar(vocabulary, problem.actions, 16)
    options = problem.options
    sampled = dict.fromkeys(
        grammar.decode(tree).body for tree in sample_uniformly(grammar, [(0,)] * 60_000, rng).trees
    )
    bodies = [body for body in sampled if f.size(body) == 10][:1000]
    p = problem.fit([], []).point.policy
    facts = {
        k: torch.tensor(np.moveaxis(unpack(data.states.truth(k), steps), -1, 0))
        .float()
        .contiguous()
        for k in vocabulary.arities
    }
    mass, chosen = torch.zeros(2, steps, 11, 11)
    cells = tuple(torch.tensor(index).long() for index in (options.step, *options.args.T))
    mass[cells] = torch.tensor(p).float()
    chosen[cells] = torch.tensor(problem.counts).float()

    def dense() -> np.ndarray:
        rows = []
        for body in bodies:
            truth = _dense(body, facts)
            m = (truth * mass).sum((1, 2))
            rows.append([(truth * chosen).sum(), m.sum(), m @ m])
        return np.array(rows)

    screen = Screen(problem)
    slow, expected = _fastest(dense)
    fast, found = _fastest(lambda: screen.of_bodies(problem.actions[0], bodies)(p, 0.0))
    np.testing.assert_allclose(found[:, :3], expected, rtol=1e-3, atol=1e-3)
    rates = [f"{len(bodies) / seconds:,.0f}" for seconds in (slow, fast)]
    return table(
        ["dense float32 PyTorch, rules/s", "lfir, rules/s", "ratio"],
        [[*rates, f"{slow / fast:.0f}"]],
    )


def ranks() -> str:
    rows = []
    flags = [
        "--config",
        "sorting",
        "--trainer.accelerator",
        "cpu",
        "--trainer.precision",
        "bf16-mixed",
    ]
    for devices in (1, 2):
        run = run_fit(
            *flags,
            "--trainer.devices",
            devices,
            "--trainer.strategy",
            "ddp" if devices > 1 else "auto",
        )
        log = pd.read_csv(next(run.folder.rglob("metrics.csv"))).dropna(subset="search/scored")
        scored, seconds = (
            log[key].iloc[-1] - log[key].iloc[0] for key in ("search/scored", "search/seconds")
        )
        rows.append([devices, f"{run.model.metrics['test/solved_50']:.0%}", scored / seconds])
    return table(
        ["processes", "solved at 50", "trees scored per second of whole rounds", "ratio"],
        [[*row[:2], f"{row[2]:.0f}", f"{row[2] / rows[0][2]:.2f}"] for row in rows],
    )


def demo() -> str:
    run = run_fit("--config", "blocksworld", threads=2)
    moves = run.model.metrics["test/moves_50"]
    cost = f"{run.seconds:.0f} s, {run.gigabytes:.2f} GB"
    return f"The BlocksWorld demo on two cores: {cost}, {moves:.1f} moves at 50."


def large_table() -> str:
    rows = []
    columns = [f"--data.{key}={name}" for key, name in tables.COLUMNS.items()]
    for steps in (100_000, 1_000_000):
        path = SCRATCH / "large.csv"
        measured(["-c", WRITE_TABLE, steps, path])
        model, seconds, gigabytes, _ = run_fit("--config", "table", "--data.path", path, *columns)
        rows.append(
            [
                f"{steps:,}",
                len(model.rules),
                f"{model.metrics['test/log_loss']:.4f}",
                f"{seconds:.0f}",
                f"{gigabytes:.2f}",
            ]
        )
    return table(["steps", "rules", "log loss", "seconds", "GB"], rows)


def large_mimic() -> str:
    """The demo's tables, repeated under new patient, visit and stay numbers."""
    root = SCRATCH / "mimic"
    copies = 45
    root.mkdir()
    for name in ("patients", "admissions", "prescriptions", "labevents", "icustays", "chartevents"):
        frame = pd.read_csv(next((DATA / "mimic4_demo").glob(f"*/{name}.csv.gz")), dtype=str)
        ids = [column for column in ("subject_id", "hadm_id", "stay_id") if column in frame]
        frame[ids] = "@copy@" + frame[ids]
        header, body = frame.to_csv(index=False).encode().split(b"\n", 1)
        with gzip.open(root / f"{name}.csv.gz", "wb", compresslevel=1) as file:
            file.write(header + b"\n")
            for copy in range(copies):
                file.write(body.replace(b"@copy@", b"%d" % (copy + 1)))
    (first, gigabytes), (again, _) = (measured(["-c", EXTRACT, root], threads=2) for _ in range(2))
    shutil.rmtree(root)
    cost = f"{first:.0f} s and {gigabytes:.2f} GB; {again:.0f} s from the cache"
    return f"{copies * len(frame):,} chart rows: {cost}."
