"""Relational logs with `facts.yaml` unchanged."""

from collections import Counter, defaultdict
from functools import cache, partial

import numpy as np

from benchmarks.common import SCRATCH, SEEDS, run_fit, table
from benchmarks.synthetic import domains, puzzles

PROBLEMS = 40
SIZE = 24
PUZZLES = {
    "Hanoi, 3 discs": partial(puzzles.hanoi, discs=3),
    "Hanoi, 4 discs": partial(puzzles.hanoi, discs=4),
    "London": puzzles.london,
}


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


def gap_closed(name: str, seed: int) -> list:
    train = PUZZLES[name](20_000, seed)
    test = PUZZLES[name](10_000, 100 + seed)
    model, seconds, *_ = _fit(train, seed)
    counts = defaultdict(Counter)
    losses = []
    for step in train:
        counts[tuple(step["facts"])][step["action"]] += 1
    ruled = cache(model.action_probabilities)
    for step in test:
        facts = tuple(step["facts"])
        legal = tuple(step["legal"])
        action = step["action"]
        looked_up = (counts[facts][action] + 1) / (counts[facts].total() + len(legal))
        losses.append(-np.log([1 / len(legal), looked_up, ruled(facts, legal)[action]]))
    uniform, lookup, rules = np.mean(losses, axis=0)
    figures = [f"{loss:.4f}" for loss in (uniform, lookup, rules)]
    closed = f"{(uniform - rules) / (uniform - lookup):.1%}"
    nodes = sum(rule.nodes for rule in model.rules)
    return [name, seed, len(model.rules), nodes, *figures, closed, f"{seconds:.0f}"]


def puzzle() -> str:
    headers = ["puzzle", "seed", "rules", "nodes", "uniform", "look-up table", "lfir", "gap closed"]
    rows = [gap_closed(name, seed) for name in PUZZLES for seed in SEEDS[:2]]
    return table([*headers, "seconds"], rows)
