"""How the report and `explain` show people's own weights. The model is given, not fitted."""

import html
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from lfir.datamodules import TableData
from lfir.model import Model
from lfir.report.curves import Curves
from lfir.report.page import make_report
from lfir.search import effects
from lfir.search.findings import Conclusion
from lfir.search.settings import SearchSettings

RULES = "-3 go <- true  # people: spread 3\n0.2 go <- true per dose"


@pytest.fixture(scope="module")
def case():
    """30 people, with 20 episodes of 4 steps each, who differ widely in how often they go."""
    rng = np.random.default_rng(0)
    step = np.arange(2400)
    dose = rng.integers(0, 10, len(step))
    went = rng.random(len(step)) < expit(rng.normal(-1, 3, 30)[step // 80] + 0.2 * dose)
    frame = pd.DataFrame({"who": step // 80, "visit": step // 4, "dose": dose})
    frame["did"] = np.where(went, "go", "stay")
    task = TableData(frame, episode="visit", group="who", action="did").task
    return frame, task, Model(task.schema, []).with_rules(RULES)


def test_a_column_alone_moves_each_persons_own_chance(case):
    frame, task, model = case
    (curve,) = Curves(model, task.data, {}).curves()
    odds = logit(model.predict_proba(frame).go)
    assert len(curve.alone) > 5
    for dose, chance in curve.alone:
        assert chance == pytest.approx(expit(odds + 0.2 * (dose - frame.dose)).mean())


def test_the_pictures_of_a_long_log_predict_from_all_of_a_persons_earlier_steps(case, monkeypatch):
    frame, task, model = case
    monkeypatch.setattr(effects, "MOST_STEPS", 1200)
    request = SimpleNamespace(discover=False, settings=SearchSettings())
    page = html.unescape(make_report(Conclusion(model), task, lambda *_, **__: {}, request).html)
    early = frame[frame.index % 80 < 40]
    for dose, chance in model.predict_proba(early).go.groupby(early.dose).mean().items():
        assert f"<td>{dose}</td><td>{chance:.1%}</td>" in page
    assert "On <code>go <- true</code>, two in three people have a weight from -6 to +0." in page


def test_an_explanation_says_whose_weights_it_shows(case):
    frame, _, model = case
    told = model.explain(frame, episode=5)
    assert "in earlier episodes too" in repr(told) and "in earlier episodes too" in told.to_html()
    shared = model.with_rules("-3 go <- true").explain(frame, episode=5)
    assert "person" not in repr(shared) + shared.to_html()
