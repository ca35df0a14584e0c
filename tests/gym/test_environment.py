"""A fit that is given an environment, and an expert to ask."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import lfir
from benchmarks.synthetic.agents import GRID, grid_expert, grid_world
from lfir.datamodules import TrajectoriesData
from lfir.gym import record
from tests.support import fit, refusal, run


class Ridge(gymnasium.Env):
    """Walk to the middle from anywhere, or in demonstrations from the left alone."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(-99, 99, (1,))

    def __init__(self, rightmost=9):
        self.rightmost = rightmost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.left = self.np_random.integers(-9, self.rightmost), 12
        return np.float32([self.x]), {}

    def step(self, action):
        self.x, self.left = self.x + 2 * action - 1, self.left - 1
        return np.float32([self.x]), -abs(self.x), False, not self.left, {}


def toward_the_middle(seen):
    """Beyond 3 it runs away, which no walk from the left shows."""
    return int(seen[0] < 0 or seen[0] > 3)


def test_an_expert_corrects_the_rules_where_no_demonstration_went():
    shown = record(Ridge(0), lambda seen: int(seen[0] < 0), 20)
    task = TrajectoriesData(shown, env=Ridge(), expert=toward_the_middle).task
    practice = task.practice()
    assert len(practice.demonstrations()) == task.seen.weight.sum()  # No test episode.
    rightward = lfir.Model(task.schema, []).with_rules("1 `1` <- true").rules
    assert practice.play(rightward, 0).mean() > 1.5
    practice.improve(rightward, np.random.default_rng(0))
    data = practice.demonstrations()
    x, (made,) = data.states.columns["obs"], data.decisions
    assert x.max() > 9
    assert [*made.options.kind[made.chosen]] == [toward_the_middle([own]) for own in x]


def test_corrected_rules_reach_the_return_that_imitation_misses():
    def expert(seen):
        return int(seen[0] < 0)

    shown = record(Ridge(0), lambda seen: 0 if seen[0] == 0 else 1, 20)

    shown += record(Ridge(), lambda seen: int(seen[0] != 0), 4, seed=50)  # Astray on the right.
    alone, corrected = (fit(shown, env=Ridge(), expert=x).metrics for x in (None, expert))
    assert corrected["test/return"] == corrected["test/expert_return"] > alone["test/return"] + 10


def test_relational_rules_are_played_and_corrected():
    env = grid_world("DoorKey-5x5")
    model = fit(record(env, grid_expert, 20, **GRID), env=env, expert=grid_expert, **GRID)
    assert model.metrics["test/return"] > 0.9


def test_the_command_reports_and_logs_the_return(tmp_path, capsys):
    env = gymnasium.make("CartPole-v1", max_episode_steps=60)
    shown = record(env, lambda x: int(x[3] > 0), 10)
    seen = np.array([[*x.values()] for one in shown for x in one.observations[:-1]])
    ends = np.concatenate([np.arange(len(x.actions))[::-1] == 0 for x in shown])
    np.savez(tmp_path / "a.npz", observations=seen, actions=1 * (seen[:, 3] > 0), terminals=ends)
    flags = ["fit", "--config=trajectories", f"--data.path={tmp_path}/a.npz"]
    flags += ["--trainer.max_epochs=2", f"--run_dir={tmp_path}/run"]
    assert "--data.env" in refusal(capsys, *flags, "--data.env=CartPol-v1")
    assert "obs2" in refusal(capsys, *flags, "--data.env=MountainCar-v0")
    run(*flags, "--data.env=CartPole-v1")
    logged = pd.read_csv(next(tmp_path.rglob("metrics.csv")))["test/return"].max()
    assert logged == pytest.approx(lfir.load(tmp_path / "run").metrics["test/return"])
    assert logged > 100  # Random play has 22.
    assert "Return of the policy rules" in (tmp_path / "run/report.html").read_text()


def test_an_expert_needs_an_environment_and_no_history():
    shown = record(Ridge(), toward_the_middle, 10)
    with pytest.raises(lfir.InputError, match="need env"):
        fit(shown, expert=toward_the_middle)
    with pytest.raises(lfir.InputError, match="without history"):
        fit(shown, env=Ridge(), expert=toward_the_middle, history=True)
