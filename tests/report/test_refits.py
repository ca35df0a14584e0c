import pytest

from benchmarks.synthetic import tables
from lfir.datamodules import TableData
from lfir.report.evidence import losses_without
from lfir.search.findings import Conclusion


def test_the_loss_without_a_rule_is_refitted_as_the_model_was(planted_run, planted_model):
    task = TableData(planted_run.parent / "log.csv", **tables.COLUMNS).task
    rule = next(r.rule for r in planted_model.rules if str(r).startswith("fluids <- pressure"))

    def added(**settings):
        return losses_without(Conclusion(planted_model, **settings), task)[rule]

    assert added(l2=[0.05]) > 0.03
    assert added(l2=[1e7]) == pytest.approx(0, abs=1e-3)
    assert added(l2=[0.05], signs={rule: -1}) == pytest.approx(0, abs=1e-3)
