"""Relational logs with `facts.yaml` unchanged."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np

from benchmarks.common import SCRATCH, SEEDS, run_fit, table
from benchmarks.synthetic import domains

PROBLEMS, SIZE = 40, 24


def _fit(records: list[dict], seed: int, *flags: str):
    path = domains.write_jsonl(records, SCRATCH / "log.jsonl")
    return run_fit("--config", "facts", "--data.path", path, "--seed_everything", seed, *flags)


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


def gap_closed(discs: int, seed: int, *flags: str) -> list:
    train, test = domains.hanoi(20_000, seed, discs), domains.hanoi(10_000, 100 + seed, discs)
    model, seconds, *_ = _fit(train, seed, *flags)
    counts, losses = defaultdict(Counter), []
    for step in train:
        counts[tuple(step["facts"])][step["action"]] += 1
    ruled = cache(model.action_probabilities)
    for step in test:
        facts, legal, action = tuple(step["facts"]), tuple(step["legal"]), step["action"]
        looked_up = (counts[facts][action] + 1) / (counts[facts].total() + len(legal))
        losses.append(-np.log([1 / len(legal), looked_up, ruled(facts, legal)[action]]))
    uniform, lookup, rules = np.mean(losses, axis=0)
    figures = [f"{loss:.4f}" for loss in (uniform, lookup, rules)]
    closed = f"{(uniform - rules) / (uniform - lookup):.1%}"
    return [discs, seed, len(model.rules), *figures, closed, f"{seconds:.0f}"]


def puzzle() -> str:
    headers = [
        "discs",
        "seed",
        "rules",
        "uniform",
        "look-up table",
        "lfir",
        "gap closed",
        "seconds",
    ]
    return table(headers, [gap_closed(discs, seed) for discs in (3, 4) for seed in SEEDS[:3]])
