"""People who differ: two real logs, planted kinds, null logs, lme4, intervals and speed."""

import io
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment

import lfir
from benchmarks import people_data
from benchmarks.common import SCRATCH, discovered, each, fit, measured, table
from benchmarks.people_peer import gru_loss
from benchmarks.suite import choices
from benchmarks.synthetic import people
from lfir.choice.choices import as_strangers
from lfir.choice.kinds import Kinds
from lfir.generator import GatedReader, GruReader, TransformerReader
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
    return len(model.population.shares) if isinstance(model.population, Kinds) else 1


def _real(log: people_data.Logged) -> str:
    rows = []
    for name in ("same", "own", "kinds", *READERS):
        torch.manual_seed(0)
        how = {"people": "reader", "people_reader": READERS[name]()} if name in READERS else {}
        model, seconds = _timed(log.train, **log.options, **how or {"people": name})
        steps = model.read(log.test).demonstrations()
        losses = [measure(model, x, False)["log_loss"] for x in (steps, as_strangers(steps))]
        print(name, model, sep="\n", file=sys.stderr, flush=True)
        label = f"`reader`, {name}" if name in READERS else f"`{name}`"
        label += f", of which it finds {_kinds(model)}" * (name == "kinds")
        rows.append([label, *(f"{x:.3f}" for x in losses), len(model.rules), f"{seconds:.0f}"])
    rows.append(["a GRU, no rules", each(gru_loss(log, seed) for seed in range(3)), *[""] * 3])
    return table(["model", "given the past", "stranger", "rules", "CPU seconds"], rows)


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
    for count, seeds in ((3, 5), (1, 5)):
        results = []
        for seed in range(seeds):
            weights = people.KINDS[:count]
            frame = people.kinds(200, 50, seed, weights).frame
            model = fit(frame, **people.COLUMNS, people="kinds", seed=seed)
            fresh = people.kinds(500, 50, 1000 + seed, weights)
            found = model.people(fresh.frame).kind.rename(index=int).sort_index().to_numpy()
            exact = {str(rule).removesuffix(" <- true") for rule in model.rules} == {*people.RULES}
            results.append([_kinds(model), exact, assigned_rightly(found, fresh.kind)])
        kinds, exact, right = np.array(results).T
        shown = each(right, ".1%") if count > 1 else ""
        rows.append([count, each(kinds, ".0f"), f"{exact.sum():.0f} of {seeds}", shown])
    return table(["planted kinds", "found", "exactly the planted rules", "assigned rightly"], rows)


def null() -> str:
    """No design choice saw these seeds."""
    rows = []
    for first, (count, steps) in enumerate(people.NULL_SIZES):
        seeds = range(5000 + first, 5040, 4)
        false = [discovered(fit(people.null_log(x), **people.NULL_COLUMNS)) for x in seeds]
        print(count, false, file=sys.stderr, flush=True)
        sizes = []
        for seed in seeds[:3]:
            model = fit(people.null_log(seed, effect=1.5), **people.NULL_COLUMNS)
            found = [abs(x.weight) for x in discovered(model) if "treated" in str(x)]
            sizes.append(f"{found[0]:.2f}" if found else "missed")
        rows.append([count, steps, f"{false.count([])} of {len(false)}", ", ".join(sizes)])
    return table(["people", "steps each", "no rule at all", "a treatment of 1.5"], rows)


def treatment() -> str:
    """The pinned effect of a longer expected match, with no other rule and beside a search."""
    log = choices("prisoners_dilemma")
    rules = SCRATCH / "treatment.txt"
    rules.write_text("pin cooperate <- continuation_probability > 0.6\n")
    rows = []
    for label, options in (
        ("alone, `same`", {"discover": False}),
        ("alone, `own`", {"discover": False, "people": "own"}),
        ("a default fit", {}),
    ):
        model = fit(log.train, test_path=log.test, **log.options, rules=rules, **options)
        (rule,) = (x for x in model.rules if str(x).endswith("<- continuation_probability > 0.6"))
        rows.append([label, f"{rule.weight:+.2f}", "{:+.2f} to {:+.2f}".format(*rule.interval)])
    return table(["fit", "weight", "95% interval"], rows)


