"""`RuleLearner` as a LightningModule like any other."""

import copy
import sys
from pathlib import Path

import pytest
import torch
import yaml
from lightning.pytorch import Callback, Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping

import lfir
from benchmarks.synthetic import mdps, tables
from lfir import generator
from lfir.datamodules import SortingData, TableData
from lfir.irl.adversarial import Adversarial
from lfir.search.settings import SearchSettings
from lfir.training import checkpoints, evaluation
from lfir.training.arguments import describe
from lfir.training.metrics import measure
from tests.support import TINY, refusal, run

LAST = "run/checkpoints/last.ckpt"
BACKBONES = [
    kind
    for kind in vars(generator).values()
    if isinstance(kind, type) and issubclass(kind, torch.nn.Module) and not kind.__abstractmethods__
]


class ScaledLearner(lfir.RuleLearner):
    def __init__(self, factor: float = 1.0, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    def training_step(self, batch, batch_idx):
        self.log("train/factor", self.factor, batch_size=1)
        return self.factor * super().training_step(batch, batch_idx)


class RecordBatches(Callback):
    def __init__(self):
        self.batches = []

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        self.batches.append(batch)


class RecordRounds(Callback):
    def __init__(self):
        self.kinds = []

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        if not batch_idx:
            self.kinds.append("reward" if pl_module.discovery.reward else "policy")


def test_a_stock_trainer_fits_validates_predicts_and_reloads():
    seed_everything(0)
    data = SortingData(300, test_sizes=(8,), test_problems=5)
    learner = lfir.RuleLearner(
        trajectory_reader=generator.TransformerReader(heads=2, blocks=2),
        objective=Adversarial(l2=0.3, rollouts=5),
        search=SearchSettings(edits=60, proposals=16),
    )
    seen = RecordBatches()
    trainer = Trainer(max_epochs=2, callbacks=[seen])
    trainer.fit(learner, datamodule=data)
    assert learner.model is learner.conclusion.model
    assert [bool(batch.trees) for batch in seen.batches] == [True] * 12

    loaded = lfir.RuleLearner.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert loaded.model.to_text() == learner.model.to_text()
    assert loaded.hparams == learner.hparams
    assert loaded.request.objective.rollouts == 5
    torch.testing.assert_close(loaded.state_dict(), learner.state_dict())

    (figures,) = Trainer().validate(loaded, datamodule=data)
    train = data.task.train
    rules = [rule.rule for rule in learner.model.rules]
    blind = evaluation.refitted_on(learner.model, data.task, data.task.split == 0, learner.request)
    assert {rule.rule for rule in blind.rules} == set(rules)
    direct = measure(blind, data.task.part("validation"))
    assert figures["val/log_loss"] == pytest.approx(direct["log_loss"], rel=1e-5)
    (frame,) = Trainer().predict(loaded, datamodule=data)
    assert frame.groupby("row").probability.sum().to_numpy() == pytest.approx(1)
    assert frame.probability[frame.chosen].mean() > 2 * frame.probability.mean()

    longer = SortingData(600, test_sizes=(8,), test_problems=5)
    with pytest.warns(UserWarning, match="keep their split"):
        (again,) = Trainer().validate(learner, datamodule=longer)
    assert again["val/log_loss"] == pytest.approx(figures["val/log_loss"])
    trained = set(train.group)
    assert not trained & set(longer.evaluated.part("validation", "test").group)


def test_a_learner_without_rules_says_so():
    with pytest.raises(lfir.InputError, match="no rules yet"):
        Trainer().test(lfir.RuleLearner(), datamodule=SortingData(100))


@pytest.mark.parametrize("kind", BACKBONES, ids=lambda kind: kind.__name__)
def test_a_backbone_gives_back_its_arguments(kind):
    sizes = {"width": 12, "heads": 3, "blocks": 2, "causal": True}
    given = {name: sizes[name] for name in describe(kind())["init_args"]}
    assert given.keys() == kind.__init__.__annotations__.keys() - {"return"}
    assert describe(kind(**given))["init_args"] == given


def test_a_backbone_need_not_keep_its_arguments():
    class Forgetful(generator.GruReader):
        def __init__(self, width=8, depth=1, rate=0.5):
            super().__init__(width, depth)

    part = copy.deepcopy(Forgetful(12, depth=3))
    assert describe(part)["init_args"] == {"width": 12, "depth": 3, "rate": 0.5}


def test_a_subclass_and_an_optimiser_are_flags(capsys):
    flags = [f"--model={__name__}.ScaledLearner", "--model.factor=0.5", "--model.decoder.blocks=2"]
    flags += ["--optimizer=SGD", "--optimizer.lr=0.1"]
    flags += ["--lr_scheduler=ExponentialLR", "--lr_scheduler.gamma=0.5"]
    run("fit", "--config=sorting", *TINY, *flags, "--run_dir=run")
    assert "train/factor" in Path("run/logs/version_0/metrics.csv").read_text()
    run("fit", "--ckpt_path", LAST, "--trainer.max_epochs=3", "--model.search.edits=50")
    (group,) = checkpoints.read(Path(LAST))["optimizer_states"][0]["param_groups"]
    assert (group["lr"], group["momentum"]) == (0.1 / 8, 0)
    learner = ScaledLearner.load_from_checkpoint(LAST)
    assert (learner.factor, len(learner.generator.decoder.blocks)) == (0.5, 2)
    assert (learner.request.settings.max_rules, learner.request.settings.edits) == (8, 50)
    run("explain", "--run_dir=run", "--episode=0")
    assert "--optimizer" in refusal(capsys, "fit", "--ckpt_path", LAST, "--optimizer=Adam")


def test_a_scheduler_alone_drives_the_default_optimiser_and_loading_imports_nothing():
    flags = [
        "--lr_scheduler=ExponentialLR",
        "--lr_scheduler.gamma=0.5",
        "--model.learning_rate=0.4",
    ]
    run("fit", "--config=sorting", *TINY, *flags, "--run_dir=run")
    stored = checkpoints.read(Path(LAST))
    assert stored["optimizer_states"][0]["param_groups"][0]["lr"] == 0.1
    assert yaml.safe_load(Path("run/config.yaml").read_text())["model"]["learning_rate"] == 0.4
    stored["hyper_parameters"]["decoder"]["class_path"] = "this.Decoder"
    checkpoints.write(stored, Path(LAST))
    with pytest.raises(lfir.InputError, match="imports nothing"):
        lfir.RuleLearner.load_from_checkpoint(LAST)
    assert "this" not in sys.modules


def test_a_reward_that_was_cut_short_is_called_unfinished_until_it_is_finished(capsys):
    flags = ["--config=toll_roads", *TINY, "--trainer.max_epochs=4", "--run_dir=run"]
    run("fit", *flags, "--trainer.max_steps=6")
    assert "reward is unfinished" in capsys.readouterr().err
    for name in ("report.html", "rules.txt"):
        assert "reward is unfinished" in Path("run", name).read_text()
    for path in ("run", LAST):
        with pytest.warns(UserWarning, match="reward is unfinished"):
            model = lfir.load(path)
    assert model.with_rules(Path("run/rules.txt").read_text()).to_text() == model.to_text()
    run("fit", "--ckpt_path", LAST, "--trainer.max_steps=-1")
    assert "reward/unfinished" not in lfir.load("run").metrics
    assert "unfinished" not in Path("run/report.html").read_text()


@pytest.mark.parametrize("at_epoch_end", [True, False])
def test_early_stopping_ends_the_policys_search_and_leaves_the_reward_its_turn(at_epoch_end):
    seed_everything(0)
    data = TableData(mdps.demonstrate(mdps.machine(0), 1000, 0), **mdps.COLUMNS)
    search = SearchSettings(edits=60, proposals=16, patience=3)
    learner = lfir.RuleLearner(search=search, anchor_action="idle", discount=0.9)
    stop = EarlyStopping("val/log_loss", 9, patience=1, check_on_train_epoch_end=at_epoch_end)
    rounds = RecordRounds()
    options = {"logger": False, "enable_checkpointing": at_epoch_end, "max_epochs": 40}
    Trainer(callbacks=[stop, rounds], **options).fit(learner, datamodule=data)
    assert rounds.kinds[:3] == ["policy", "policy", "reward"]
    assert learner.discovery.reward[0].search.done
    assert "reward/unfinished" not in learner.model.metrics


def test_early_stopping_still_ends_a_fit_without_a_reward_and_leaves_a_reader_its_turn():
    data = TableData(tables.planted(400, 0, useless=0).frame, **tables.COLUMNS)
    search = SearchSettings(edits=30, proposals=8, patience=9)
    for people, rounds in (("same", 2), ("reader", 3)):
        learner = lfir.RuleLearner(search=search, people=people)
        stop = EarlyStopping("val/log_loss", 9, patience=1)
        Trainer(callbacks=[stop], max_epochs=8, logger=False).fit(learner, datamodule=data)
        assert learner.discovery.round == rounds
    assert learner.reading.epoch >= 1
