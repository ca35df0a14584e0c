"""The discount's estimate, from rules that were fitted at a wrong one."""

from pathlib import Path

import numpy as np

from benchmarks.synthetic import mdps
from tests.support import fit


def estimated(mdp):
    Path("rules.txt").write_text(mdps.RULES)
    options = {"rules": "rules.txt", "discover": False, "anchor_action": "idle", "discount": 0.5}
    frame = mdps.demonstrate(mdp, 20_000, 0)
    model = fit(frame, **mdps.COLUMNS, **options, estimate_discount=True, run_dir="run")
    return [model.metrics[f"reward/discount{part}"] for part in ("_low", "", "_high")]


def test_a_planted_discount_lies_in_its_interval():
    low, estimate, high = estimated(mdps.machine(0))
    assert 0.7 < low < min(estimate, mdps.DISCOUNT) < max(estimate, mdps.DISCOUNT) < high < 0.99
    assert f"likeliest discount is {estimate:.3g}" in Path("run/report.html").read_text()


def test_where_choices_do_not_change_the_future_it_is_not_identified():
    machine = mdps.machine(0)
    states = len(machine.states)
    estimated(machine._replace(transitions=np.full((3, states, states), 1 / states)))
    assert "The discount is not identified" in Path("run/report.html").read_text()
