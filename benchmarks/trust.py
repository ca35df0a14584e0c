"""Whether intervals cover, and whether planted rules are found."""

import numpy as np

from benchmarks.common import SCRATCH, SEEDS, each, fit, table
from benchmarks.synthetic import tables
from lfir.data.demonstrations import feature
from lfir.logic.parsing import parse_rules

PLANTED = {line.rule: line.weight for line in parse_rules(tables.PLANTED).lines}
SIMULATIONS = 200


def coverage() -> str:
    path = SCRATCH / "pinned.txt"
    path.write_text(
        "".join(
            f"pin {line.split(maxsplit=1)[1]}\n" for line in tables.PLANTED.strip().splitlines()
        )
    )
    rows = []
    for name, options in (
        ("pinned, search on", {"max_epochs": 1, "uniform": True}),
        ("`discover: false`", {"discover": False}),
    ):
        covered = []
        for seed in range(SIMULATIONS):
            frame = tables.planted(6000, seed, useless=0).frame
            model = fit(frame, **tables.COLUMNS, rules=str(path), outcomes=[], **options)
            bounds = {rule.rule: rule.interval or (np.nan, np.nan) for rule in model.rules}
            covered.append([bounds[rule][0] <= w <= bounds[rule][1] for rule, w in PLANTED.items()])
        rows.append([name, f"{np.mean(covered):.1%}", each(np.mean(covered, axis=0), ".1%")])
    return table(["planted rules", "coverage", "by rule"], rows)


def matches(model, frame) -> tuple[float, float]:
    """Precision and recall of the planted rules, intercepts aside, at a Jaccard index of 0.9."""
    reference = fit(frame, **tables.COLUMNS, discover=False)
    reference = reference.with_rules(tables.PLANTED + model.to_text())
    encoded = reference.schema.read(frame, [rule.rule for rule in reference.rules])

    def firings(rules) -> list[set]:
        columns = [
            (r, feature(r, encoded.states, encoded.options[0])) for r in rules if not r.is_intercept
        ]
        return [set() if rule.scale else set(found.where.tolist()) for rule, found in columns]

    found = firings(rule.rule for rule in model.rules)
    truth = firings(PLANTED)
    same = np.array([[len(a & b) >= 0.9 * len(a | b) for b in truth] for a in found]).reshape(
        -1, len(truth)
    )
    return same.any(1).mean() if found else np.nan, same.any(0).mean()


def recovery() -> str:
    conditions = {
        "12,000 steps, 10 useless columns": {},
        "20% random actions": {"lapses": 0.2},
        "50% random actions": {"lapses": 0.5},
        "3,000 steps": {"steps": 3000},
        "1,000 steps": {"steps": 1000},
        "without `lactate`": {"ignore": ["lactate"]},
        "without `lactate`, `ward` and `creatinine`": {"ignore": ["lactate", "ward", "creatinine"]},
        "100 more useless columns": {"useless": 110},
    }
    rows = []
    for name, changes in conditions.items():
        making = {"steps": 12_000} | changes
        scores = []
        ignore = making.pop("ignore", [])
        for seed in SEEDS[:3]:
            model = fit(
                tables.planted(seed=seed, **making).frame,
                **tables.COLUMNS,
                ignore=ignore,
                seed=seed,
            )
            scores.append(
                matches(model, tables.planted(seed=100 + seed, **making | {"steps": 6000}).frame)
            )
        rows.append([name, *(each(values, ".2f") for values in zip(*scores, strict=True))])
    return table(["condition", "precision by seed", "recall by seed"], rows)
