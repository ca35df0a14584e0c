"""Small logs with known weights, on which to count how often intervals are right."""

import numpy as np
import pandas as pd
from scipy.special import expit

COLUMNS = {"episode": "person", "action": "action"}
RULES = "take <- per gain\ntake <- per loss\ntake <- senior"
GAIN, LOSS, FEMALE, SENIOR = 0.8, -1.2, 0.5, 0.7
SPREADS = 0.7, 0.4, 0.4
"""Of the base rate, and of the weights on gain and loss."""


def choose(seed: int, people: int = 0, steps: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """The log, and each person's weight on gain. Women are more often senior."""
    rng = np.random.default_rng([seed, 23])
    people, steps = people or rng.integers(30, 61), steps or rng.integers(30, 61)
    female = rng.random(people) < 0.5
    senior = rng.random(people) < 0.3 + 0.4 * female
    own = rng.normal([-0.3, GAIN, LOSS], SPREADS, (people, 3))
    person = np.arange(people).repeat(steps)
    gain, loss = rng.normal(size=(2, len(person))).round(2)
    base, on_gain, on_loss = own[person].T
    odds = base + on_gain * gain + on_loss * loss + (FEMALE * female + SENIOR * senior)[person]
    columns = {"person": person, "female": 1 * female[person], "senior": 1 * senior[person]}
    action = np.where(rng.random(len(person)) < expit(odds), "take", "leave")
    return pd.DataFrame(columns | {"gain": gain, "loss": loss, "action": action}), own[:, 1]


def symmetric(seed: int, people: int, steps: int = 40) -> pd.DataFrame:
    """Gain and loss matter equally, on average over people."""
    rng = np.random.default_rng([seed, 24])
    person = np.arange(people).repeat(steps)
    columns = rng.normal(size=(len(person), 2)).round(2)
    odds = (rng.normal([1, -1], 0.4, (people, 2))[person] * columns).sum(1)
    action = np.where(rng.random(len(person)) < expit(odds), "take", "leave")
    return pd.DataFrame(columns, columns=["gain", "loss"]).assign(person=person, action=action)
