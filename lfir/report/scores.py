"""How good the rules are: their held-out log loss, beside base rates and gradient boosting."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from lfir.choice.intervals import intervals
from lfir.choice.problem import EXACT, Problem, observed, ruled_actions
from lfir.data.demonstrations import Demonstrations, logits
from lfir.data.task import Task
from lfir.logic.packed import Array
from lfir.model import Model
from lfir.report.boosting import boosted_policy, can_boost
from lfir.report.evidence import FEWEST
from lfir.search.findings import Conclusion

Predictor = Callable[[Task, Demonstrations], list[Array]]
"""Learns from a task's seen steps, and gives each decision's log-probabilities on other steps."""


class Score(NamedTuple):
    """A mean log loss per decision, with a 95% interval over groups."""

    name: str
    loss: float
    low: float
    high: float


class Scores(NamedTuple):
    """The rules' score first. `lead` says by how much they beat each of the others."""

    rows: list[Score]
    lead: list[Score]
    groups: int


def held_out_scores(conclusion: Conclusion, task: Task) -> Scores | None:
    """On the folds if there are any, else on the test steps. None if those have few groups."""
    trials: list[tuple[Task, Model]] = [(task, conclusion.model)]
    if conclusion.folds:
        trials = [(task.with_split(fold.split), fold.model) for fold in conclusion.folds]
    tests = [(own, model, test) for own, model in trials if (test := own.part("test"))]
    group = np.concatenate([np.zeros(0, int), *(test.group for *_, test in tests)])
    if len(np.unique(group)) < FEWEST:
        return None
    weight = np.concatenate([test.weight for *_, test in tests])
    peers: dict[str, Predictor] = {"Base rates": base_rates}
    if find_spec("sklearn") and can_boost(task):
        peers["Gradient boosting"] = boosted_policy
    losses = {"These rules": [_losses(test, model.log_policy(test)) for _, model, test in tests]}
    for name, predictor in peers.items():
        losses[name] = [_losses(test, predictor(own, test)) for own, _, test in tests]
    joined = {name: np.concatenate(parts) for name, parts in losses.items()}
    own_losses = joined["These rules"]
    return Scores(
        [_score(name, values, weight, group) for name, values in joined.items()],
        [_score(name, joined[name] - own_losses, weight, group) for name in peers],
        len(np.unique(group)),
    )


def base_rates(task: Task, test: Demonstrations) -> list[Array]:
    """Intercepts alone: how common each action is, given which are legal."""
    found = []
    for number, decision in enumerate(test.decisions):
        _, intercepts = ruled_actions(task.seen, number)
        weights = np.zeros(len(intercepts))
        if intercepts:
            problem = Problem(observed(task.seen, number), (), (), 1e-3)
            weights = problem.fit(intercepts, weights, EXACT).weights
        options = decision.options
        found.append(options.log_softmax(logits(intercepts, weights, test.states, options)))
    return found


def _losses(data: Demonstrations, policy: Sequence[Array]) -> Array:
    """(S,) the mean over the decisions."""
    pairs = zip(policy, data.decisions, strict=True)
    return -np.mean([log_p[decision.chosen] for log_p, decision in pairs], axis=0)


def _score(name: str, values: Array, weight: Array, group: Array) -> Score:
    """The error is that of a ratio of sums over independent groups."""
    mean = float(np.average(values, weights=weight))
    sums = np.bincount(np.unique(group, return_inverse=True)[1], weight * (values - mean))
    count = len(sums)
    error = np.sqrt(count / (count - 1) * sums @ sums) / weight.sum()
    low, high = intervals(np.array([mean]), np.array([error]), count)[0].tolist()
    return Score(name, mean, low, high)
