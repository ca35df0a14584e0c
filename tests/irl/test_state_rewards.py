"""Rewards about states: in a facts file, in a simulator and in a table."""

from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import lfir
from benchmarks.state_rewards import episodes_to_learn, implied_loss
from benchmarks.synthetic import domains, mdps, planners
from benchmarks.synthetic.blocks import Blocks
from lfir.gym import AddReward
from lfir.irl.building import build_mdp
from lfir.irl.mdp import RewardScale
from lfir.logic import formula as f
from lfir.logic.state_rules import state_rule, tally
from lfir.planning.worlds.blocksworld import BlocksWorld
from tests.support import fit, holds, random_demonstrations, random_formula, refusal, run

QUICK = ["--model.search.edits=300", "--model.uniform=true", "--model.search.proposals=8"]
SETTLED = "forall Z: on*(X, Z) -> forall W: on(Z, W) -> goal_on(Z, W)"
BLOCKS = Blocks()


@pytest.fixture(scope="module")
def players(tmp_path_factory):
    folder = tmp_path_factory.mktemp("players")
    log = domains.write_jsonl(planners.play(6000, 0), folder / "log.jsonl")
    flags = ["--model.discount=0.6", "--trainer.max_epochs=6", f"--run_dir={folder / 'run'}"]
    run("fit", "--config=facts", f"--data.path={log}", *QUICK, *flags)
    return folder / "run"


@pytest.mark.parametrize("seed", range(3))
def test_counts_are_those_of_a_plain_loop(seed):
    scenes, data = random_demonstrations(seed)
    rng = Random(seed)
    for _ in range(20):
        rule = state_rule(f.GAIN, random_formula(rng, scope=1))
        objects = (range(scene.objects if rule.action.arity else 1) for scene in scenes)
        expected = [
            sum(holds(rule.body, scene, (x, 0)) for x in some)
            for scene, some in zip(scenes, objects, strict=True)
        ]
        assert tally(rule, data.states).tolist() == expected


def test_the_players_reward_and_goal_are_found(players):
    model = lfir.load(players)
    test = planners.play(4000, 1)
    true = -np.mean(np.log([step["chance"] for step in test if "action" in step]))
    assert len(model.reward_rules) <= 4
    assert implied_loss(model, test) < true + 0.015
    untrained = model.with_rules("reward 0 @gain(X) <- exists Z: on(X, Z)")
    assert implied_loss(untrained, test) > true + 0.1
    (goal,) = model.goal_lines()
    at_goal = model.with_rules(goal.replace("@goal", "reward 1 @reach"))
    target = planners.STATES[5]
    for state in planners.STATES:
        facts = planners.facts(state, target)
        assert at_goal.transition_reward(facts, "move(red,p0)", facts) == (state == target)
    assert model.with_rules(model.to_text()).to_text() == model.to_text()
    assert "Episodes end when" in (players / "report.html").read_text()


def test_a_move_is_paid_for_its_change_its_arrival_and_itself(players):
    model = lfir.load(players).with_rules(
        f"reward 2 @gain(X) <- {SETTLED}\nreward -0.5 move(X, Y) <- true\n"
        "reward 10 @reach <- forall Z: forall W: goal_on(Z, W) -> on(Z, W)"
    )
    goal = ["goal_on(a,p)", "goal_on(b,a)", "goal_on(c,q)"]
    before = [*goal, "on(a,p)", "on(c,q)", "on(b,c)"]
    after = [*goal, "on(a,p)", "on(c,q)", "on(b,a)"]
    assert model.transition_reward(before, "move(b,p)", after) == pytest.approx(11.5)
    assert model.transition_reward(after, "move(b,q)", before) == pytest.approx(-2.5)
    with pytest.raises(lfir.InputError, match="list of strings"):
        model.transition_reward("on(a,b)", "move(b,p)", after)
    with pytest.raises(lfir.InputError, match="numbered from 0 to 1"):
        model.plan([before, after], [(0, "move(b,p)", 2)])


def test_the_goal_is_found_without_done_lines():
    records = [step for step in planners.play(6000, 0) if "action" in step]
    found, marked = (
        build_mdp(lfir.facts_task(log), 0, RewardScale(0.6)).arrivals.goal
        for log in (records, planners.play(6000, 0))
    )
    assert found is not None and found == marked


