"""How good the rules are: their held-out log loss, beside base rates and gradient boosting."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from lfir.choice.forecasts import step_losses
from lfir.choice.intervals import mean_interval
from lfir.choice.problem import EXACT, Problem, observed, ruled_actions
from lfir.data.amounts import last_of
from lfir.data.demonstrations import Demonstrations, logits
from lfir.data.episodes import FEWEST
from lfir.data.task import Task
from lfir.logic.packed import Array
from lfir.model import Model
from lfir.report.amounts import Errors, errors_of
from lfir.report.boosting import (
    boosted_errors,
    boosted_policy,
    boosting_name,
    can_boost,
    has_inputs,
)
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
    """The rules' score first. `lead` says by how much they beat each of the others.

    `amounts` has, by amount or levels, each way's mean error and the coverage of its 80% interval.
    """

    rows: list[Score]
    lead: list[Score]
    groups: int
    amounts: dict[str, list[tuple[Score, float | None]]]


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
        peers[boosting_name(tests[0][0])] = boosted_policy
    policies = {"These rules": [model.log_policy(test) for _, model, test in tests]}
    policies |= {name: [peer(own, test) for own, _, test in tests] for name, peer in peers.items()}
    joined = {
        name: np.concatenate(
            [step_losses(x[2], part) for x, part in zip(tests, parts, strict=True)]
        )
        for name, parts in policies.items()
    }
    own_losses = joined["These rules"]
    return Scores(
        [_score(name, values, weight, group) for name, values in joined.items()],
        [_score(name, joined[name] - own_losses, weight, group) for name in peers],
        len(np.unique(group)),
        {
            name: _amount_scores(name, [(own, test) for own, _, test in tests], policies)
            for name in conclusion.model.graded
        },
    )


def _amount_scores(
    name: str,
    tests: Sequence[tuple[Task, Demonstrations]],
    policies: Mapping[str, Sequence[list[Array]]],
) -> list[tuple[Score, float | None]]:
    """Those of the policies, of boosting if it gave none, and of repeating the last amount."""
    ways = {
        way: [errors_of(test, x)[name] for (_, test), x in zip(tests, parts, strict=True)]
        for way, parts in policies.items()
    }
    task = tests[0][0]
    if boosting_name(task) not in ways and find_spec("sklearn") and has_inputs(task):
        ways[boosting_name(task)] = [boosted_errors(own, test, name) for own, test in tests]
    if task.vocabulary.spans and name in task.data.states.columns:
        ways["The same as last time"] = [_repeated(own, test, name) for own, test in tests]
    weight, group = (np.concatenate([getattr(x, k) for _, x in tests]) for k in ("weight", "group"))
    found = []
    for way, parts in ways.items():
        error, covered = zip(*parts, strict=True)
        share = None if covered[0] is None else np.average(np.concatenate(covered), weights=weight)
        found.append((_score(way, np.concatenate(error), weight, group), share))
    return found


def _repeated(task: Task, test: Demonstrations, name: str) -> Errors:
    """At an episode's first step, the usual amount stands in."""
    usual = np.nanmedian(task.seen.states.numbers(name))
    guess = np.nan_to_num(last_of(name, test.states), nan=usual)
    return Errors(abs(guess - np.nan_to_num(test.states.numbers(name))))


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
        found.append(options.log_policy(logits(intercepts, weights, test.states, options)))
    return found


def _score(name: str, values: Array, weight: Array, group: Array) -> Score:
    return Score(name, *mean_interval(values, weight, group))
