from pathlib import Path

import pytest

from benchmarks.synthetic import tables
from lfir.logic.parsing import parse_rule
from tests.support import concluded

FRAME = tables.planted(3000, seed=1, useless=0).frame


def added(mark="", **options):
    Path("rules.txt").write_text(f"{mark} fluids <- pressure <= 95\ntreat <- temperature > 38.2\n")
    found = concluded(FRAME, **tables.COLUMNS, rules="rules.txt", discover=False, **options)
    return found.losses_without[parse_rule("fluids <- pressure <= 95")]


def test_the_loss_without_a_rule_is_refitted_as_the_model_was():
    assert added() > 0.03
    assert added(people="own") > 0.03
    assert added(l2=1e7) == pytest.approx(0, abs=1e-3)
    assert added("negative") == pytest.approx(0, abs=1e-3)
