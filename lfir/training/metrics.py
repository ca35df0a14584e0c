"""Held-out figures. Every process holds all steps, so none is synchronised or counted twice."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torchmetrics.functional import classification

from lfir.data.demonstrations import Demonstrations
from lfir.logic.packed import Array
from lfir.model import WeightedRule, total


def ranking_scores(p: Array, taken: Array) -> dict[str, float]:
    """Figures for one action against the rest; none if it was always or never taken."""
    if taken.all() or not taken.any():
        return {}
    pair = torch.from_numpy(p), torch.from_numpy(taken).long()
    return {
        "auroc": float(classification.binary_auroc(*pair)),
        "auprc": float(classification.binary_average_precision(*pair)),
        "calibration_error": float(classification.binary_calibration_error(*pair, n_bins=10)),
    }


def measure(
    rules: Sequence[WeightedRule], data: Demonstrations, ranking: bool = True
) -> dict[str, float]:
    """Means over decisions and actions, and `name/action` for each plain action."""
    pooled: dict[str, list[float]] = defaultdict(list)
    separate = {}
    for decision in data.decisions:
        options = decision.options
        log_p = options.log_softmax(total(rules, data.states, options))
        best = log_p >= log_p[options.best(log_p)][options.step] - 1e-9
        pooled["log_loss"].append(-log_p[decision.chosen].mean())
        pooled["accuracy"].append((best[decision.chosen] / options.per_step(1.0 * best)).mean())
        if decision.binary:
            separate[f"log_loss/{decision.name}"] = float(pooled["log_loss"][-1])
        if not ranking or any(action.arity for action in options.actions):
            continue
        taken = decision.counts > 0
        for action in options.actions[decision.binary :]:
            where = options.groundings[action].where
            for name, value in ranking_scores(np.exp(log_p[where]), taken[where]).items():
                pooled[name].append(value)
                separate[f"{name}/{action.name}"] = value
    return {name: float(np.mean(values)) for name, values in pooled.items()} | separate
