import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import lfir
from lfir.logic.parsing import parse_rule
from lfir.search.monotone import Monotone
from tests.support import fit

COLUMNS = {"episode": "who", "action": "did", "history": False, "max_epochs": 3}


@pytest.fixture(scope="module")
def frame():
    """`treat` is likeliest at middling doses, and `call` at high ones."""
    rng = np.random.default_rng(0)
    dose, age = rng.integers(0, 100, (2, 3000))
    scores = np.c_[0 * dose, 3 * (dose > 30) - 2 * (dose > 70) + age / 50 - 2, 2 * (dose > 80) - 1]
    did = [rng.choice(["wait", "treat", "call"], p=p) for p in softmax(scores, axis=1)]
    return pd.DataFrame({"who": np.arange(3000) // 5, "dose": dose, "age": age, "did": did})


def steps(model):
    """How the chance of `treat` changes with each further unit of dose, at several ages."""
    grid = pd.MultiIndex.from_product([range(0, 100, 20), range(100)], names=["age", "dose"])
    chances = model.predict_proba(grid.to_frame(index=False).assign(who=0)).treat
    return np.diff(chances.to_numpy().reshape(-1, 100))


def test_the_chance_moves_only_the_way_that_was_asked(frame):
    free = steps(fit(frame, **COLUMNS))
    assert free.min() < -0.05 and free.max() > 0.05
    for option, sign in (("rising", 1), ("falling", -1)):
        kept = sign * steps(fit(frame, **COLUMNS, **{option: {"treat": ["dose"]}}))
        assert kept.min() > -1e-9 and kept.max() > 0.005


@pytest.mark.parametrize(
    "rule, sign",
    [
        ("treat <- dose > 3 and age > 5", 1),
        ("treat <- not dose > 3", -1),
        ("treat <- age - dose > 3", -1),
        ("treat <- true per ramp(dose, 9, 2)", -1),
        ("wait <- true per dose", -1),
        ("treat <- previously(dose > 3)", 0),
        ("treat <- dose > 3 and dose <= 7", None),
        ("treat <- dose > 3 per age", None),
        ("treat <- age / dose > 2", None),
    ],
)
def test_each_rule_gets_its_sign_or_is_barred(rule, sign):
    monotone = Monotone({"dose": {"treat": 1}}, {}, {})
    assert (None if monotone.bars(parse_rule(rule)) else monotone[parse_rule(rule)]) == sign


def test_a_misspelt_name_is_refused(frame):
    with pytest.raises(lfir.InputError, match="Did you mean 'dose'"):
        fit(frame, **COLUMNS, rising={"treat": ["dosee"]})
