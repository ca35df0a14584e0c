"""Relational logs with `facts.yaml` unchanged."""

from collections import Counter, defaultdict

import numpy as np

from benchmarks.common import SCRATCH, SEEDS, each, run_fit, table
from benchmarks.synthetic import domains

PROBLEMS, SIZE = 40, 24


def _fit(records: list[dict], seed: int):
    path = domains.write_jsonl(records, SCRATCH / "log.jsonl")
    return run_fit("--config", "facts", "--data.path", path, "--seed_everything", seed)


def planning() -> str:
    rows = []
    for domain in (domains.Ferry, domains.Lift):
        expert = np.array([domains.moves(domain, SIZE, k, domain.expert) for k in range(PROBLEMS)])
        for seed in SEEDS[:3]:
            model, seconds, *_ = _fit(domains.demonstrate(domain, 2000, seed), seed)
            moves = np.array(
                [domains.moves(domain, SIZE, k, domains.greedy(model)) for k in range(PROBLEMS)]
            )
            done = np.isfinite(moves)
            ratio = moves[done].sum() / max(expert[done].sum(), 1)
            rows.append(
                [
                    domain.__name__,
                    seed,
                    len(model.rules),
                    f"{done.mean():.0%}",
                    f"{ratio:.3f}",
                    f"{seconds:.0f}",
                ]
            )
    return table(["domain", "seed", "rules", "solved", "moves / expert's", "seconds"], rows)


def puzzle() -> str:
    results = []
    for seed in SEEDS[:3]:
        train, test = domains.hanoi(20_000, seed), domains.hanoi(10_000, 100 + seed)
        model, seconds, *_ = _fit(train, seed)
        counts, losses = defaultdict(Counter), []
        for step in train:
            counts[tuple(step["facts"])][step["action"]] += 1
        for step in test:
            seen, legal, action = counts[tuple(step["facts"])], step["legal"], step["action"]
            looked_up = (seen[action] + 1) / (seen.total() + len(legal))
            ruled = model.action_probabilities(step["facts"], legal)[action]
            losses.append(-np.log([1 / len(legal), looked_up, ruled]))
        uniform, lookup, rules = np.mean(losses, axis=0)
        closed = (uniform - rules) / (uniform - lookup)
        results.append(
            [
                seed,
                len(model.rules),
                *each((uniform, lookup, rules), ".4f").split(", "),
                f"{closed:.1%}",
                f"{seconds:.0f}",
            ]
        )
    return table(
        ["seed", "rules", "uniform", "look-up table", "lfir", "gap closed", "seconds"], results
    )
