"""Wide files, and installs that cannot be written to."""

import numpy as np
import pandas as pd
import pytest
from numba.core import caching

from lfir.datamodules import TableData
from lfir.logic.formula import Action, Rule
from lfir.logic.grammar import Grammar
from lfir.logic.kernel import compiled


def test_the_generator_can_write_every_literal_of_a_wide_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 90))).add_prefix("x")
    frame = frame.assign(episode=np.arange(300) // 10, action=rng.choice(["go", "stay"], 300))
    vocabulary = TableData(frame, episode="episode", action="action").task.vocabulary
    rules = [Rule(Action("go"), literal) for literal in vocabulary.in_scope[0]]
    grammar = Grammar(vocabulary, [Action("go")])
    assert len(rules) > 2000
    assert [grammar.decode(grammar.encode(rule)) for rule in rules] == rules


def test_the_kernel_compiles_where_no_cache_can_be_written(monkeypatch):
    def read_only(_):
        raise PermissionError

    def double(x):
        return 2 * x

    locator = next(v for k, v in vars(caching).items() if k.lstrip("_") == "CacheLocator")
    monkeypatch.setattr(locator, "ensure_cache_path", read_only)
    with pytest.raises(RuntimeError, match="no locator"):
        caching.FunctionCache(double)
    assert compiled(double)(2) == 4
