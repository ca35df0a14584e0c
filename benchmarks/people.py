"""People who differ: two real logs, planted kinds, noise columns, intervals and speed."""

import re
import sys
import time

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

import lfir
from benchmarks import people_data
from benchmarks.common import SCRATCH, each, fit, table
from benchmarks.people_peer import gru_loss
from benchmarks.synthetic import people
from lfir.generator import GatedReader, GruReader, TransformerReader
from lfir.people.choices import as_strangers
from lfir.training.metrics import measure

READERS = {
    "GruReader": lambda: GruReader(32),
    "TransformerReader": lambda: TransformerReader(32, causal=True),
    "GatedReader": lambda: GatedReader(32, causal=True),
}


def _timed(frame, **options) -> tuple[lfir.Model, float]:
    began = time.process_time()
    return fit(frame, **options), time.process_time() - began


def _kinds(model: lfir.Model) -> int:
    return len(model.population.shares) if model.population else 1


def _real(log: people_data.Logged) -> str:
    rows = []
    for name in ("same", "auto", *READERS):
        results = []
        for seed in range(3):
            torch.manual_seed(seed)
            how = {"people": "reader", "people_reader": READERS[name]()} if name in READERS else {}
            model, seconds = _timed(log.train, **log.options, **how or {"people": name}, seed=seed)
            steps = model.read(log.test).demonstrations()
            losses = [measure(model, x, False)["log_loss"] for x in (steps, as_strangers(steps))]
            results.append([*losses, len(model.rules), _kinds(model), seconds])
            print(name, results[-1], model, sep="\n", file=sys.stderr, flush=True)
        known, stranger, rules, kinds, seconds = np.array(results).T
        label = f"`reader`, {name}" if name in READERS else f"`{name}`"
        counts = [each(rules, ".0f"), each(kinds, ".0f") if name == "auto" else ""]
        rows.append([label, each(known), each(stranger), *counts, f"{seconds.mean():.0f}"])
    rows.append(["a GRU, no rules", each(gru_loss(log, seed) for seed in range(3)), *[""] * 4])
    return table(["model", "given the past", "stranger", "rules", "kinds", "CPU seconds"], rows)


def two_step() -> str:
    return _real(people_data.two_step())


def swissmetro() -> str:
    return _real(people_data.swissmetro())


def assigned_rightly(found: np.ndarray, true: np.ndarray) -> float:
    """The share of people in the right kind, under the best matching of the kinds' numbers."""
    counts = np.zeros((found.max() + 1, true.max() + 1))
    np.add.at(counts, (found, true), 1)
    return counts[linear_sum_assignment(-counts)].sum() / len(true)


def planted() -> str:
    rows = []
    for count, seeds in ((3, 5), (1, 10)):
        results = []
        for seed in range(seeds):
            weights = people.KINDS[:count]
            model = fit(people.kinds(200, 50, seed, weights).frame, **people.COLUMNS, seed=seed)
            fresh = people.kinds(500, 50, 1000 + seed, weights)
            found = model.people(fresh.frame).kind.rename(index=int).sort_index().to_numpy()
            exact = {str(rule).removesuffix(" <- true") for rule in model.rules} == {*people.RULES}
            results.append([_kinds(model), exact, assigned_rightly(found, fresh.kind)])
        kinds, exact, right = np.array(results).T
        shown = each(right, ".1%") if count > 1 else ""
        rows.append([count, each(kinds, ".0f"), f"{exact.sum():.0f} of {seeds}", shown])
    return table(["planted kinds", "found", "exactly the planted rules", "assigned rightly"], rows)


def _fixed_columns(model: lfir.Model) -> set[str]:
    return {name for rule in model.rules for name in re.findall(r"\bs\d\b", str(rule))}


def noise() -> str:
    rows = []
    for count, steps, effect, seeds in (
        (30, 300, 0.0, 7),
        (100, 80, 0.0, 6),
        (400, 20, 0.0, 7),
        (400, 20, 1.0, 3),
    ):
        for how in ("auto", "same"):
            used = [
                _fixed_columns(
                    fit(
                        people.own_base_rates(count, steps, seed, effect),
                        **people.COLUMNS,
                        people=how,
                        seed=seed,
                    )
                )
                for seed in range(seeds)
            ]
            false = sum(bool(names - {"s0"} if effect else names) for names in used)
            real = f"{sum('s0' in names for names in used)} of {seeds}" if effect else ""
            rows.append([count, steps, f"`{how}`", f"{false} of {seeds}", real])
            print(rows[-1], file=sys.stderr, flush=True)
    return table(["people", "steps", "model", "a rule on noise", "the real effect found"], rows)


def coverage() -> str:
    """Intervals from 30 people, as the test groups of 200 are, and from all 200."""
    rules = SCRATCH / "planted.txt"
    rules.write_text("".join(f"0 {rule}\n" for rule in ["act <- true", *people.RULES[1:]]))
    mean = people.SHARES @ people.KINDS

    def weights(shape: str, count: int, rng: np.random.Generator) -> np.ndarray:
        if shape == "three kinds":
            return people.KINDS[rng.choice(3, count, p=people.SHARES)]
        return rng.normal(mean, [1.0, 1.0, 0.0, 0.0], (count, 4))

    rows = []
    for shape in ("three kinds", "normal"):
        for count in (30, 200):
            covered = []
            for seed in range(40):
                rng = np.random.default_rng(seed)
                frame = people.acting(weights(shape, count, rng), 50, rng)
                given = {"rules": str(rules), "discover": False, "validation": 0, "test": 0}
                model = fit(frame, **people.COLUMNS, **given, people="kinds", seed=seed)
                bounds = {str(r).removesuffix(" <- true"): r.interval for r in model.rules}
                low, high = np.array([bounds[rule] or (np.nan,) * 2 for rule in people.RULES]).T
                covered.append((low <= mean) & (mean <= high))
            shares = [f"{np.mean(covered):.1%}", each(np.mean(covered, 0), ".0%")]
            rows.append([shape, count, *shares])
    return table(["people's weights", "people", "covered", "by rule"], rows)


def speed() -> str:
    rows = []
    _timed(people.kinds(30, 30, 0).frame, **people.COLUMNS)  # Compiles the kernels.
    for count, steps, how in ((200, 300, "same"), (200, 300, "auto"), (2000, 300, "auto")):
        frame = people.kinds(count, steps, 0).frame
        model, seconds = _timed(
            frame, **people.COLUMNS, people=how, run_dir=SCRATCH / f"{count}{how}"
        )
        rows.append([count, f"{len(frame):,}", f"`{how}`", _kinds(model), f"{seconds:.0f}"])
    return table(["people", "steps", "model", "kinds", "CPU seconds"], rows)
