"""Decision logs whose true policy is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

COLUMNS = {"episode": "patient", "time": "hour", "action": "action"}
ACTIONS = ["fluids", "treat", "wait"]
PLANTED = """
-2.0 treat <- true
-1.5 fluids <- true
+3.0 treat <- temperature > 38.2 and not within(3 steps, action = "treat")
+2.0 treat <- lactate > 2.5 and rising(lactate)
+1.2 treat <- ward = "icu" and age > 70
+2.5 fluids <- pressure <= 95
+1.5 fluids <- previously(action = "fluids")
-2.0 fluids <- creatinine > 2 and ever(action = "treat")
"""
LENGTH = 20


class Logged(NamedTuple):
    frame: pd.DataFrame
    policy: pd.DataFrame


def draw(p: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (p.cumsum(-1) > rng.random((*p.shape[:-1], 1))).argmax(-1)


def _logged(columns: dict, taken: np.ndarray, p: np.ndarray, actions: list[str]) -> Logged:
    episodes, length = taken.shape
    keys = {"patient": np.arange(episodes)[:, None], "hour": np.arange(length)}
    columns = keys | columns | {"action": np.array(actions)[taken]}
    frame = pd.DataFrame({k: np.broadcast_to(v, taken.shape).ravel() for k, v in columns.items()})
    return Logged(frame, pd.DataFrame(p.reshape(-1, len(actions)), columns=actions))


def planted(steps: int, seed: int, useless: int = 10, lapses: float = 0.0) -> Logged:
    """Follows `PLANTED`, written here without lfir; acts at random in a share `lapses`."""
    rng = np.random.default_rng(seed)
    shape = (steps // LENGTH, LENGTH)

    def drifting() -> np.ndarray:
        series = rng.normal(size=shape)
        for t in range(1, LENGTH):
            series[:, t] = 0.7 * series[:, t - 1] + 0.51**0.5 * series[:, t]
        return series

    c = {
        "temperature": (37.5 + 0.9 * drifting()).round(1),
        "lactate": np.exp(0.6 + 0.5 * drifting()).round(2),
        "pressure": (112 + 18 * drifting()).round(1),
        "creatinine": np.exp(0.3 + 0.5 * drifting()).round(2),
        "age": rng.integers(20, 95, (shape[0], 1)),
        "ward": rng.choice(["icu", "medical", "surgical"], (shape[0], 1)),
    }
    c |= {f"noise{index}": drifting().round(3) for index in range(useless)}
    taken = np.zeros(shape, int)
    p = np.zeros((*shape, 3))
    for t in range(LENGTH):
        now = {name: np.broadcast_to(values, shape)[:, t] for name, values in c.items()}
        treated = taken[:, :t] == 1
        rising = now["lactate"] > c["lactate"][:, max(t - 1, 0)]
        treat = -2.0 + 3.0 * ((now["temperature"] > 38.2) & ~treated[:, -3:].any(1))
        treat += 2.0 * ((now["lactate"] > 2.5) & rising)
        treat += 1.2 * ((now["ward"] == "icu") & (now["age"] > 70))
        fluids = -1.5 + 2.5 * (now["pressure"] <= 95) + 1.5 * (taken[:, :t][:, -1:] == 0).any(1)
        fluids -= 2.0 * ((now["creatinine"] > 2) & treated.any(1))
        p[:, t] = (1 - lapses) * softmax(np.c_[fluids, treat, 0 * treat], axis=1) + lapses / 3
        taken[:, t] = draw(p[:, t], rng)
    return _logged(c, taken, p, ACTIONS)


def smooth(steps: int, seed: int) -> Logged:
    """A multinomial logit over six counts and two categories, with five actions."""
    rng = np.random.default_rng(seed)
    shape = (steps // LENGTH, LENGTH)
    c = {
        f"count{index}": rng.poisson(mean, shape) for index, mean in enumerate((1, 2, 3, 5, 8, 20))
    }
    logits = rng.normal(0, 0.5, 5) + sum(
        ((values - values.mean()) / values.std())[..., None] * rng.normal(0, 0.45, 5)
        for values in c.values()
    )
    for name, levels in (("region", 4), ("channel", 3)):
        code = rng.integers(levels, size=shape)
        c[name] = np.array([f"{name[0]}{level}" for level in range(levels)])[code]
        logits = logits + rng.normal(0, 0.5, (levels, 5))[code]
    p = softmax(logits, axis=-1)
    return _logged(c, draw(p, rng), p, list("abcde"))


def bending(steps: int, seed: int) -> Logged:
    """Three actions, one of them rare, and eight smooth effects that level off, peak or dip."""
    rng = np.random.default_rng(seed)
    shape = (steps // LENGTH, LENGTH)
    c = {
        "pain": rng.uniform(0, 10, shape).round(1),
        "pressure": rng.normal(120, 20, shape).round(),
        "marker": np.exp(rng.normal(1, 0.8, shape)).round(1),
        "waited": rng.exponential(30, shape).round(),
        "load": rng.uniform(0, 100, shape).round(),
        "age": rng.integers(18, 95, (shape[0], 1)),
    }
    c |= {f"noise{index}": rng.normal(size=shape).round(2) for index in range(3)}
    treat = -2 + 3 * expit(c["pain"] - 6) + 0.9 * np.log(c["marker"] + 0.5) - c["load"] / 100
    treat = treat + 1.2 * (1 - np.exp(-c["waited"] / 20)) - 1
    refer = -3.5 + 2.5 * np.tanh(((c["pressure"] - 120) / 35) ** 2) + 1.5 * expit(c["marker"] - 6)
    refer = refer + 1.5 * np.exp(-(((c["age"] - 70) / 18) ** 2)) + 0.1 * c["pain"] - 0.5
    p = softmax(np.stack([refer, treat, 0 * treat], axis=-1), axis=-1)
    return _logged(c, draw(p, rng), p, ["refer", "treat", "wait"])


def interacting(steps: int, seed: int) -> Logged:
    """Three actions. Each seed draws six curves and two products over eight columns."""
    rng = np.random.default_rng(seed)
    shape = (steps // LENGTH, LENGTH)
    x = rng.normal(size=(8, *shape)).round(2)
    curves = (np.tanh, np.abs, lambda v: np.maximum(v, 0), lambda v: np.exp(-(v**2)), lambda v: v)
    logits = np.zeros((*shape, 3)) + rng.normal(0, 0.5, 3)
    for count in (1, 1, 1, 1, 1, 1, 2, 2):
        columns = x[rng.choice(6, count, replace=False)] + rng.normal(0, 0.4, (count, 1, 1))
        effect = curves[rng.integers(5)](columns[0]) * (expit(2 * columns[1]) if count > 1 else 1)
        logits[..., rng.integers(3)] += rng.normal(0, 0.9) * (effect - effect.mean()) / effect.std()
    p = softmax(logits, axis=-1)
    return _logged(
        {f"x{index}": values for index, values in enumerate(x)}, draw(p, rng), p, [*"abc"]
    )


def log_loss(p: pd.DataFrame, taken: pd.Series) -> float:
    chances = p.to_numpy()[np.arange(len(p)), p.columns.get_indexer(taken)]
    return float(-np.log(np.maximum(chances, 1e-12)).mean())