def walks(steps, seed):
    """A random walk on four places. The map is one of two, and the target changes nothing."""
    rng = Random(seed)
    for episode in range(steps // 10):
        stride, target, at = rng.choice([1, -1]), rng.randrange(4), rng.randrange(4)
        fixed = [f"target(n{target})", *(f"next(n{n},n{(n + stride) % 4})" for n in range(4))]
        for _ in range(10):
            action = rng.choice(["on", "back"])
            facts = [f"at(n{at})", *fixed]
            yield {"episode": episode, "facts": facts, "legal": ["on", "back"], "action": action}
            at = (at + (stride if action == "on" else -stride)) % 4


def test_goals_share_their_transitions_and_maps_do_not():
    task = lfir.facts_task(list(walks(300, 0)))
    arrivals = task.arrivals()
    assert set(arrivals.moves.data) == {1.0}  # Pooling the maps would make moves random.
    stays = arrivals.moves.argmax(1).ravel() == arrivals.options.step
    taken = Counter(build_mdp(task, 0, RewardScale(0.5)).counts["train"] > 0)
    assert not stays.any() and taken[False] > 0


def test_a_log_whose_states_do_not_repeat_is_refused(capsys):
    log = domains.write_jsonl(domains.demonstrate(domains.Ferry, 300, 0), Path("log.jsonl"))
    flags = ["--config=facts", f"--data.path={log}", "--model.discount=0.9"]
    assert "where moves lead" in refusal(capsys, "fit", *flags)


def test_progress_alone_solves_larger_problems_and_speeds_up_learning():
    flags = ["--data.steps=500", "--data.test_sizes=[16]", "--data.test_problems=5"]
    flags += ["--model.discount=0.9", "--model.reward_about=states", "--trainer.max_epochs=10"]
    run("fit", "--config=blocksworld", *QUICK, *flags, "--data.sizes=[4,8]", "--run_dir=run")
    model = lfir.load("run")
    assert {rule.action for rule in model.reward_rules} == {"@gain"}
    assert model.metrics["test/reward_solved_16"] == 1
    assert model.metrics["test/reward_moves_16"] < 2 * 16
    helped = episodes_to_learn(
        AddReward(Blocks(), model, BLOCKS.describe, BLOCKS.name), 0, 0.0, 0.1
    )
    assert helped < episodes_to_learn(Blocks(), 0, 0.0, 0.1) / 2


class NearlyBuilt(Blocks):
    """Starts one move from the goal."""

    def reset(self, **options):
        state, info = super().reset(**options)
        self.state = state._replace(below=(5, 2, 3, 4, 5))
        return self.state, info


def test_the_wrapper_adds_the_reward_to_the_environments():
    model = lfir.Model(BlocksWorld.schema, []).with_rules(f"reward 2 @gain(X) <- {SETTLED}")
    env = AddReward(NearlyBuilt(), model, BLOCKS.describe, BLOCKS.name, weight=0.5)
    env.reset(seed=0)
    _, reward, ended, _, info = env.step(BLOCKS.pairs.index((0, 1)))
    assert (reward, ended, info["lfir_reward"]) == (2.0, True, 1.0)


def test_a_tables_reward_about_states_needs_no_anchor():
    machine = mdps.machine(3)
    value = -3.0 * (machine.states.wear > 5).to_numpy()
    truth = machine._replace(reward=(machine.transitions @ value).T + np.array([0, 0.5, -1]))
    frame = mdps.demonstrate(truth, 12_000, 0)
    model = fit(frame, **mdps.COLUMNS, discount=mdps.DISCOUNT, reward_about="states")
    row = machine.states.iloc[0].to_dict()
    worn, sound = (model.transition_reward(row, "run", row | {"wear": wear}) for wear in (7, 2))
    assert worn - sound == pytest.approx(-3, abs=0.8)
    planned = model.plan(machine.states, machine.transitions, soft=True).to_numpy()
    visits = pd.merge(frame, machine.states.reset_index())["index"]
    assert np.abs(planned - softmax(mdps.solve(truth, soft=True), 1))[visits].mean() < 0.03
    with pytest.raises(lfir.InputError, match="transition_reward"):
        model.reward(frame)
