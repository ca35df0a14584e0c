"""What a reward's verdict warns of, and the endings that a log does not mark."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lfir
from benchmarks.rewards import REWARD
from benchmarks.synthetic import mdps
from lfir.datamodules import TableData
from lfir.irl.endings import ending_actions
from tests.support import run

MDP = mdps.machine(3)
POLICY = "run <- wear > 4\nrun <- true per wear\nservice <- true per wear\nservice <- busy\n"
TRUE_REWARD = """
reward run <- wear > 4
reward run <- demand > 1 and wear <= 6
reward service <- busy
reward service <- wear > 7
"""


def warned(frame, rules, **options):
    Path("rules.txt").write_text(rules)
    with warnings.catch_warnings(record=True, action="always") as caught:
        lfir.fit(frame, **REWARD | options, rules="rules.txt", discover=False)
    return "\n".join(str(warning.message) for warning in caught)


def printed(frame, rules, capsys, *flags):
    frame.to_csv("log.csv", index=False)
    Path("rules.txt").write_text(rules)
    columns = [f"--data.{option}={name}" for option, name in mdps.COLUMNS.items()]
    given = ["--model.rules=rules.txt", "--model.discover=false", "--model.discount=0.9"]
    run("fit", "--config=table", "--data.path=log.csv", *columns, *given, *flags, "--run_dir=run")
    return " ".join(capsys.readouterr().out.split()), Path("run/report.html").read_text()


def test_a_planted_reward_opens_with_what_no_check_can_reach(capsys):
    frame = mdps.demonstrate(MDP, 12_000, 0)
    for text in printed(frame, POLICY + TRUE_REWARD, capsys, "--model.anchor_action=idle"):
        assert "No check failed. None can confirm that the anchor is worth 0" in text
        assert "Held-out log loss by discount" in text


def test_a_rare_anchor_is_measured_by_the_policy_rules(capsys):
    keen = MDP._replace(reward=MDP.reward + 6 * np.outer(MDP.states.busy, [0, 1, 1]))
    frame = mdps.demonstrate(keen, 12_000, 0)
    rules = POLICY + "run <- busy\n" + TRUE_REWARD + "reward run <- busy"
    for text in printed(frame, rules, capsys, "--model.anchor_action=idle"):
        assert "Do not rely on this reward yet" in text
        share = text.split("The anchor is rare: its chance is below 2% in ")[1].split("%")[0]
        assert float(share) == pytest.approx(100 * frame.busy.mean(), abs=3)


def test_a_reward_that_fits_far_worse_than_the_policy_rules_is_flagged():
    frame = mdps.demonstrate(MDP, 8000, 0)
    assert "fits far worse" in warned(frame, POLICY + "reward run <- busy")
    assert "fits far worse" not in warned(frame, POLICY + TRUE_REWARD)


def test_history_that_matters_is_named():
    frame = mdps.demonstrate(MDP, 8000, 0).sort_values(["machine", "day"])
    rules = POLICY + 'run <- previously(action = "run")' + TRUE_REWARD
    assert "History matters" not in warned(frame, rules)
    habit = frame.assign(action=frame.action.where(frame.day % 2 == 0).ffill())
    assert 'such as run <- previously(action = "run")' in warned(habit, rules, outcomes=[])


def test_a_plan_that_rests_on_moves_that_nobody_made_is_flagged():
    bonus = np.where(MDP.states.demand == 0, -30, 6)
    frame = mdps.demonstrate(MDP._replace(reward=MDP.reward + np.outer(bonus, [0, 1, 0])), 8000, 0)
    rules = POLICY + "run <- demand <= 0\nreward service <- busy\n"
    assert "Plans leave the data" in warned(frame, rules)
    assert "Plans leave the data" not in warned(frame, rules + "reward run <- demand <= 0")


def selling(episodes):
    """A level drifts up while its owner waits. Selling pays -1, or 2 from level 3, and is final."""
    rng = np.random.default_rng(0)
    pays = np.array([-1, -1, -1, 2, 2])
    value = np.zeros(5)
    for _ in range(300):
        waiting = 0.9 * (value + value[[1, 2, 3, 4, 4]]) / 2
        value = np.logaddexp(waiting, pays)
    rows = []
    for episode in range(episodes):
        level = rng.integers(5)
        for day in range(12):
            sold = rng.random() < expit(pays[level] - waiting[level])
            rows.append((episode, day, level, "sell" if sold else "wait"))
            level = min(level + rng.integers(2), 4)
            if sold:
                break
    return pd.DataFrame(rows, columns=["machine", "day", "level", "action"])


def test_an_action_that_always_ends_its_episode_has_no_future():
    Path("rules.txt").write_text("sell <- level > 2\nreward sell <- level > 2")
    options = REWARD | {"anchor_action": "wait", "rules": "rules.txt", "discover": False}
    with warnings.catch_warnings(action="ignore"):
        model = lfir.fit(selling(4000), **options)
    found = model.reward(pd.DataFrame({"machine": 0, "day": range(5), "level": range(5)}))
    assert found["sell"].tolist() == pytest.approx([-1, -1, -1, 2, 2], abs=0.25)


def test_an_action_that_came_last_a_few_times_is_no_ending():
    frame = selling(300)
    last = frame.index[(frame.day == 11) & (frame.action == "wait")]
    frame.loc[last[:3], "action"] = "leave"
    data = TableData(frame, "machine", "action", "day").task.data
    [endings] = ending_actions(data, np.ones(len(data), bool))
    assert (frame.action == "leave").sum() == 3
    assert [action.name for action in endings] == ["sell"]
