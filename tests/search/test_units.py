"""The same data gives the same rules in any unit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.support import fit


def dose_model(unit, **options):
    rng = np.random.default_rng(0)
    dose, level = rng.normal(size=(2, 1500)).round(2)
    acts = rng.random(1500) < expit(1.2 * dose + 2.5 * (level > 0.5) - 1)
    frame = pd.DataFrame({"episode": np.arange(1500) // 5, "action": np.where(acts, "act", "wait")})
    frame = frame.assign(dose=dose * unit, level=level * unit)
    model = fit(frame, episode="episode", action="action", history=False, max_epochs=2, **options)
    return model.predict_proba(frame)["act"], model


def test_very_small_and_very_large_magnitudes_change_no_prediction():
    expected, plain = dose_model(1)
    assert all(name in plain.to_text() for name in ("dose", "level"))
    for unit in (1e-15, 1e12):
        np.testing.assert_allclose(dose_model(unit)[0], expected, atol=0.01)


@pytest.mark.parametrize("unit", [1e-15, 1e12])
def test_a_slope_and_its_error_follow_the_unit(unit):
    Path("rules.txt").write_bytes(b"act <- true\ract <- true per dose\r")  # As old Macs end lines.
    plain, scaled = (
        dose_model(size, rules="rules.txt", discover=False)[1].rules[-1] for size in (1, unit)
    )
    assert 0.7 < plain.weight < 1.2
    assert scaled.weight * unit == pytest.approx(plain.weight, rel=1e-4)
    assert scaled.standard_error * unit == pytest.approx(plain.standard_error, rel=1e-4)
