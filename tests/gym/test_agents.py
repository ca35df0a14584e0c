"""The quick policy and the wrappers, against `predict_proba` on the same episodes."""

from dataclasses import replace
from random import Random

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import lfir
from benchmarks.synthetic import agents
from benchmarks.synthetic.agents import GRID, grid_expert, grid_world
from benchmarks.synthetic.blocks import Blocks
from benchmarks.synthetic.learning_agents import episodes_until, q_learning
from lfir.datamodules import TrajectoriesData
from lfir.gym import AddReward, Policy, minigrid, play, record
from lfir.irl.support import Support
from lfir.planning.worlds.blocksworld import BlocksWorld
from tests.support import fit

NAMES = ["x", "speed", "angle", "spin"]
PRESENT = "30 `1` <- per angle\n1 `1` <- spin > 0.2\n-2 `0` <- ramp(x - speed, -1, 1)"
PAST = PRESENT + "\n-2 choose(X) <- previously(action = X)\n1 `1` <- last(spin) > 0"
BLOCKS = Blocks()


def written(text, task="CartPole-v1", **options):
    env = gymnasium.make(task, max_episode_steps=20)
    env.action_space.seed(0)
    shown = record(env, lambda _: env.action_space.sample(), 8)
    return lfir.Model(TrajectoriesData(shown, **options).task.schema, []).with_rules(text)


def advice(model, seen, actions):
    """For one episode, by the reader of tables."""
    frame = pd.DataFrame(np.array(seen, float), columns=NAMES).assign(episode=0, action=actions)
    p = model.predict_proba(frame).to_numpy()
    return 0.01 * (p[np.arange(len(p)), actions] / p.max(1) - 1)


