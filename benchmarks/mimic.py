"""Both MIMIC demos, in five folds by patient."""

import time

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import roc_auc_score

from benchmarks.common import DATA, SCRATCH, fit, table
from benchmarks.peers import PEERS, history_features, macro, size, tuned
from lfir.configuration import config_path
from lfir.datamodules import MimicData

FOLDS = 5
RESAMPLES = 300
NOT_FEATURES = ["subject_id", "year", "ends", "time"]


def steps_and_options(version: int) -> tuple[pd.DataFrame, dict]:
    """The step table, and the shipped config as options of `lfir.fit`."""
    config = yaml.safe_load(config_path(f"mimic{version}").read_text())
    root = str(DATA / f"mimic{version}_demo")
    steps = MimicData(root, **config["data"]["init_args"], cache_dir=str(SCRATCH)).frame
    options = config["model"]["search"]
    options |= {
        "episode": "episode",
        "time": "time",
        "group": "subject_id",
        "ignore": ["year", "ends"],
    }
    options["validation"] = config["data"]["init_args"]["validation"]
    return steps, options | {"action": [name for name in steps if name.startswith("order_")]}


def _auroc(p: np.ndarray, taken: np.ndarray, fold: np.ndarray, weight: np.ndarray) -> float:
    """The mean over folds and classes. Pooling folds would reward their different intercepts."""
    scores = []
    for number in range(FOLDS):
        rows = (fold == number) & (weight > 0)
        for a in range(p.shape[1]):
            if 0 < taken[rows, a].sum() < rows.sum():
                scores.append(roc_auc_score(taken[rows, a], p[rows, a], sample_weight=weight[rows]))
    return float(np.mean(scores))


def _compare(version: int) -> str:
    steps, options = steps_and_options(version)
    actions = options["action"]
    rng = np.random.default_rng(0)
    patient = pd.factorize(steps.subject_id)[0]
    fold = rng.permutation(patient.max() + 1)[patient] % FOLDS
    x = history_features(steps.drop(columns=NOT_FEATURES), "episode", actions)
    taken = steps[actions].to_numpy() == 1
    draws = rng.multinomial(
        patient.max() + 1, np.ones(patient.max() + 1) / (patient.max() + 1), RESAMPLES
    )
    rows = []
    resampled = {}
    for name in ("lfir", *PEERS):
        p = np.zeros(taken.shape)
        parts = []
        began = time.process_time()
        for number in range(FOLDS):
            train = fold != number
            test = fold == number
            if name == "lfir":
                model = fit(steps[train], **options, test=0)
                p[test] = model.predict_proba(steps[test])
                parts += [sum(rule.action == action for rule in model.rules) for action in actions]
                continue
            for a, action in enumerate(actions):
                peer = tuned(name, x[train], steps[action][train], patient[train])
                p[test, a] = peer.predict_proba(x[test])[:, 1]
                parts.append(size(peer))
        seconds = (time.process_time() - began) / FOLDS
        resampled[name] = np.array([_auroc(p, taken, fold, draw[patient]) for draw in draws])
        loss = -np.log(np.where(taken, p, 1 - p).clip(1e-3)).mean()
        _, auprc, error = np.mean([macro(p[fold == k], taken[fold == k]) for k in range(FOLDS)], 0)
        own, gap = (
            "{:.3f} to {:.3f}".format(*np.quantile(values, (0.025, 0.975)))
            for values in (resampled[name], resampled["lfir"] - resampled[name])
        )
        auroc = f"{_auroc(p, taken, fold, np.ones(len(p))):.3f} ({own})"
        rows.append(
            [
                name,
                auroc,
                gap * (name != "lfir"),
                f"{loss:.3f}",
                f"{auprc:.3f}",
                f"{error:.3f}",
                f"{max(parts):,}",
                f"{seconds:.0f}",
            ]
        )
    headers = [
        "model",
        "macro AUROC (95%)",
        "lfir's lead (95%)",
        "log loss",
        "AUPRC",
        "calibration error",
    ]
    caption = f"{len(steps)} steps of {patient.max() + 1} patients:"
    return f"{caption}\n\n" + table([*headers, "largest size per class", "seconds per fold"], rows)


def mimic4() -> str:
    return _compare(4)


def mimic3() -> str:
    return _compare(3)
