"""Three logs of real people and two planted tables, beside the peers."""

import time
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

import lfir
from benchmarks import people_data
from benchmarks.common import SCRATCH, each, fit, listing, table
from benchmarks.peers import size, tuned
from benchmarks.people_data import Logged
from benchmarks.synthetic import tables
from lfir.datamodules.events.steps import event_steps
from lfir.datamodules.table.source import Source

EVERY_FIT = {"people": "same"}
"""These measure the rule language, so everyone gets the same weights."""

SEEDS = range(3)
PEERS = ("logistic regression", "FIGS", "EBM with interactions", "gradient boosting")
HEADERS = ["model", "held-out log loss", "rules, weights, leaves or cells", "CPU seconds"]


class Steps(NamedTuple):
    """What a peer gets: inputs, a column per decision, the people, and which rows are held out.

    `legal` says, by action, where it could be chosen.
    """

    x: pd.DataFrame
    y: pd.DataFrame
    person: pd.Series
    held_out: np.ndarray
    legal: pd.DataFrame | None = None


class Result(NamedTuple):
    loss: float
    size: int
    seconds: float


def _fitted(log: Logged, seed: int, **options: object) -> tuple[lfir.Model, Result]:
    began = time.process_time()
    model = fit(log.train, test_path=log.test, seed=seed, **log.options | EVERY_FIT | options)
    seconds = time.process_time() - began
    return model, Result(model.metrics["test/log_loss"], len(model.rules), seconds)


def _peer(name: str, steps: Steps) -> Result:
    began = time.process_time()
    test = steps.held_out
    losses = []
    parts = 0
    for _, y in steps.y.items():
        peer = tuned(name, steps.x[~test], y[~test], steps.person[~test])
        p = pd.DataFrame(peer.predict_proba(steps.x[test]), columns=peer.classes_)
        if steps.legal is not None:
            p *= steps.legal.loc[test, p.columns].to_numpy()
        losses.append(tables.log_loss(p.div(p.sum(axis=1), axis=0), y[test]))
        parts += size(peer)
    return Result(float(np.mean(losses)), parts, time.process_time() - began)


def _row(name: str, results: Sequence[Result]) -> list[str]:
    loss, parts, seconds = zip(*results, strict=True)
    return [name, each(loss, ".4f"), "; ".join(f"{n:,}" for n in parts), each(seconds, ".0f")]


def _compare(log: Logged, steps: Steps, peers: Sequence[str] = PEERS, seeds: range = SEEDS) -> str:
    """A row for lfir and for each peer; then the first seed's rules."""
    fits = [_fitted(log, seed) for seed in seeds]
    rows = [_row("lfir", [result for _, result in fits])]
    rows += [_row(name, [_peer(name, steps)]) for name in peers]
    return f"{table(HEADERS, rows)}\n\n{listing(fits[0][0].rules)}"


def _joined(log: Logged) -> tuple[pd.DataFrame, Callable[[pd.Series], np.ndarray]]:
    """All the rows, and a function that tells which of some people are held out."""
    held_out = set(log.test[log.options["episode"]])
    return pd.concat([log.train, log.test], ignore_index=True), (
        lambda people: people.isin(held_out).to_numpy()
    )


def _past(values: pd.DataFrame, person: pd.Series, lags: int) -> pd.DataFrame:
    """Each column's last few values, and its sum, mean and fading means over all earlier rows."""
    before = values.groupby(person).shift(fill_value=0)
    parts = {f"lag {k}": values.groupby(person).shift(k, fill_value=0) for k in range(1, lags + 1)}
    parts["sum"] = before.groupby(person).cumsum()
    parts["mean"] = parts["sum"].div(person.groupby(person).cumcount().clip(lower=1), axis=0)
    for half_life in (2, 8):
        fading = before.groupby(person).ewm(halflife=half_life, adjust=False).mean()
        parts[f"fading {half_life}"] = fading.droplevel(0).sort_index()
    return pd.concat([part.add_suffix(f" {name}") for name, part in parts.items()], axis=1)


def _two_step_steps(log: Logged) -> Steps:
    """The choice as +1 or -1, and the products with it that the task's literature uses."""
    frame, held_out = _joined(log)
    choice = np.where(frame.choice1 == "A", 1, -1)
    win = 2 * frame.win - 1
    common = 2 * frame.common - 1
    signed = {"choice": choice, "win": win, "common": common, "choice win": choice * win}
    signed |= {"choice common": choice * common, "choice win common": choice * win * common}
    x = _past(pd.DataFrame(signed), frame.subject, lags=5).assign(trial=frame.trial)
    return Steps(x, frame[["choice1"]], frame.subject, held_out(frame.subject))


def two_step() -> str:
    log = people_data.two_step()
    return _compare(log, _two_step_steps(log))


