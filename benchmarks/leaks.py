"""How often a fit stops for a column that follows from the choice, and how often for nothing."""

import json
import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks import people_data
from benchmarks.common import DATA, table
from lfir import InputError
from lfir.datamodules import TableData

SEEDS = range(1000, 1060)
COLUMNS = {"episode": "person", "time": "trial", "action": "choice"}
INPUTS = {
    "one": "one input",
    "independent": "several independent inputs",
    "correlated": "several correlated inputs",
    "drifting": "inputs that drift",
    "caused": "an input that the previous action moves",
    "expert": "a deterministic expert",
}
OUTCOMES = {
    "flag": "yes or no, by the action",
    "number": "a number, by the action",
    "additive": "a number, by the action and an input",
    "correct": "whether the action was the right one",
    "matched": "a chance reward for the right action",
}


def generated(seed: int, inputs: str, outcome: str | None) -> pd.DataFrame:
    """500 to 5,000 choices among 2 to 4 actions. The outcome, if any, is the column `v`.

    In half of the logs people differ, and in half they have a habit.
    """
    rng = np.random.default_rng([seed, *(inputs + str(outcome)).encode()])
    trials = int(rng.integers(10, 50))
    people = int(np.exp(rng.uniform(np.log(500), np.log(5000)))) // trials + 1
    actions = int(rng.integers(2, 5))
    count = 1 if inputs == "one" else int(rng.integers(2, 6))
    shared = rng.uniform(0.2, 0.8) * (inputs in ("correlated", "expert"))
    memory = rng.uniform(0.3, 0.9) * (inputs == "drifting")
    levels = np.linspace(-0.5, 0.5, actions)
    weights = np.array([rng.permutation(levels) * rng.uniform(0, 1.5) for _ in range(count)])
    weights[0] = levels * rng.uniform(1, 2.5) * actions / 2
    bias = rng.normal(0, 0.6, (people, actions)) * rng.integers(2)
    habit = rng.uniform(0.5, 1.5) * rng.integers(2)
    flags = np.append(False, rng.random(count - 1) < 0.3)
    effect = rng.permutation(levels) * rng.uniform(1, 2)
    state = rng.normal(size=(people, count))
    last = np.zeros((people, actions))
    parts = []
    for trial in range(trials):
        fresh = np.sqrt(1 - shared) * rng.normal(size=state.shape)
        fresh += np.sqrt(shared) * rng.normal(size=(people, 1))
        state = memory * state + np.sqrt(1 - memory**2) * fresh
        state[:, -1] += last @ effect * (inputs == "caused")
        x = np.where(flags, state > 0, state).round(2)
        noise = rng.gumbel(size=last.shape) + bias + habit * last
        choice = (x @ weights + noise * (inputs != "expert")).argmax(1)
        last = np.eye(actions)[choice]
        right = choice == np.digitize(x[:, 0], np.linspace(-1, 1, actions + 1)[1:-1])
        results = {
            "flag": rng.random(people) < 0.5 + 0.35 * effect[choice],
            "number": (effect[choice] + rng.normal(size=people)).round(2),
            "additive": (effect[choice] + x[:, 0] / 2 + rng.normal(size=people)).round(2),
            "correct": right,
            "matched": rng.random(people) < np.where(right, 0.8, 0.2),
        }
        columns = {"person": np.arange(people), "trial": trial, "choice": choice}
        columns |= {f"x{i}": x[:, i] for i in range(count)}
        parts.append(pd.DataFrame(columns | ({"v": results[outcome]} if outcome else {})))
    return pd.concat(parts, ignore_index=True)


def objection(frame: pd.DataFrame, **options: object) -> str:
    """What stops a fit, if anything."""
    with warnings.catch_warnings(action="ignore"):
        task = TableData(frame, **options).task
    try:
        task.check([], discover=True)
    except InputError as error:
        return str(error)
    return ""


def innocent() -> str:
    rows = []
    for inputs, text in INPUTS.items():
        stops = [objection(generated(seed, inputs, None), **COLUMNS) for seed in SEEDS]
        rows.append([text, f"{sum(map(bool, stops))} of {len(stops)}"])
    return table(["log without an outcome", "stops"], rows)


def leaking() -> str:
    """The logs take turns among the kinds of input. A stop counts only if it names the outcome."""
    kinds = [kind for kind in INPUTS if kind != "expert"]
    rows = []
    for outcome, text in OUTCOMES.items():
        logs = (generated(seed, kinds[seed % len(kinds)], outcome) for seed in SEEDS)
        stops = ["'v'" in objection(log, **COLUMNS) for log in logs]
        rows.append([text, f"{sum(stops)} of {len(stops)}"])
    return table(["undeclared outcome", "stops"], rows)


def real_logs() -> Iterator[tuple[str, pd.DataFrame, dict, list[str]]]:
    """Each log's training people, its columns' roles, and its outcomes."""
    roles = {"episode": "episode", "time": "t", "action": "action", "group": "id"}
    for name, about in json.loads((DATA / "choices/index.json").read_text()).items():
        frame = pd.read_csv(DATA / f"choices/{name}.csv.gz")
        yield name, frame[frame.id % 4 != 0], roles, about["outcomes"]
    for log in (people_data.two_step, people_data.swissmetro):
        frame, _, options = log()
        outcomes = options.pop("outcomes", [])
        yield log.__name__, frame, options, outcomes
    buses = pd.read_csv(DATA / "rust_bus/bus_months.csv")
    yield "rust_bus", buses, {"episode": "bus_id", "time": "period", "action": "replace"}, []


def real() -> str:
    rows = []
    for name, frame, roles, outcomes in real_logs():
        masked = {column: f"v{number}" for number, column in enumerate(outcomes)}
        cells = []
        for names in ({}, masked):
            said = objection(frame.rename(columns=names), **roles)
            cells.append(", ".join(x for x in frame if f"{names.get(x, x)!r} (" in said) or said)
        declared = objection(frame, **roles, outcomes=outcomes or None)
        rows.append([name, ", ".join(outcomes), *cells, "stops" if declared else "fits"])
    headers = ["log", "its outcomes", "stops for", "with their names hidden", "once declared"]
    return table(headers, [[cell or "none" for cell in row] for row in rows])


def speed() -> str:
    rng = np.random.default_rng(0)
    rows = []
    for steps, columns in ((5_000, 10), (1_000_000, 10), (5_000, 1_990)):
        frame = pd.DataFrame(rng.normal(size=(steps, columns)).round(2)).add_prefix("x")
        choice = frame.x0 + rng.logistic(size=steps) > 0
        keys = {"person": np.arange(steps) // 50, "trial": np.arange(steps) % 50, "choice": choice}
        task = TableData(pd.concat([frame, pd.DataFrame(keys)], axis=1), **COLUMNS).task
        began = time.process_time()
        task.check([], discover=True)
        rows.append([f"{steps:,}", f"{columns:,}", f"{time.process_time() - began:.1f}"])
    return table(["rows", "columns", "CPU seconds for the checks"], rows)