_GLMER = """
suppressMessages(library(lme4))
control <- glmerControl(optimizer = "bobyqa", calc.derivs = TRUE)
m <- glmer(y ~ a + b + {parts}, read.csv("{path}"), binomial, control)
sizes <- getME(m, "theta")
errors <- sqrt(diag(2 * solve(m@optinfo$derivs$Hessian)))
write.csv(data.frame(value = c(sizes, fixef(m)), error = errors), row.names = FALSE)
"""


def lme4() -> str:
    """It needs R with lme4."""
    gambles = choices("mixed_gambles").train
    gambles = gambles.assign(y=gambles.action >= 2, a=gambles.gain / 10 - 2, b=gambles.loss / 5 - 2)
    steps = people_data.two_step().train.rename(columns={"subject": "id"})
    before = steps.groupby("id").shift()
    stay = np.where(before.choice1 == "A", 1, -1) * before.choice1.notna()
    steps = steps.assign(y=steps.choice1 == "A", a=stay, b=stay * (2 * before.win.fillna(0) - 1))
    rules, path = SCRATCH / "mixed.txt", SCRATCH / "mixed.csv"
    rules.write_text("y <- true per a\ny <- true per b\n")
    options = {"episode": "id", "action": ["y"], "outcomes": [], "validation": 0, "test": 0}
    rows = []
    for name, frame, terms in (
        ("`mixed_gambles`", gambles, ("intercept", "gain", "loss")),
        ("two-step", steps, ("intercept", "stay", "stay after a win")),
    ):
        frame[["id", "y", "a", "b"]].astype({"y": int}).to_csv(path, index=False)
        model = fit(path, **options, rules=rules, discover=False, people="own", drift=False)
        ours = sorted(model.rules, key=lambda rule: (not rule.rule.is_intercept, str(rule)))
        spreads = model.population.spreads
        differ = [index for index, rule in enumerate(ours) if rule.rule in spreads]
        parts = " + ".join(f"({('1', '0 + a', '0 + b')[index]} | id)" for index in differ)
        printed = subprocess.check_output(["Rscript", "-e", _GLMER.format(parts=parts, path=path)])
        values = [
            *(spreads[ours[index].rule].lasting for index in differ),
            *(x.weight for x in ours),
        ]
        labels = [*(f"spread of {terms[index]}" for index in differ), *terms]
        theirs = pd.read_csv(io.BytesIO(printed)).to_numpy()
        for label, value, (other, error) in zip(labels, values, theirs, strict=True):
            apart = f"{abs(value - other) / error:.2f}"
            rows.append([name, label, f"{value:.3f}", f"{other:.3f} ({error:.3f})", apart])
    return table(["log", "term", "lfir", "lme4 (standard error)", "errors apart"], rows)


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
                model = fit(frame, **people.COLUMNS, **given, people="own", seed=seed)
                bounds = {str(r).removesuffix(" <- true"): r.interval for r in model.rules}
                low, high = np.array([bounds[rule] or (np.nan,) * 2 for rule in people.RULES]).T
                covered.append((low <= mean) & (mean <= high))
            shares = [f"{np.mean(covered):.1%}", each(np.mean(covered, 0), ".0%")]
            rows.append([shape, count, *shares])
    return table(["people's weights", "people", "covered", "by rule"], rows)


_SCALED = """
import sys, lfir
from benchmarks.synthetic.people import choosing
lfir.fit(choosing(*map(int, sys.argv[1:])), episode="person", time="step", action="act")
"""


def speed() -> str:
    rows = []
    for sizes in ((100, 100, 3), (1000, 100, 3), (100, 1000, 3), (100, 100, 30)):
        seconds, gigabytes = measured(["-c", _SCALED, *sizes])
        rows.append([*sizes, f"{seconds:.0f}", f"{gigabytes:.2f}"])
    return table(["people", "steps each", "actions", "CPU seconds", "GB"], rows)
