"""The field's formats give the same steps, with endings and cut-offs kept apart."""

import json
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import h5py
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import lfir
from benchmarks.synthetic.agents import CONTROL
from lfir.datamodules import TrajectoriesData
from lfir.gym import play, record
from tests.support import fit, refusal, run

NAMES, EXPERT = CONTROL["Acrobot-v1"]
ENV = gymnasium.make("Acrobot-v1", max_episode_steps=75)


@pytest.fixture(scope="module")
def shown():
    """The arrays of each episode. The limit cuts some of them off."""
    found = [
        SimpleNamespace(
            obs=np.array([[*x.values()] for x in episode.observations], np.float32),
            acts=np.array(episode.actions, int),
            terminal=episode.terminated,
        )
        for episode in record(ENV, EXPERT, 12)
    ]
    assert {x.terminal for x in found} == {False, True}
    return found


def flags(episode, terminal):
    return (np.arange(len(episode.acts)) == len(episode.acts) - 1) & (episode.terminal == terminal)


def d4rl(shown):
    parts = [(x.obs[:-1], x.acts, flags(x, True), flags(x, False)) for x in shown]
    arrays = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(("observations", "actions", "terminals", "timeouts"), arrays, strict=True))


def npz(shown):
    np.savez("steps.npz", **d4rl(shown))
    return "steps.npz"


def hdf5(shown):
    with h5py.File("steps.h5", "w") as file:
        file.update(d4rl(shown))
    return "steps.h5"


def minari(shown):
    Path("set").mkdir()
    storage = MinariStorage.new(
        Path("set/data").absolute(), ENV.observation_space, ENV.action_space
    )
    storage.update_metadata({"dataset_id": "acrobot-v0", "minari_version": "0.5.3"})
    storage.update_episodes(
        EpisodeBuffer(
            observations=x.obs,
            actions=x.acts,
            rewards=0.0 * x.acts,
            terminations=flags(x, True),
            truncations=flags(x, False),
        )
        for x in shown
    )
    return "set"


@pytest.mark.parametrize("saved", [list, d4rl, npz, hdf5, minari])
def test_each_format_gives_the_steps_and_the_endings(shown, saved):
    task = TrajectoriesData(saved(shown), names=NAMES).task
    data, (made,) = task.data, task.data.decisions
    order = np.argsort(data.row)
    order = order[data.weight[order] > 0]
    arrays = d4rl(shown)
    assert data.states.numbers("spin2")[order] == pytest.approx(arrays["observations"][:, 5])
    taken = [made.options.actions[kind].name for kind in made.options.kind[made.chosen][order]]
    assert taken == [*map(str, arrays["actions"])]
    assert (task.successors.ended[order] == arrays["terminals"]).all()
    assert len(task.groups) == len(shown) and not task.notes and not task.schema.history


def test_the_command_and_the_call_find_the_controller_and_play_it(shown):
    flags = [f"--data.path={npz(shown)}", f"--data.names={NAMES}", "--model.search.patience=2"]
    run("fit", "--config=trajectories", *flags, "--run_dir=run")
    called = fit(d4rl(shown), names=NAMES, run_dir="called")
    env = gymnasium.make("Acrobot-v1")
    for model in (lfir.load("run"), lfir.load("called"), called):
        (rule,) = (x for x in model.rules if not x.rule.is_intercept)
        assert "spin1" in str(rule) and "spin2" in str(rule)
        assert rule.weight == pytest.approx(called.rules[1].weight, rel=0.01)
    assert play(env, lfir.load("run"), 3).mean() > -150
    assert play(env, called.with_rules("1 `2` <- true"), 1).mean() == -500


def test_a_minari_folder_that_would_run_code_is_refused(shown):
    file = Path(minari(shown), "data/metadata.json")
    stated = json.loads(file.read_text())
    del stated["action_space"]
    file.write_text(json.dumps(stated))
    with pytest.raises(lfir.InputError, match="does not state its spaces"):
        lfir.fit("set")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x | {"actions": x["actions"][1:]}, "differ in length"),
        (lambda x: {"observations": x["observations"]}, "lack 'actions'"),
        (lambda x: x | {"actions": x["actions"].astype(object)}, "Object arrays cannot be loaded"),
        (lambda x: x | {"observations": x["observations"][:, :2]}, "has 2 values"),
    ],
)
def test_bad_arrays_are_refused(shown, change, message, capsys):
    np.savez("steps.npz", **change(d4rl(shown)))
    flags = ["--data.path=steps.npz", f"--data.names={NAMES}"]
    assert message in refusal(capsys, "fit", "--config=trajectories", *flags)


def test_a_table_without_its_columns_is_told_what_to_pass():
    Path("log.csv").write_text("who,did\n1,a\n")
    with pytest.raises(lfir.InputError, match="episode= and action="):
        lfir.fit("log.csv")
