"""Generated dosing protocols, whose numbers a fit should state."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

COLUMNS = {"episode": "patient", "time": "hour", "action": "dose"}


class Protocol(NamedTuple):
    """Nothing at or below `threshold`. Above it `base`, `slope` for each further unit of glucose,
    and `extra` on steroids, with normal `noise`, in multiples of `step`.

    In a share `carried` of the steps the last dose is kept instead, and in a share `rounded` a new
    one is a multiple of five steps.
    """

    threshold: float = 150.0
    base: float = 6.0
    slope: float = 0.05
    extra: float = 4.0
    noise: float = 1.5
    step: float = 1.0
    carried: float = 0.25
    rounded: float = 0.0
    spread: float = 0.0
    """Of each patient's own base."""


def drawn(seed: int) -> Protocol:
    rng = np.random.default_rng([seed, 22])
    unit = float(rng.choice([0.1, 1, 25]))
    return Protocol(
        threshold=float(rng.choice([120, 140, 150, 180])),
        base=unit * rng.uniform(5, 10),
        slope=unit * rng.uniform(0.03, 0.1),
        extra=unit * rng.uniform(2, 6),
        noise=unit * rng.uniform(0.5, 2),
        step=unit * float(rng.choice([0.5, 1, 2])),
        carried=rng.uniform(0.15, 0.5),
        rounded=float(rng.choice([0, 0.4])),
        spread=unit * float(rng.choice([0, 1])),
    )


def treat(protocol: Protocol, seed: int, patients: int = 300, hours: int = 16) -> pd.DataFrame:
    """Glucose wanders around each patient's own level. Pulse and age play no part."""
    rng = np.random.default_rng(seed)
    usual = rng.normal(185, 35, patients)
    own = rng.normal(protocol.base, protocol.spread, patients)
    steroids = rng.random(patients) < 0.3
    age = rng.integers(20, 90, patients)
    away, dose, frames = rng.normal(0, 45, patients), np.zeros(patients), []
    for hour in range(hours):
        away = 0.6 * away + rng.normal(0, 36, patients)
        glucose = np.maximum(usual + away, 40).round()
        steroids = steroids ^ (rng.random(patients) < 0.05)
        wanted = own + protocol.slope * (glucose - protocol.threshold) + protocol.extra * steroids
        step = protocol.step * np.where(rng.random(patients) < protocol.rounded, 5, 1)
        new = np.maximum(np.round(rng.normal(wanted, protocol.noise) / step) * step, protocol.step)
        kept = (rng.random(patients) < protocol.carried) & (hour > 0)
        dose = np.where(kept, dose, new * (glucose > protocol.threshold)).round(6)
        columns = {"patient": np.arange(patients), "hour": hour, "age": age, "glucose": glucose}
        columns |= {"pulse": rng.normal(85, 15, patients).round(), "steroids": 1 * steroids}
        frames.append(pd.DataFrame(columns | {"dose": dose}))
    return pd.concat(frames).sort_values(["patient", "hour"], ignore_index=True)


def far_sighted(cost: float, doses: np.ndarray, seed: int, patients: int = 1000) -> pd.DataFrame:
    """A soft-optimal doctor with a discount of 0.9, who pays `cost` for each unit.

    A unit also earns twice that where severity is above 5, and larger doses lower the severity.
    """
    severity = np.arange(10)
    reward = doses * cost * (2 * (severity[:, None] > 5) - 1)
    drift = 1 - 2.5 * doses / doses.max()
    moves = np.exp(-((severity - (severity[:, None] + drift)[..., None]) ** 2) / 3)
    moves /= moves.sum(-1, keepdims=True)
    value = np.zeros(len(severity))
    for _ in range(300):
        q = reward + 0.9 * moves @ value
        value = logsumexp(q, axis=1)
    rng = np.random.default_rng(seed)
    state, frames = rng.integers(10, size=patients), []
    for hour in range(20):
        taken = (q[state] + rng.gumbel(size=q[state].shape)).argmax(1)
        columns = {"patient": np.arange(patients), "hour": hour, "severity": state}
        frames.append(pd.DataFrame(columns | {"dose": doses[taken]}))
        state = (moves[state, taken].cumsum(1) < rng.random((patients, 1))).sum(1)
    return pd.concat(frames).sort_values(["patient", "hour"], ignore_index=True)
