"""Generated learners: are their rules found, and do the rates' intervals cover the truth?"""

import sys
import time

import numpy as np

import lfir
from benchmarks.common import SCRATCH, discovered, fit, table
from benchmarks.synthetic.learners import COLUMNS, Learner, drawn, play
from lfir.logic.parameters import form
from lfir.logic.parsing import parse_rule

FITS = 20
PINNED_FITS = 100


def written(learner: Learner) -> list[str]:
    """The learner's rules, with their numbers left free."""
    settings = "rate ?" + ", forgetting ?" * bool(learner.forgetting)
    settings += ", for each stimulus" * (learner.stimuli > 1)
    habit = ["choose(X) <- fading(? steps, action = X)"] * bool(learner.habit)
    return [f"choose(X) <- learned(payoff, when action = X, {settings})", *habit]


def _fit(learner: Learner, seed: int, **options) -> lfir.Model:
    return fit(play(learner, seed).drop(columns="loss"), **COLUMNS, seed=seed, **options)


def _covered(model: lfir.Model, learner: Learner) -> list[tuple[str, bool]]:
    """For each fitted number of the planted rules, whether its interval holds the truth."""
    true = {"rate": learner.rate, "forgetting": learner.forgetting, "half-life": learner.habit}
    planted = set(map(parse_rule, written(learner)))
    numbers = [x for rule in model.rules if form(rule.rule) in planted for x in rule.parameters]
    return [(x.kind, x.interval[0] <= true[x.kind] <= x.interval[1]) for x in numbers]


def _row(name: str, learners: dict[int, Learner]) -> list[object]:
    exact, covered, seconds = 0, [], []
    for seed, learner in learners.items():
        began = time.process_time()
        model = _fit(learner, seed)
        seconds.append(time.process_time() - began)
        found = [form(rule.rule) for rule in discovered(model)]
        right = len(found) == len(written(learner)) and {*found} == {
            *map(parse_rule, written(learner))
        }
        exact += right
        covered += [inside for _, inside in _covered(model, learner)]
        if not right:
            print(seed, learner, *map(repr, discovered(model)), sep="\n  ", file=sys.stderr)
    share = f"{sum(covered)} of {len(covered)}"
    return [name, f"{exact} of {len(learners)}", share, f"{np.median(seconds):.0f}"]


def planted(first: int = 0) -> str:
    seeds = range(first, first + FITS)
    rows = [_row("in their weights", {seed: drawn(seed) for seed in seeds})]
    unlike = {seed: drawn(seed)._replace(rate_spread=0.4) for seed in seeds[:10]}
    rows.append(_row("in their weights and rates", unlike))
    headers = ["people differ", "exactly the planted rules", "intervals that cover", "CPU seconds"]
    return table(headers, rows)


def coverage(first: int = 0) -> str:
    """Of a user's own model, with its numbers left free."""
    found: dict[str, list[bool]] = {}
    for seed in range(first, first + PINNED_FITS):
        learner = drawn(seed)
        (SCRATCH / "rules.txt").write_text("\n".join(written(learner)))
        model = _fit(learner, seed, rules=SCRATCH / "rules.txt", discover=False, people="own")
        for kind, inside in _covered(model, learner):
            found.setdefault(kind, []).append(inside)
    rows = [[kind, len(x), f"{np.mean(x):.0%}"] for kind, x in found.items()]
    return table(["number", "fits", "covered"], rows)


def without_learning(first: int = 0) -> str:
    """The same tasks, played by people whose choices ignore the payoffs."""
    rows = []
    for name, habit in (("nothing", 0.0), ("a habit", 2.0)):
        learners = {x: drawn(x)._replace(weight=0.0, habit=habit) for x in range(first, first + 10)}
        found = [[*map(str, discovered(_fit(x, seed)))] for seed, x in learners.items()]
        learned = sum(any("learned(" in text for text in texts) for texts in found)
        further = sum(len(texts) > bool(habit) for texts in found)
        rows.append([name, len(found), learned, further])
    return table(["people follow", "fits", "with a learned value", "with any further rule"], rows)
