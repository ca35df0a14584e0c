"""The worked examples of examples/public_logs.py, and how often the intervals are right."""

import contextlib
import runpy
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import lfir
from benchmarks.common import DATA, SCRATCH, table
from benchmarks.synthetic import choosers
from lfir.datamodules import TableData
from lfir.irl.objectives import Likelihood
from lfir.logic.parsing import parse_rules
from lfir.search.conclusion import conclude
from lfir.search.discovery import Discovery, Request
from lfir.search.settings import SearchSettings

LOGS = 400


@cache
def _examples() -> dict:
    """The names that the script leaves."""
    (SCRATCH / "choices").symlink_to(DATA / "choices")
    with contextlib.chdir(SCRATCH), warnings.catch_warnings(action="ignore"):
        return runpy.run_path(str(Path(__file__).parents[1] / "examples/public_logs.py"))


def _with_interval(numbers, form: str = ".2f") -> str:
    return "{:{f}} ({:{f}} to {:{f}})".format(*numbers, f=form)


def gambles() -> str:
    everyone, each, groups = (
        _examples()[name][["estimate", "low", "high"]] for name in ("everyone", "each", "groups")
    )
    names = ["everyone", "gains as large as losses", "gains twice as large", "the difference"]
    rows = zip(names, map(_with_interval, pd.concat([everyone, groups]).to_numpy()), strict=True)
    low, middle, high = each.estimate.quantile([0.1, 0.5, 0.9])
    return (
        f"{table(['people', 'loss aversion'], rows)}\n\nThe median person has {middle:.2f}, and "
        f"eight in ten lie from {low:.2f} to {high:.2f}."
    )


def bail() -> str:
    rows = []
    for name, column in (("sex", "male"), ("race", "white"), ("report", "risk_report_shown")):
        changes = _examples()[name].sort_index()[["mean_change", "mean_low", "mean_high"]]
        rows.append([f"`{column}`", *(_with_interval(100 * x, "+.1f") for x in changes.to_numpy())])
    return table(["points of chance", *(f"action {x}" for x in changes.index)], rows)


def strategies() -> str:
    shares = _examples()["shares"]
    cells = shares[["estimate", "low", "high"]].apply(_with_interval, axis=1).unstack(sort=False)
    return table(["treatment", *cells], cells.reset_index().to_numpy())


def pinned(frame: pd.DataFrame, rules: str) -> lfir.Model:
    """As `lfir.fit` with `discover=False` and `people="own"`, but without a Trainer."""
    task = TableData(frame, **choosers.COLUMNS, validation=0, test=0, outcomes=[]).task
    given = parse_rules(rules, task.schema.signature)
    request = Request(Likelihood(), SearchSettings(), given, None, False, 0, 1, "own")
    return conclude(Discovery(task, request), 0).model


def covered(seed: int) -> dict[str, float]:
    """On one log, the share of each kind of interval that holds the truth."""
    frame, own = choosers.choose(seed)
    model = pinned(frame, choosers.RULES)
    names = model.to_frame().reset_index().set_index("rule").weight
    gain, loss = names["take <- per gain"], names["take <- per loss"]
    people = frame.person.nunique()
    rivals = (model.with_rules(f"0.8 take <- per {x}") for x in ("gain", "loss"))
    symmetric = choosers.symmetric(seed, people).eval("loss = -loss")
    ratio = f"-{loss} / {gain}"
    found = {
        "a ratio of mean weights": (model.estimate(ratio), -choosers.LOSS / choosers.GAIN),
        "that ratio's difference between groups": (model.estimate(ratio, frame, "female")[2:], 0),
        "the effect of a column without a rule": (
            model.effect(frame, "female").loc[["take"]],
            choosers.FEMALE,
        ),
        "each person's weight": (model.estimate(gain, people=frame), own),
        "the difference between two equally good models": (lfir.compare(*rivals, symmetric), 0),
    }
    return {name: ((x.low <= true) & (true <= x.high)).mean() for name, (x, true) in found.items()}


def coverage(first: int = 0, logs: int = LOGS) -> str:
    shares = pd.DataFrame(map(covered, range(first, first + logs))).mean()
    return table(["interval for", "covers"], [[x, f"{np.mean(y):.1%}"] for x, y in shares.items()])
