"""Logs of people who differ, with known rules and weights."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

COLUMNS = {"episode": "person", "time": "step", "action": ["act"]}
RULES = ("act", "act <- alarm", "act <- busy", "act <- asked and ready")
SHARES = np.array([0.5, 0.3, 0.2])
KINDS = np.array([[-1.0, 2.5, -1.0, 1.5], [1.0, 0.0, -1.0, 1.5], [-2.0, -0.5, -1.0, 1.5]])
NULL_COLUMNS = {"episode": "person", "time": "step", "action": "act"}
NULL_SIZES = ((15, 400), (40, 150), (100, 60), (400, 20))
_FLAGS = ("alarm", "busy", "asked", "ready", "idle0", "idle1")


class Planted(NamedTuple):
    """A log, and each person's kind."""

    frame: pd.DataFrame
    kind: np.ndarray


def _steps(people: int, steps: int) -> pd.DataFrame:
    person, step = np.divmod(np.arange(people * steps), steps)
    return pd.DataFrame({"person": person, "step": step})


def _decided(frame: pd.DataFrame, logit: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    return frame.assign(act=rng.random(len(frame)) < expit(logit))


def acting(weights: np.ndarray, steps: int, rng: np.random.Generator) -> pd.DataFrame:
    """The log of people with these weights (people, 4) on `RULES`."""
    frame = _steps(len(weights), steps)
    for name in _FLAGS:
        frame[name] = rng.random(len(frame)) < 0.5
    frame["level"] = rng.normal(size=len(frame)).round(2)
    values = [np.ones(len(frame)), frame.alarm, frame.busy, frame.asked & frame.ready]
    logit = (np.column_stack(values) * weights[frame.person]).sum(1)
    return _decided(frame, logit, rng)


def kinds(people: int, steps: int, seed: int, weights: np.ndarray = KINDS) -> Planted:
    """People of up to three kinds, one for each row of `weights`."""
    rng = np.random.default_rng(seed)
    shares = SHARES[: len(weights)]
    kind = rng.choice(len(weights), people, p=shares / shares.sum())
    return Planted(acting(weights[kind], steps, rng), kind)


def own_base_rates(people: int, steps: int, seed: int, effect: float = 0.0) -> pd.DataFrame:
    """Each person has a base rate, and ten fixed columns. Only `s0` matters, by `effect`."""
    rng = np.random.default_rng(seed)
    frame = _steps(people, steps)
    for number in range(10):
        values = rng.normal(size=people).round(2) if number % 2 else rng.integers(2, size=people)
        frame[f"s{number}"] = values[frame.person]
    frame["x"] = rng.normal(size=len(frame)).round(2)
    logit = rng.normal(-1, 1.2, people)[frame.person] + 1.5 * (frame.x > 0.5) + effect * frame.s0
    return _decided(frame, logit, rng)


def null_log(seed: int, effect: float = 0.0) -> pd.DataFrame:
    """15 to 400 people whose base rates differ and drift, with fixed, slow and free noise columns.

    Only `treated`, which is fixed per person, matters: by `effect` on the log-odds. The drift's
    half-life is between 7 and 140 steps.
    """
    rng = np.random.default_rng(seed)
    people, steps = NULL_SIZES[seed % 4]

    def wandering(kept: float) -> np.ndarray:
        noise = rng.normal(size=(people, steps))
        for step in range(1, steps):
            noise[:, step] = kept * noise[:, step - 1] + np.sqrt(1 - kept**2) * noise[:, step]
        return noise.ravel()

    frame = _steps(people, steps)
    frame["treated"] = rng.permutation(people)[frame.person] % 2
    for number in range(2):
        frame[f"fixed{number}"] = rng.normal(size=people).round(2)[frame.person]
        frame[f"slow{number}"] = wandering(0.98).round(2)
        frame[f"free{number}"] = rng.normal(size=len(frame)).round(2)
    logit = rng.normal(rng.uniform(-1, 1), rng.uniform(0.5, 1.5), people)[frame.person]
    logit += rng.uniform(0.4, 1.2) * wandering(1 - 0.1 * 0.05 ** rng.random())
    frame["act"] = np.where(
        rng.random(len(frame)) < expit(logit + effect * frame.treated), "a", "b"
    )
    return frame


def choosing(people: int, steps: int, actions: int) -> pd.DataFrame:
    """Two columns sway two of the actions, and people differ in their taste for the first three."""
    rng = np.random.default_rng(0)
    frame = _steps(people, steps)
    frame[["x", "y", "idle"]] = rng.normal(size=(len(frame), 3)).round(2)
    utility = rng.gumbel(size=(len(frame), actions))
    utility[:, :3] += rng.normal(size=(people, 3))[frame.person]
    utility[:, 0] += frame.x
    utility[:, 1] += 2 * (frame.y > 0.5)
    return frame.assign(act=[f"a{number}" for number in utility.argmax(1)])
