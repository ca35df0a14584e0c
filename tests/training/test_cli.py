import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import lfir
from benchmarks.synthetic import tables
from lfir import RuleLearner
from lfir.configuration import CONFIGS
from lfir.datamodules import BlocksWorldData, IcuSepsisData
from lfir.training import checkpoints
from lfir.training.command import Command
from tests.support import TABLE, TINY, refusal, run

NEEDS = {
    "pddl": ["--data.domain=domain.pddl", "--data.problems=problems", "--data.plans=plans"],
    "facts": ["--data.path=x"],
    "trajectories": ["--data.path=x"],
    "table": [*TABLE[1:], "--data.path=x"],
    "events": [*TABLE[1:3], "--data.event=kind", "--data.path=x"],
    "mimic3": ["--data.root=x"],
    "mimic4": ["--data.root=x"],
    "multi_gpu": ["--trainer.accelerator=cpu", "--trainer.devices=2"],
}


FOR_FITS = [x for x in sorted(CONFIGS.rglob("*.yaml")) if x.stem not in ("pretrain", "benchmark")]


@pytest.mark.parametrize("path", FOR_FITS, ids=lambda path: path.stem)
def test_every_config_builds(path):
    base = (
        [] if "data" in yaml.safe_load(path.read_text()) else [f"--config={CONFIGS}/sorting.yaml"]
    )
    command = Command("fit", [*base, f"--config={path}", *NEEDS.get(path.stem, [])], Path("run"))
    assert command.model.request.settings.proposals > 0
    assert command.model.uniform == (path.stem == "uniform")
    assert list(Path().iterdir()) == []


def test_a_fit_fills_a_new_folder_and_its_config_repeats_it(capsys):
    run("fit", "--seed_everything=3", *TINY, "--config", "sorting", "--config", "backbones/gru")
    (folder,) = Path("runs").iterdir()
    assert "swap(X, Y) <-" in capsys.readouterr().out
    written = {
        "config.yaml",
        "rules.json",
        "rules.txt",
        "metrics.json",
        "report.html",
        "checkpoints",
    }
    assert written <= {path.name for path in folder.iterdir()}
    assert "run_dir" not in (folder / "config.yaml").read_text()
    run("fit", "--config", folder / "config.yaml", "--run_dir=again")
    assert Path("again/rules.json").read_text() == (folder / "rules.json").read_text()
    run("fit", "--config", folder / "config.yaml", "--run_dir=other", "--seed_everything=4")
    assert Path("other/rules.json").read_text() != (folder / "rules.json").read_text()


def test_the_generator_alone_finds_rules_and_the_trainer_trains_it():
    flags = ["--model.search.edits=0", "--trainer.max_epochs=3", "--model.learning_rate=0.01"]
    flags += ["--trainer.gradient_clip_val=1", "--trainer.accumulate_grad_batches=2"]
    run("fit", "--config=blocksworld", *TINY, *flags, "--run_dir=run")
    log = pd.read_csv(next(Path("run").rglob("metrics.csv")))
    assert log["search/accepted/generator"].sum() >= 2
    assert log["search/accepted/edit"].sum() == 0
    assert log["search/best_gain"].max() > 100
    assert "goal_on" in lfir.load("run").to_text()

    # A rule of the last round is never taught, so the loss is that of the first round's rules.
    run("fit", "--config=blocksworld", *TINY, *flags, "--trainer.max_epochs=1", "--run_dir=first")
    trained = RuleLearner.load_from_checkpoint("run/checkpoints/last.ckpt")
    trained.prepare(BlocksWorldData(steps=300, seed=0).task)
    search, sampler = trained.discovery.policy[0]
    empty, rng = search.problem.fit([], []), np.random.default_rng(0)
    sampler.propose(trained.generator, empty, 1, rng)
    sampler.choose_targets(empty, [rule.rule for rule in lfir.load("first").rules])
    batch = sampler.batch(rng)
    losses = [-learner.generator(batch)[0].mean().item() for learner in (trained, RuleLearner())]
    assert losses[0] < 0.95 * losses[1]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--config=sortin"], "Did you mean 'sorting'"),
        ([], "--config"),
        (["--config=sorting", "--model.search.max_rule=3"], "max_rule"),
        (["--config=sorting", "--model.search.max_rules=0"], "at least 1"),
        (["--config=sorting", "--data.steps=many"], "steps"),
        (["--config=sorting", "--model.decoder=nowhere.Decoder"], "nowhere"),
        (["--config=sorting", "--model.decoder.width=32"], "Make them equal"),
        (
            ["--config=sorting", "--trainer.overfit_batches=2"],
            "--trainer.overfit_batches cannot apply",
        ),
        (["--config=sorting", "--trainer.precision=bf16-true"], "--trainer.precision"),
        (["--config=sorting", *TINY, "--model.rules=none.txt"], "none.txt"),
        (["--config=mimic4"], "--data.root"),
        (["--config=mimic4", "--data.root=nowhere"], "nowhere is not a folder"),
        ([*TABLE, "--data.path=gone.csv"], "gone.csv"),
        (["--config=broken.yaml"], "broken.yaml"),
    ],
)
def test_a_mistake_gets_a_short_error_and_leaves_nothing(args, message, capsys):
    Path("broken.yaml").write_text("model: [")
    assert message in refusal(capsys, "fit", *args)
    assert not Path("runs").exists()


