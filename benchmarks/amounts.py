"""Amounts as actions: a real log, generated dosing protocols, a cost per unit, and a controller."""

import sys
import time

import gymnasium
import numpy as np
import pandas as pd
from scipy.special import expit

import lfir
from benchmarks.common import discovered, each, fit, listing, table
from benchmarks.suite import SEEDS, choices
from benchmarks.synthetic import dosing
from benchmarks.synthetic.dosing import COLUMNS, Protocol
from lfir.logic.formula import literals

PROTOCOLS = 20
REWARD = {**COLUMNS, "discount": 0.9, "anchor_action": "0", "ignore": ["hour"]}


def helicopter() -> str:
    log = choices("helicopter")
    rows, first = [], None
    for name, options in (("default", {}), ("at most 8 rules", {"max_rules": 9})):
        models, seconds = [], []
        for seed in SEEDS:
            began = time.process_time()
            models.append(fit(log.train, test_path=log.test, seed=seed, **log.options, **options))
            seconds.append(time.process_time() - began)
            print(models[-1], file=sys.stderr, flush=True)
        first = first or models[0]
        errors = each((model.metrics["test/mean_error"] for model in models), ".2f")
        covered = each((model.metrics["test/coverage"] for model in models), ".0%")
        rules = each(map(len, map(discovered, models)), "d")
        rows.append([name, errors, covered, rules, each(seconds, ".0f")])
    last = log.test.groupby("episode").action.shift().fillna(log.train.action.median())
    rows.append(["the same as last time", f"{abs(log.test.action - last).mean():.2f}", "", "", ""])
    headers = ["model", "mean error", "in the 80% interval", "rules", "CPU seconds"]
    return f"{table(headers, rows)}\n\n{listing(first.rules)}"


def stated(model: lfir.Model, protocol: Protocol) -> dict[str, float]:
    """Each of the protocol's numbers as the rules state it, over the truth. NaN if none does."""
    weights = {str(rule): rule.weight for rule in model.rules}
    slopes = [
        x
        for x in discovered(model)
        if str(x).startswith("dose <- true per") and "ramp" not in str(x)
    ]
    slope = next((x for x in slopes if x.rule.scale.quantity.names == ("glucose",)), None)
    gates = [
        x
        for rule in discovered(model)
        if rule.action == "no_dose"
        for x in literals(rule.rule.body)
    ]
    cut = next((x.predicate.value for x in gates if x.predicate.names == ("glucose",)), np.nan)
    above = slope.weight * (protocol.threshold - slope.rule.scale.origin) if slope else np.nan
    extra = weights.get("dose <- steroids", -weights.get("dose <- not steroids", np.nan))
    found = {
        "threshold": cut,
        "base": weights["dose <- true"] + weights.get("dose <- not steroids", 0) + above,
        "slope": slope.weight if slope else np.nan,
        "extra": extra,
        "step": model.schema.amounts["dose"]["grain"],
        "carried": expit(weights.get("same_dose <- true", np.nan)),
    }
    found |= (
        {"rounded": expit(weights.get("round_dose <- true", np.nan))} if protocol.rounded else {}
    )
    return {name: value / getattr(protocol, name) for name, value in found.items()}


def protocols(first: int = 20) -> str:
    errors: dict[str, list[float]] = {}
    covered, exact, seconds = [], 0, []
    for seed in range(first, first + PROTOCOLS):
        protocol = dosing.drawn(seed)
        began = time.process_time()
        model = fit(dosing.treat(protocol, seed), seed=seed, **COLUMNS)
        seconds.append(time.process_time() - began)
        ratios = stated(model, protocol)
        for name, ratio in ratios.items():
            errors.setdefault(name, []).append(np.nan_to_num(abs(ratio - 1), nan=np.inf))
        covered.append(model.metrics["test/coverage"])
        exact += len(discovered(model)) == 3
        if len(discovered(model)) != 3 or not all(abs(x - 1) <= 0.1 for x in ratios.values()):
            print(seed, protocol, ratios, model, sep="\n", file=sys.stderr, flush=True)
    rows = [
        [name, f"{sum(x <= 0.1 for x in some)} of {len(some)}", f"{np.median(some):.1%}"]
        for name, some in errors.items()
    ]
    return (
        f"{table(['number', 'stated within 10%', 'median error'], rows)}\n\n"
        f"{exact} of {PROTOCOLS} fits have just the protocol's three rules. The 80% intervals "
        f"cover {min(covered):.0%} to {max(covered):.0%}. A fit takes {np.median(seconds):.0f} "
        "CPU seconds."
    )


def cost() -> str:
    rows = []
    for doses, price in ((np.arange(5) * 2, 0.2), (np.arange(21), 0.1), (np.arange(101), 0.02)):
        found, counts = [], []
        for seed in SEEDS:
            model = fit(dosing.far_sighted(price, doses, seed), seed=seed, **REWARD)
            print(model, file=sys.stderr, flush=True)
            weights = {str(rule): rule.weight for rule in model.reward_rules}
            # The rule on severity may be written either way round.
            mild = weights.get("dose <- true", np.nan) + weights.get("dose <- severity <= 5", 0)
            found.append(-mild)
            counts.append(len(weights))
        rows.append([len(doses), price, each(found, ".4f"), each(counts, "d")])
    return table(["different doses", "planted cost", "recovered", "reward rules"], rows)


def swing_up(cos: np.ndarray, sin: np.ndarray, speed: np.ndarray) -> np.ndarray:
    """Pumps energy into the pendulum, and balances it near the top."""
    energy = speed**2 / 2 + 15 * (cos - 1)
    return np.where(cos > 0.85, -10 * sin - 2 * speed, -0.3 * speed * energy).clip(-2, 2)


def _played(policy, seeds: range) -> tuple[pd.DataFrame, float]:
    """The steps of some episodes, which run side by side, and their mean return."""
    envs = [gymnasium.make("Pendulum-v1") for _ in seeds]
    seen = np.array([env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)])
    frames, total = [], 0.0
    for _ in range(200):
        frame = pd.DataFrame(seen, columns=["cos", "sin", "speed"], dtype=float)
        frame["episode"] = seeds
        frames.append(frame.assign(torque=policy(frame)))
        steps = [env.step([x]) for env, x in zip(envs, frames[-1].torque, strict=True)]
        seen = np.array([step[0] for step in steps])
        total += np.mean([step[1] for step in steps])
    return pd.concat(frames).sort_values("episode", kind="stable", ignore_index=True), total


def pendulum() -> str:
    def controller(frame: pd.DataFrame) -> np.ndarray:
        return swing_up(frame.cos, frame.sin, frame.speed)

    new = range(1000, 1100)
    rows = [["controller", f"{_played(controller, new)[1]:.0f}", ""]]
    models = []
    for seed in SEEDS:
        log, _ = _played(controller, range(100 * seed, 100 * seed + 100))
        models.append(fit(log, episode="episode", action="torque", history=False, seed=seed))
        print(models[-1], file=sys.stderr, flush=True)
    returns = each((_played(model.predict, new)[1] for model in models), ".0f")
    rows.append(["rules", returns, each(map(len, map(discovered, models)), "d")])
    return f"{table(['policy', 'mean return', 'rules'], rows)}\n\n{listing(models[0].rules)}"
