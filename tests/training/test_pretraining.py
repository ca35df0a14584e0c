from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback

from lfir.cli import main
from lfir.data.demonstrations import logits
from lfir.datamodules import SortingData
from lfir.datamodules.generated.task import generate
from lfir.generator.weights import SHIPPED, read_weights
from lfir.training import checkpoints
from tests.support import TINY, process, refusal, run

PRETRAIN = ["pretrain", "--config=pretrain", "--data.tasks=6", "--data.validation_tasks=1"]
PRETRAIN += ["--trainer.accumulate_grad_batches=1", "--config=backbones/gru"]


class StopInSecondEpoch(Callback):
    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == 1:
            raise ZeroDivisionError


def test_generated_tasks_vary_and_follow_their_rules():
    tasks = [generate(np.random.default_rng([9, seed])) for seed in range(16)]
    assert {task.vocabulary.relational for task in tasks} == {True, False}
    for data, _, rules in tasks:
        (decision,) = data.decisions
        scores = logits(list(rules), list(rules.values()), data.states, decision.options)
        usual = decision.options.per_step(scores) / np.diff(decision.options.starts)
        assert scores[decision.chosen].mean() > usual.mean()


def test_another_backbone_says_how_to_pretrain_it_and_then_starts_from_that(capsys):
    fit = ["fit", "--config=sorting", *TINY, "--config=backbones/gru", "--model.learning_rate=0"]
    run(*fit, "--run_dir=untrained")
    assert "lfir pretrain" in capsys.readouterr().err

    run(*PRETRAIN, "--run_dir=gru")
    losses = pd.read_csv(next(Path("gru").rglob("metrics.csv")))["train/generator_loss"].dropna()
    assert losses.iloc[-1] < 0.8 * losses.iloc[0]
    run(*fit, "--model.pretrained=gru", "--run_dir=trained")
    assert "lfir pretrain" not in capsys.readouterr().err
    weights = checkpoints.read(Path("trained"))["state_dict"]
    found = {name.removeprefix("generator."): x for name, x in weights.items()}
    torch.testing.assert_close(found, read_weights(Path("gru/generator.npz")))

    with pytest.raises(ZeroDivisionError):
        main([*PRETRAIN, "--run_dir=cut", f"--trainer.callbacks+={__name__}.StopInSecondEpoch"])
    run("pretrain", "--ckpt_path=cut/checkpoints/last.ckpt", "--trainer.callbacks=[]")
    torch.testing.assert_close(found, read_weights(Path("cut/generator.npz")))
    resumed = ["pretrain", "--ckpt_path=trained/checkpoints/last.ckpt"]
    assert "lfir fit" in refusal(capsys, *resumed)
    assert "lfir pretrain" in refusal(capsys, "fit", "--ckpt_path=gru/checkpoints/last.ckpt")


def test_two_processes_pretrain_in_bfloat16_with_wandb():
    flags = ["--trainer.strategy=ddp", "--trainer.devices=2", "--trainer.accelerator=cpu"]
    flags += ["--trainer.precision=bf16-mixed", "--trainer.max_epochs=1", "--config=wandb"]
    process(*PRETRAIN, *flags, "--data.tasks=2", "--run_dir=run")
    assert all(x.isfinite().all() for x in read_weights(Path("run/generator.npz")).values())
    assert Path("run/wandb_id.txt").read_text()


def test_weights_run_no_code(capsys):
    np.savez("pickled.npz", start=np.array([print], object))
    flags = ["fit", "--config=sorting", *TINY, "--model.pretrained=pickled.npz"]
    assert "pickled.npz" in refusal(capsys, *flags)
    assert SHIPPED.stat().st_size < 2e6


def test_the_data_has_a_seed_of_its_own():
    def fingerprint(model_seed, seed):
        torch.manual_seed(model_seed)
        return SortingData(steps=100, seed=seed).task.fingerprint

    assert fingerprint(0, 5) == fingerprint(1, 5) == fingerprint(5, None) != fingerprint(0, None)
