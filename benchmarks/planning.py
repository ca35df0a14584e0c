"""The learning track of the 2023 planning competition: rules, the same search without, and LAMA."""

import resource
import subprocess
import sys
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from unified_planning.engines import SequentialPlanValidator
from unified_planning.io import PDDLReader

import lfir
from benchmarks.common import DATA, SCRATCH, Run, listing, run_fit, table

ROOT = DATA / "ipc2023"
DOMAINS = ("blocksworld", "ferry", "miconic", "transport", "satellite", "floortile", "rovers")
SECONDS = 60
EVERY_THIRD = range(3, 31, 3)
SAMPLE = (("easy", 15), ("medium", 6))


class Result(NamedTuple):
    """`moves` is NaN without a plan."""

    moves: float
    seconds: float
    rules_alone: bool = False


def is_valid(domain: Path, problem: Path, plan: str) -> bool:
    """By unified-planning's validator, which shares only the parser with lfir."""
    reader = PDDLReader()
    parsed = reader.parse_problem(str(domain), str(problem))
    validator = SequentialPlanValidator()
    validator.skip_checks = True
    return bool(validator.validate(parsed, reader.parse_plan_string(parsed, plan)).status)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@cache
def fitted(domain: str, uniform: bool) -> Run:
    paths = {"domain": "domain.pddl", "problems": "train", "plans": "plans"}
    flags = [f"--data.{option}={ROOT / domain / path}" for option, path in paths.items()]
    return run_fit("--config=pddl", *["--config=backbones/uniform"] * uniform, *flags)


@cache
def best_known() -> pd.Series:
    frame = pd.read_csv(ROOT / "best_known.csv")
    return frame.set_index(["domain", "set", "problem"]).best_known_moves


@cache
def first_plan(
    domain: str, level: str, number: int, rules: bool = True, uniform: bool = False
) -> Result:
    """`lfir.solve` on the processor's clock, so that other load does not count."""
    model = fitted(domain, uniform).model
    problem = ROOT / domain / level / f"p{number:02}.pddl"
    began = time.process_time()
    with patch("time.monotonic", time.process_time):
        plan = lfir.solve(model if rules else model.with_rules(""), problem, SECONDS, True)
    seconds = time.process_time() - began
    if plan is None:
        return Result(np.nan, seconds)
    assert is_valid(ROOT / domain / "domain.pddl", problem, str(plan)), problem
    return Result(len(plan.actions), seconds, plan.rules_alone)


def lama(domain: str, level: str, number: int) -> Result:
    driver = Path(find_spec("up_fast_downward").origin).parent / "downward/fast-downward.py"
    output = SCRATCH / f"{domain}-{level}-{number}.plan"
    options = [
        "--alias",
        "lama-first",
        "--overall-time-limit",
        f"{SECONDS}s",
        "--plan-file",
        output,
    ]
    files = [ROOT / domain / "domain.pddl", ROOT / domain / level / f"p{number:02}.pddl"]
    before = _children_seconds()
    done = subprocess.run(
        [sys.executable, driver, *options, *files], cwd=SCRATCH, capture_output=True, text=True
    )
    if done.returncode >= 30:  # Lower codes stand for a plan, for none, or for a limit.
        raise RuntimeError(done.stdout[-2000:] + done.stderr[-2000:])
    moves = output.read_text().count("\n(") + 1 if output.exists() else np.nan
    return Result(moves, _children_seconds() - before)


def _levels(domain: str) -> tuple[str, ...]:
    return ("easy", "medium") if domain in DOMAINS[:5] else ("easy",)


def fits() -> str:
    rows = []
    for domain in DOMAINS:
        model, seconds, gigabytes, _ = fitted(domain, False)
        solved = f"{model.metrics['test/solved']:.0%}"
        rows.append([domain, len(model.rules), solved, f"{seconds:.0f}", f"{gigabytes:.1f}"])
    return table(["domain", "rules", "held-out problems solved", "CPU seconds", "GB"], rows)


def _row(name: str, problems: list[tuple[str, str, int]]) -> list[object]:
    moves, seconds, alone = np.array([first_plan(*problem) for problem in problems]).T
    best = np.array([best_known()[d, level, f"p{n:02}.pddl"] for d, level, n in problems])
    found = np.isfinite(moves)
    ratio = f"{moves[found].sum() / best[found].sum():.3f}" if found.any() else ""
    longest = f"{seconds[found].max():.1f}" if found.any() else ""
    return [name, f"{found.sum()} of {len(found)}", int(alone.sum()), ratio, longest]


def solved() -> str:
    sets = {
        f"{domain}, {level}": [(domain, level, number) for number in EVERY_THIRD]
        for domain in DOMAINS
        for level in _levels(domain)
    }
    rows = [_row(*item) for item in sets.items()]
    five = [problem for some in sets.values() for problem in some if problem[0] in DOMAINS[:5]]
    four = [problem for problem in five if problem[0] != "satellite"]
    rows[10:10] = [_row("**these five**", five), _row("**without satellite**", four)]
    headers = ["problems", "solved", "by the rules alone", "moves / best known", "most CPU seconds"]
    return table(headers, rows)


def peers() -> str:
    def cell(result: Result) -> str:
        return "none" if np.isnan(result.moves) else f"{result.moves:.0f} ({result.seconds:.1f} s)"

    rows = []
    for domain in DOMAINS:
        for level, number in SAMPLE[: len(_levels(domain))]:
            problem = (domain, level, number)
            results = [first_plan(*problem), first_plan(*problem, rules=False), lama(*problem)]
            best = best_known()[domain, level, f"p{number:02}.pddl"]
            rows.append([f"{domain}, {level} p{number}", best, *map(cell, results)])
    return table(["problem", "best known", "lfir", "without rules", "LAMA's first plan"], rows)


def control() -> str:
    rows = []
    for domain in DOMAINS:
        problems = [(domain, level, n) for level in _levels(domain) for n in EVERY_THIRD]
        played = np.array(
            [[first_plan(*x, uniform=uniform) for x in problems] for uniform in (False, True)]
        )
        both = np.isfinite(played[:, :, 0]).all(0)
        for uniform, (moves, _, alone) in zip((False, True), played.swapaxes(1, 2), strict=True):
            run = fitted(domain, uniform)
            found = f"{np.isfinite(moves).sum()} of {len(moves)}"
            play = [len(run.model.rules), found, int(alone.sum()), f"{moves[both].sum():,.0f}"]
            cost = [f"{run.trees_to_best:,.0f}", f"{run.seconds:.0f}"]
            rows.append([domain, "uniform control" if uniform else "generator", *play, *cost])
    headers = ["rules", "solved", "by the rules alone", "moves", "trees", "CPU seconds"]
    return table(["domain", "trees from", *headers], rows)


def rules() -> str:
    return listing(fitted("transport", False).model.rules)