@pytest.mark.parametrize("text", [PRESENT, PAST])
def test_actions_and_advice_are_those_of_the_whole_table(text):
    model = written(text, names=NAMES, history=True)
    env = gymnasium.make("CartPole-v1", max_episode_steps=12)
    for episode in record(env, Policy(model, env.action_space), 2):
        frame = pd.DataFrame(episode.observations[:-1]).set_axis(NAMES, axis=1)
        frame = frame.assign(episode=0, action=episode.actions)
        assert [*model.predict(frame).astype(str)] == episode.actions
    wrapped, rng = AddReward(env, model), np.random.default_rng(0)
    for seed in range(2):
        seen, actions = [wrapped.reset(seed=seed)[0]], rng.integers(2, size=7)
        steps = [wrapped.step(action) for action in actions]
        seen += [step[0] for step in steps[:-1]]
        paid = advice(model, seen, actions)
        assert [step[1] - 1 for step in steps] == pytest.approx(paid)
        assert [step[4]["lfir_reward"] for step in steps] == pytest.approx(paid)
        assert -0.01 < paid.min() < paid.max() == 0


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_vector_environment_pays_each_episode_apart(mode):
    model = written(PAST, names=NAMES, history=True)
    options = {"vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 4}
    envs = AddReward(gymnasium.make_vec("CartPole-v1", 2, "sync", **options), model, weight=2)
    seen, _ = envs.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(2):
        actions, before, paid = rng.integers(2, size=(4, 2)), [], []
        for action in actions:
            before.append(seen)
            seen, reward, _, cut, info = envs.step(action)
            paid.append(reward - 1)
            assert info["lfir_reward"] == pytest.approx(reward - 1)
        for one in range(2):
            expected = 2 * advice(model, np.array(before)[:, one], actions[:, one])
            assert np.array(paid)[:, one] == pytest.approx(expected)
        if mode == AutoresetMode.NEXT_STEP:
            seen, reward, *_ = envs.step(actions[0])
            assert not reward.any()
        elif mode == AutoresetMode.DISABLED:
            seen, _ = envs.reset(options={"reset_mask": cut})


@pytest.mark.filterwarnings("ignore")
def test_gymnasium_accepts_the_wrapper():
    env = AddReward(gymnasium.make("CartPole-v1"), written(PRESENT, names=NAMES))
    check_env(env, skip_render_check=True)
    assert isinstance(gymnasium.make(env.spec), AddReward)


def test_a_box_gets_the_median_and_advice_about_its_amount():
    model = written("1.5 action <- per obs1\n-1.5 noise_action <- true", "Pendulum-v1")
    env = AddReward(gymnasium.make("Pendulum-v1"), model)
    seen, _ = env.reset(seed=0)
    action = Policy(model, env.action_space)(seen)
    assert env.action_space.contains(action)
    assert action == pytest.approx([1.5 * seen[1]], abs=0.02)
    assert env.step(action)[4]["lfir_reward"] > -0.002
    env.reset(seed=0)
    assert env.step(-action)[4]["lfir_reward"] < -0.009


def test_rows_with_labels_and_gaps_are_read_as_in_a_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"tool": rng.choice(["saw", "axe"], 60), "load": rng.normal(size=60)})
    frame.loc[::7, "load"] = np.nan
    log = frame.assign(episode=np.arange(60) // 3, action=rng.integers(3, size=60))
    model = fit(log, episode="episode", action="action", discover=False)
    model = model.with_rules('1 `1` <- tool = "axe"\n2 `2` <- per load\n1.5 `0` <- missing(load)')
    policy = Policy(model, gymnasium.spaces.Discrete(3))
    found = [policy.chances(policy.see(row)) for row in frame.to_dict("records")]
    assert np.array(found) == pytest.approx(model.predict_proba(log).to_numpy())


def test_facts_get_the_chances_that_the_model_gives_them():
    model = lfir.Model(BlocksWorld.schema, []).with_rules("2 move(X, Y) <- goal_on(X, Y)")
    env = Blocks()
    policy = Policy(model, env.action_space, BLOCKS.describe, BLOCKS.name, BLOCKS.legal)
    for seed in range(5):
        state, _ = env.reset(seed=seed)
        slow = model.action_probabilities(
            BLOCKS.describe(state), map(BLOCKS.name, BLOCKS.legal(state))
        )
        assert policy.chances(policy.see(state)) == pytest.approx([*slow.values()])


def test_only_legal_actions_are_played_and_unknown_names_are_refused():
    model, space = written(PRESENT, names=NAMES), gymnasium.spaces.Discrete(2)
    leaning = np.array([0, 0, 0.2, 0])
    assert Policy(model, space)(leaning) == 1
    assert Policy(model, space, legal=lambda _: [0])(leaning) == 0
    with pytest.raises(lfir.InputError, match="Pass name_action"):
        Policy(model, space, name_action=["left", "right"].__getitem__)(leaning)


@pytest.mark.parametrize("text", ["2 @gain(X) <- clear(X)", "-2 @gain(X) <- not clear(X)"])
def test_progress_with_a_discount_adds_up_to_the_potentials_at_the_ends(text):
    model = lfir.Model(BlocksWorld.schema, []).with_rules(f"reward {text}")
    env, endings = AddReward(Blocks(), model, BLOCKS.describe, BLOCKS.name, discount=0.9), set()
    for seed in range(4):
        state, _ = env.reset(seed=seed)
        first, paid, ended, cut = model.progress(BLOCKS.describe(state)), [], False, False
        while not (ended or cut):
            legal = BLOCKS.world.scene(state).legal
            best = legal[np.argmax(BLOCKS.world.expert(state, legal)) if seed % 2 else 0]
            state, _, ended, cut, info = env.step(BLOCKS.pairs.index((*best[1:].tolist(),)))
            paid.append(info["lfir_reward"])
        last = 0 if ended else 0.9 ** len(paid) * model.progress(BLOCKS.describe(state))
        assert first > 0 and 0.9 ** np.arange(len(paid)) @ paid == pytest.approx(last - first)
        endings.add(ended)
    assert endings == {False, True}


def test_a_move_that_nobody_made_earns_nothing_and_a_failed_check_is_shown():
    model = written("reward 3 `1` <- true", names=NAMES)
    support = Support(["x"], {"0": [], "1": [[0.0]]})
    replace(model, support=support, failed_checks=["Plans leave the data."]).save("rules.json")
    model = lfir.load("rules.json")
    assert [model.transition_reward({"x": x}, "1", {"x": 0}) for x in (0, 1)] == [3, 0]
    assert model.transition_reward({"x": 1}, "1", {"x": 0}, cautious=False) == 3
    with pytest.warns(UserWarning, match="Plans leave the data"):
        env = AddReward(gymnasium.make("CartPole-v1"), model)
    env.reset(seed=0)
    assert env.step(1)[4]["lfir_reward"] == 0


def test_advice_from_small_maps_teaches_a_larger_one():
    small = (grid_world(f"DoorKey-{size}x{size}") for size in (5, 6))
    model = fit([x for env in small for x in record(env, grid_expert, 25, **GRID)])
    assert play(grid_world("DoorKey-8x8"), model, 3, **GRID).min() > 0.9
    env = agents.Numbered(grid_world("DoorKey-8x8"))

    def episodes(model):
        describe = lambda state: minigrid.describe(env.seen[state])  # noqa: E731
        taught = AddReward(env, model, describe, minigrid.name_action)
        return episodes_until(q_learning(taught, [0]), 0.85, 15)

    assert episodes(model) < episodes(model.with_rules("0 left <- true")) == 15


@pytest.mark.parametrize("seed", range(5))
def test_rules_on_one_row_score_as_they_do_on_a_table(seed):
    rng = Random(seed)

    def quantity():
        return " - ".join(rng.sample(NAMES, rng.randint(1, 2)))

    def test():
        return f"{rng.choice(['', 'not '])}{quantity()} {rng.choice(['<', '<=', '>', '>='])} 0.1"

    scales = ["", " per x", " per ramp(x - spin, 0.2, -0.1)", " per ramp(angle, 0, 0.3)"]
    bodies = [f"({test()} {rng.choice(['and', 'or'])} {test()}){scale}" for scale in scales]
    model = written(
        "\n".join(f"{rng.uniform(-2, 2):.2f} `{rng.randrange(2)}` <- {x}" for x in bodies),
        names=NAMES,
    )
    seen = np.random.default_rng(seed).integers(-3, 4, (60, 4)) / 10  # Many lie on a threshold.
    seen[-1, 0] = np.nan
    policy = Policy(model, gymnasium.spaces.Discrete(2))
    assert policy._quick
    table = model.predict_proba(pd.DataFrame(seen, columns=NAMES).assign(episode=0))
    np.testing.assert_allclose([policy.chances(policy.see(x)) for x in seen], table, rtol=1e-6)