def _swissmetro_steps(log: Logged) -> Steps:
    """A row per choice, with the differences and ratios between the modes."""
    frame, held_out = _joined(log)
    keys = ["ID", "question"]
    wide = frame.pivot(index=keys, columns="mode", values=["time", "cost", "headway"])
    chosen = frame[frame.chosen == 1].set_index(keys).loc[wide.index]
    x = chosen[[*people_data.PERSON, *people_data.TRIP]].reset_index("question")
    x = x.assign(**{" ".join(name): values.to_numpy() for name, values in wide.items()})
    for name in ("time", "cost"):
        for a, b in combinations(people_data.MODES.values(), 2):
            x[f"{name} {a} - {b}"] = x[f"{name} {a}"] - x[f"{name} {b}"]
            x[f"{name} {a} / {b}"] = x[f"{name} {a}"] / x[f"{name} {b}"].replace(0, np.nan)
    chosen = chosen.reset_index()
    legal = wide["time"].notna().reset_index(drop=True)
    return Steps(x.reset_index(drop=True), chosen[["mode"]], chosen.ID, held_out(chosen.ID), legal)


def swissmetro() -> str:
    log = people_data.swissmetro()
    log.options["history"] = False
    return _compare(log, _swissmetro_steps(log))


def textbook() -> str:
    log = people_data.swissmetro()
    rules = SCRATCH / "textbook.txt"
    rules.write_text(people_data.TEXTBOOK)
    frame, _ = _joined(log)
    frame[["time", "cost"]] /= 100
    options = {"rules": rules, "discover": False, "l2": 0, "validation": 0, "test": 0}
    model = fit(frame, **log.options | EVERY_FIT | options)
    total = np.log(model.predict_proba(frame).probability[frame.chosen == 1]).sum()
    rows = [[f"`{rule}`", f"{rule.weight:.4f}"] for rule in model.rules]
    return table(["rule", "weight"], [*rows, ["log-likelihood", f"{total:.3f}"]])


def _event_steps(log: Logged) -> Steps:
    """lfir's own steps, with the past of every kind of event."""
    frame, held_out = _joined(log)
    recipe = fit(log.train, **log.options, discover=False).schema.recipe
    steps = event_steps(Source(frame, "the log"), recipe)
    case = steps[recipe.case]
    y = steps[list(recipe.actions)]
    x = steps.drop(columns=[recipe.case, recipe.decided, *recipe.kinds])
    for column, name in recipe.value_names.items():
        cells = x.pop(name).replace("", np.nan)
        if recipe.values[column] == "text":
            common = cells.isin(cells.value_counts().index[:20])
            x = x.join(pd.get_dummies(cells.where(common), prefix=name, dtype=float))
        else:
            x[name] = pd.to_numeric(cells.replace({"true": "1", "false": "0"}))
    past = _past(steps[list(recipe.kinds)].astype(float), case, lags=2)
    x = x.join(past.filter(regex=" (lag .|sum|fading 2)$"))
    decided = (steps[recipe.decided] == 1).to_numpy()
    x = x.loc[decided, x[decided & ~held_out(case)].nunique(dropna=False) > 1]
    return Steps(x, y[decided], case[decided], held_out(case)[decided])


def sepsis_next() -> str:
    log = people_data.sepsis()
    return _compare(log, _event_steps(log), ["gradient boosting"], SEEDS[:1])


def sepsis_clock() -> str:
    log = people_data.sepsis()
    log.options.update(people_data.CLOCK)
    return _compare(log, _event_steps(log))


def bending() -> str:
    return _small(tables.bending, SEEDS, PEERS)


def interacting() -> str:
    """No design choice saw these seeds."""
    return _small(tables.interacting, range(100, 106), PEERS[-1:])


def _small(make: Callable, seeds: range, peers: Sequence[str]) -> str:
    results: dict[str, list[Result]] = {}
    for seed in seeds:
        frame, truth = make(1200 + 20_000, seed)
        test = np.arange(len(frame)) >= 1200
        log = Logged(frame[~test], frame[test], tables.COLUMNS)
        x = frame.drop(columns=["patient", "action"])
        steps = Steps(x, frame[["action"]], frame.patient, test)
        found = {"true policy": Result(tables.log_loss(truth[test], log.test.action), 0, 0)}
        found["lfir"] = _fitted(log, seed)[1]
        found |= {name: _peer(name, steps) for name in peers}
        for name, result in found.items():
            results.setdefault(name, []).append(result)
    return table(HEADERS, [_row(name, some) for name, some in results.items()])


def planted() -> str:
    """Whether the planted bodies come back word for word, and what stands in for any other."""
    rows = []
    for seed in SEEDS:
        frame = tables.planted(12_000, seed).frame
        model = fit(frame, **tables.COLUMNS | EVERY_FIT, seed=seed)
        true = {str(rule) for rule in model.with_rules(tables.PLANTED).rules}
        others = [f"`{rule}`" for rule in model.rules if str(rule) not in true]
        rows.append([seed, len(model.rules), len(model.rules) - len(others), "; ".join(others)])
    return table(["seed", "rules", "planted, of 8", "the others"], rows)
