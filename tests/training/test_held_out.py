"""No figure is called held-out unless it is."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

import lfir
from lfir.datamodules import TableData
from lfir.training.splits import UNKNOWN, StoredSplit
from tests.support import fit, refusal, run

COLUMNS = {"episode": "id", "action": "choice"}
pytestmark = pytest.mark.filterwarnings("ignore:The data has changed")


def log(seed=0, first=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": first + np.arange(800) // 20, "x": rng.normal(size=800).round(3)})
    return frame.assign(choice=np.where(rng.random(800) < 0.2, "go", "stay"))


def task_of(frame, **options):
    return TableData(frame, **COLUMNS, **options).task


def by_row(task, values):
    return values[np.argsort(task.data.row)]


def test_validate_scores_weights_from_the_training_steps_alone(capsys):
    frame = log()
    task = task_of(frame)
    split = by_row(task, task.split)
    frame.loc[split == 1, "choice"] = "go"
    frame.to_csv("log.csv", index=False)
    model = fit("log.csv", **COLUMNS, discover=False, l2=0, run_dir="run")
    blind = -np.log((frame.choice[split == 0] == "go").mean())
    assert -np.log(model.predict_proba(frame).go[0]) < blind - 0.4

    def validated(*flags):
        capsys.readouterr()
        run("validate", "--run_dir=run", *flags)
        printed = capsys.readouterr().out
        assert "Held-out" not in printed and "help choose its rules" in printed
        return float(printed.partition("val/log_loss")[2].split()[0])

    assert validated() == pytest.approx(blind, abs=0.002)
    new = log(1, first=100).assign(choice=["go", "stay"] * 400)
    pd.concat([frame, new]).to_csv("grown.csv", index=False)
    assert validated("--data.path=grown.csv") == pytest.approx(blind, abs=0.002)
    new.to_csv("new.csv", index=False)
    final = -np.log(model.predict_proba(new)).to_numpy().mean()
    assert validated("--data.path=new.csv") == pytest.approx(final, abs=0.002)
    frame[split > 0].to_csv("rest.csv", index=False)
    assert "refit" in refusal(capsys, "validate", "--run_dir=run", "--data.path=rest.csv")


@pytest.mark.parametrize(
    "changed",
    [
        log(seed=1),
        log(seed=1).assign(id=lambda x: x.id.map("{:03d}".format)),
        log(first=500),
        log().assign(id=lambda x: 39 - x.id),
    ],
    ids=["other rows", "padded names", "other names", "swapped names"],
)
def test_people_are_known_again_by_their_name_or_their_record(changed):
    fitted = task_of(log())
    StoredSplit.of(fitted).save(Path("split.json"))
    task = StoredSplit.read(Path("split.json")).apply(task_of(changed, split_seed=1))
    assert by_row(task, task.split).tolist() == by_row(fitted, fitted.split).tolist()


def test_strangers_are_not_mistaken_and_a_test_file_gives_no_cover():
    fitted = task_of(log())
    split = StoredSplit.of(fitted)
    assert (split.in_the_fit(task_of(log(1, first=100))) == UNKNOWN).all()
    log().to_csv("seen.csv", index=False)
    task = split.apply(task_of(log(1, first=100), test_path="seen.csv"))
    tested = task.data.row[task.steps("test")] - 800
    assert sorted(tested) == sorted(fitted.data.row[fitted.steps("test")])


def test_a_split_that_lists_names_still_opens():
    groups = {"train": ["0", "1"], "validation": ["2"], "test": ["3"], "later": []}
    document = {"format_version": 2, "fingerprint": "f", "groups": groups}
    Path("split.json").write_text(json.dumps(document))
    listed = StoredSplit.read(Path("split.json")).listing(task_of(log())).set_index("group").split
    assert listed[[*"01234"]].tolist() == ["train", "train", "validation", "test", "new"]


def test_a_checkpoint_of_ones_own_trainer_keeps_its_split():
    last = ModelCheckpoint("own")
    trainer = Trainer(max_epochs=1, callbacks=[last], logger=False)
    trainer.fit(lfir.RuleLearner(discover=False), datamodule=TableData(log(), **COLUMNS))

    def tested(path, split_seed):
        learner = lfir.RuleLearner.load_from_checkpoint(path)
        data = TableData(log(), **COLUMNS, split_seed=split_seed)
        return Trainer(logger=False).test(learner, datamodule=data)

    alone = shutil.copy(last.best_model_path, "alone.ckpt")
    assert tested(last.best_model_path, 1) == tested(alone, 0)
    with pytest.raises(lfir.InputError, match="no record of their split"):
        tested(alone, 1)


def test_without_test_steps_nothing_is_called_held_out(capsys):
    log().to_csv("log.csv", index=False)
    Path("own.txt").write_text("go <- x > 0")
    flags = ["--config=table", "--data.path=log.csv", "--data.episode=id", "--data.action=choice"]
    flags += ["--model.rules=own.txt", "--model.discover=false", "--data.test=0"]
    run("fit", *flags, "--run_dir=run")
    page = Path("run/report.html").read_text()
    assert "Weight in the fitted data (95%)" in page
    for text in (page, capsys.readouterr().out):
        assert "held" not in text.lower()
    assert json.loads(Path("run/metrics.json").read_text()).keys() == {"rules", "reward_rules"}
