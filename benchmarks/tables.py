"""Planted and smooth tables, beside the peers."""

import time

import numpy as np
import pandas as pd

from benchmarks.common import SEEDS, each, fit, table
from benchmarks.peers import PEERS, history_features, macro, size, tuned
from benchmarks.synthetic import tables

HEADERS = [
    "model",
    "log loss by seed",
    "AUROC",
    "AUPRC",
    "calibration error",
    "size by seed",
    "seconds",
]


def _compare(make, steps: int) -> str:
    results = {}
    for seed in SEEDS[:3]:
        frame, truth = make(steps + 20_000, seed)
        train = frame[:steps]
        test = frame[steps:]
        x = history_features(frame, "patient", ["action"])
        for name in ("true policy", "lfir", *PEERS):
            began = time.process_time()
            if name == "true policy":
                p = truth[steps:]
                parts = 0
            elif name == "lfir":
                model = fit(train, **tables.COLUMNS, seed=seed)
                p = model.predict_proba(test)
                parts = len(model.rules)
            else:
                peer = tuned(name, x[:steps], train.action, train.patient)
                p = pd.DataFrame(peer.predict_proba(x[steps:]), columns=peer.classes_)
                parts = size(peer)
            taken = test.action.to_numpy()[:, None] == p.columns.to_numpy()
            scores = [tables.log_loss(p, test.action), *macro(p.to_numpy(), taken)]
            results.setdefault(name, []).append([*scores, parts, time.process_time() - began])
    rows = []
    for name, runs in results.items():
        loss, *ranking, parts, seconds = np.array(runs).T
        cost = (
            [each(parts, ",.0f").replace(", ", "; "), f"{seconds.mean():.0f}"]
            if parts.any()
            else ["", ""]
        )
        rows.append([name, each(loss, ".4f"), *(f"{s.mean():.3f}" for s in ranking), *cost])
    return table(HEADERS, rows)


def planted() -> str:
    survivors = []
    for seed in SEEDS:
        frame = tables.planted(12_000, seed).frame
        frame["action"] = np.random.default_rng(seed).permutation(frame.action)
        model = fit(frame, **tables.COLUMNS, seed=seed)
        survivors.append(sum(not str(rule).endswith("<- true") for rule in model.rules))
    shuffled = f"Rules other than intercepts on shuffled actions, by seed: {each(survivors, 'd')}."
    return f"{_compare(tables.planted, 12_000)}\n\n{shuffled}"


def smooth() -> str:
    return _compare(tables.smooth, 12_000)