def test_a_used_folder_or_output_is_not_overwritten(planted_run, capsys):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    assert "Choose another --run_dir" in refusal(
        capsys, "fit", "--config=sorting", "--run_dir=mine"
    )
    assert "already exists" in refusal(
        capsys, "predict", "--run_dir", planted_run, "--output=mine/notes.txt"
    )
    assert [path.read_text() for path in Path("mine").iterdir()] == ["keep"]


ODD_NAMES = ["Time [h]: x", "1", "no", "[h] a", "{x}", "größe"]


@pytest.mark.parametrize(("time", "action"), list(pairwise([*ODD_NAMES, ODD_NAMES[0]])))
def test_any_column_name_can_be_given_as_a_flag(time, action):
    frame = tables.planted(400, 0, useless=0).frame
    frame.rename(columns={"hour": time, "action": action}).to_csv("log.csv", index=False)
    flags = ["--data.path=log.csv", "--data.time", time, "--data.action", action]
    run("fit", *TABLE, *flags, "--model.discover=false", "--run_dir=run")
    schema = lfir.load("run").schema
    assert (schema.time, schema.actions, schema.choices) == (time, [action], tables.ACTIONS)
    run("test", "--run_dir=run")


def test_validate_test_and_predict_work_from_a_folder_or_its_checkpoint(planted_run, capsys):
    expected = json.loads((planted_run / "metrics.json").read_text())["test/log_loss"]
    for where in (f"--run_dir={planted_run}", f"--ckpt_path={planted_run}/checkpoints/last.ckpt"):
        run("test", where)
        run("validate", where)
        printed = capsys.readouterr().out
        assert f"{expected:.4g}" in printed
        assert "val/log_loss" in printed
        run("predict", where, "--data.path", planted_run.parent / "log.csv", "--output=p.csv")
        direct = lfir.load(planted_run).predict_proba(planted_run.parent / "log.csv")
        pd.testing.assert_frame_equal(pd.read_csv("p.csv")[tables.ACTIONS], direct)
        Path("p.csv").unlink()


@pytest.fixture(scope="module")
def tiny_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    run("fit", "--config=path", *TINY, "--run_dir", folder)
    return folder


def test_relational_predictions_sum_to_one_per_step(tiny_run):
    run("predict", "--run_dir", tiny_run, "--output=p.csv")
    sums = pd.read_csv("p.csv").groupby(["episode", "step"]).probability.sum()
    assert sums.to_numpy() == pytest.approx(1)


def test_the_command_line_beats_the_checkpoint_but_other_data_is_refused(capsys):
    run("fit", "--config=sorting", *TINY, "--run_dir=run")
    resume = ["fit", "--ckpt_path=run/checkpoints/last.ckpt"]
    run(*resume, "--trainer.max_epochs=4", "--model.search.max_rules=1")
    assert len(lfir.load("run").rules) == 1
    assert checkpoints.read(Path("run"))["lfir"]["search"]["round"] == 4
    assert "other steps" in refusal(capsys, *resume, "--data.steps=200")


def test_a_trained_generator_starts_a_fit_on_another_vocabulary(tiny_run, capsys):
    flags = ["fit", "--config=sorting", *TINY, f"--model.pretrained={tiny_run}"]
    run(*flags, "--model.learning_rate=0", "--run_dir=run")
    before, after = (checkpoints.read(Path(f))["state_dict"] for f in (tiny_run, "run"))
    torch.testing.assert_close(before, after)
    assert not torch.allclose(after["generator.start"], RuleLearner().generator.start)
    assert "backbone of its run" in refusal(capsys, *flags, "--config=backbones/gru")


def test_fast_dev_run_works():
    run("fit", "--config=sorting", *TINY, "--trainer.fast_dev_run=true", "--run_dir=run")
    assert lfir.load("run").rules


def test_icu_sepsis_gives_a_reward_without_the_features_that_leak():
    flags = ["--data.stays=300", "--trainer.max_epochs=4", "--model.search.edits=50"]
    run("fit", "--config=icu_sepsis", *flags, "--run_dir=run")
    model = lfir.load("run")
    assert not {"input_4hourly", "max_dose_vaso", "state"} & set(model.schema.features)
    torch.manual_seed(0)
    task = IcuSepsisData(stays=300).task
    taken = [part.decisions[0] for part in (task.seen, task.part("test"))]
    seen, held_out = (decision.options.kind[decision.chosen] for decision in taken)
    counts = np.bincount(seen, minlength=25) + 0.5
    frequencies = -np.log(counts / counts.sum())[held_out].mean()
    assert model.metrics["test/reward_log_loss"] < frequencies - 0.02
    assert "Transitions between states are known" in Path("run/report.html").read_text()
