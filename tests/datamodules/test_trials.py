"""Missed trials, rows outside the trial loop, and the space bar."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lfir import InputError, Model
from lfir.datamodules import TableData
from tests.datamodules.test_tables import load

WHOLE = {"validation": 0, "test": 0}
LOG = "id,when,won,act\n1,0,1,1\n1,1,1,{}\n1,2,0,2\n1,3,1,1\n"


def ruled(task, text):
    return Model(task.schema, []).with_rules(text)


def fires(task, data, condition, action="2"):
    chances = ruled(task, f"1 `{action}` <- {condition}").predict_proba(data)
    return (chances[action] > 0.5).astype(int).tolist()


@pytest.mark.parametrize("gap", ["", "NA", "N/A", "NaN", "null", ".", "-999", "-999.0"])
@pytest.mark.parametrize("read", [str, pd.read_csv])
def test_a_missed_trial_is_no_decision_but_stays_in_the_history(gap, read):
    Path("log.csv").write_text(LOG.format(gap))
    data = read("log.csv")
    task = TableData(data, "id", "act", "when", missing=[-999], outcomes=["won"], **WHOLE).task
    assert task.schema.choices == ["1", "2"]
    assert task.data.weight.tolist() == [1, 0, 1, 1]
    assert fires(task, data, 'previously(act = "1")') == [0, 1, 0, 0]
    assert fires(task, data, "previously(won)") == [0, 1, 1, 0]
    assert fires(task, data, 'count(act = "1") > 1') == [0, 0, 0, 0]
    repeat = ruled(task, "1 choose(X) <- previously(act = X)").predict_proba(data)
    assert repeat["1"].tolist() == pytest.approx([0.5, expit(1), 0.5, expit(-1)])


@pytest.mark.parametrize("word", ["None", "none", "Na"])
def test_some_words_are_real_actions(word):
    assert load(LOG.format(word)).schema.choices == ["1", "2", word]


def test_a_model_that_knows_the_action_na_keeps_it():
    task = load(LOG.format("NA"))
    older = replace(task, schema=replace(task.schema, choices=["1", "2", "NA"]))
    assert fires(older, "log.csv", 'previously(act = "NA")') == [0, 0, 1, 0]


def test_a_missed_trial_needs_no_weight_and_no_legal_actions():
    text = "id,when,n,can,act\n1,0,2,1,a\n1,1,,,NA\n1,2,3,1,b\n"
    assert load(text, weight="n", legal={"a": "can"}).data.weight.tolist() == [2, 0, 3]
    assert load(text.replace(",1,a", ",a,a").replace("1,b", "b,b"), legal="can").data.weight[1] == 0


def test_yes_no_columns_may_be_missed_but_not_merely_ticked():
    text = "id,when,a,b\n1,0,1,0\n1,1,NA,\n1,2,0,1\n1,3,1,\n1,4,0,0\n"
    task = load(text, action=["a", "b"])
    assert task.data.weight.tolist() == [1, 0, 1, 0, 1]
    assert fires(task, "log.csv", "previously(a)", "b") == [0, 1, 0, 0, 1]
    with pytest.raises(InputError, match=r"line 3, column 'a'.*Write 0 for no"):
        load("id,when,a,b\n1,0,1,\n1,1,,1\n", action=["a", "b"])


def test_a_choice_in_long_format_may_be_missed():
    columns = {"id": 1, "when": [0, 0, 1, 1, 2, 2], "item": list("pq") * 3}
    frame = pd.DataFrame(columns | {"act": [1, 0, "NA", "NA", 0, 1]})
    task = TableData(frame, "id", "act", "when", alternative="item", **WHOLE).task
    assert task.data.weight.tolist() == [1, 0, 1]
    found = ruled(task, "1 choose(X) <- previously(act(X))").predict_proba(frame).probability
    assert found[::2].tolist() == pytest.approx([0.5, expit(1), 0.5])


def test_rows_outside_the_trials_are_left_out_and_get_no_prediction():
    text = "id,when,x,act\n1,,Welcome,\n1,0,1.5,1\n,,Rest,NA\n1,1,2.5,2\n1,,Thanks,\n"
    task = load(text)
    assert (task.data.row.tolist(), task.schema.numbers) == ([1, 3], ["x"])
    frame = pd.read_csv("log.csv").set_axis(list("abcde"))
    found = ruled(task, "1 `2` <- previously(x > 1)").predict_proba(frame)["2"]
    pd.testing.assert_series_equal(
        found, pd.Series([np.nan, 0.5, np.nan, expit(1), np.nan], frame.index, name="2")
    )
    with pytest.raises(InputError, match=r"line 5.*duplicate time: line 3"):
        load(text.replace("1,1,2.5", "1,0,2.5"))


def test_the_rows_of_a_test_file_stay_its_own_beside_such_rows():
    Path("new.csv").write_text("id,when,act\n2,,\n2,0,a\n2,,\n")
    task = load("id,when,act\n1,0,a\n1,1,b\n1,,\n", test_path="new.csv")
    assert (task.train.row.tolist(), task.part("test").row.tolist()) == ([0, 1], [4])


@pytest.mark.parametrize("space", [" ", '" "'])
def test_the_space_bar_is_an_action(space):
    task = load(f"id,when,cue,act\n1,0,{space},{space}\n1,1,f,f\n1,2,f,\n")
    assert (task.schema.choices, task.data.weight.tolist()) == ([" ", "f"], [1, 1, 0])
    assert fires(task, "log.csv", 'cue = " "', "f") == [1, 0, 0]


@pytest.mark.parametrize(
    "text",
    [
        "id, when, act\n1, 0, a\n1, 1, \n1, 2, b\n",
        "id,when,act\n1, 0, a\n1, 1, \n1, 2, b\n",
        "id,when,rt,act\n1,0,310,a\n1,1, , \n1,2,420,b\n",
    ],
)
def test_a_space_that_pads_or_stands_for_a_gap_is_no_action(text):
    assert load(text, ignore=["rt"] * ("rt" in text)).data.weight.tolist() == [1, 0, 1]


def test_a_space_among_numbered_actions_is_asked_about():
    with pytest.raises(InputError, match=r"line 3.*space bar or a missed trial"):
        load(LOG.format(" "))
    assert load(LOG.format(" "), missing=[" "]).data.weight.tolist() == [1, 0, 1, 1]
