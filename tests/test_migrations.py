"""What earlier releases stored, in cases that the runs in `stored/` show only once edited."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

import lfir
from lfir.datamodules import TableData
from lfir.migrations import FORMAT, RENAMED, upgrade_checkpoint, upgraded_config
from lfir.search.discovery import Discovery
from lfir.training import checkpoints
from lfir.training.command import Command
from tests.support import refusal, run

STORED = Path(__file__).parent / "stored"
LAST = "run/checkpoints/last.ckpt"


def rename(old, new):
    """The run of format 2, as if its log had always had another word."""
    shutil.copytree(STORED / "format2", ".", dirs_exist_ok=True)
    for path in map(Path, ("log.csv", "run/rules.json", "run/config.yaml", "start.txt")):
        path.write_text(path.read_text().replace(old, new))
    checkpoint = torch.load(LAST)
    checkpoint["lfir"] = json.loads(json.dumps(checkpoint["lfir"]).replace(old, new))
    torch.save(checkpoint, LAST)


@pytest.mark.parametrize("name", ["format1", "format1_world", "format2"])
def test_an_upgraded_checkpoint_can_be_saved_and_opened_as_todays(name):
    path = STORED / name / LAST
    upgraded = checkpoints.read(path)
    assert upgraded["lfir"]["format_version"] == FORMAT
    checkpoints.write(upgraded, Path("alone.ckpt"))
    assert checkpoints.read(Path("alone.ckpt"))["lfir"] == upgraded["lfir"]
    first, second = (lfir.RuleLearner.load_from_checkpoint(x) for x in (path, "alone.ckpt"))
    assert first.hparams == second.hparams
    assert second.hparams.people == "same"
    torch.testing.assert_close(first.state_dict(), second.state_dict())


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(lfir.InputError, match=f"has format {FORMAT + 1}.*Upgrade lfir"):
        upgrade_checkpoint({"lfir": {"format_version": FORMAT + 1}})


def test_a_search_goes_on_from_its_best_rules_for_an_action_named_like_a_head():
    rename("service", "@goal")
    task = TableData("log.csv", "machine", "action", "day", predicates={"worn": "wear > 6"}).task
    stored = checkpoints.read(Path(LAST))["lfir"]["search"] | {"reward": []}
    discovery = Discovery(task, lfir.RuleLearner().request)
    discovery.restore(stored)
    before = torch.load(LAST)["lfir"]["search"]["policy"][0]["best"]
    rules = discovery.policy[0].search.current
    assert list(rules.values()) == list(before.values())
    assert {rule.action for rule in rules} == set(task.data.decisions[0].options.actions)


@pytest.mark.parametrize("old", RENAMED)
def test_a_renamed_class_exists(old):
    assert getattr(lfir.datamodules, RENAMED[old].removeprefix("lfir.datamodules."))


def test_a_config_of_format_1_keeps_its_meaning_and_may_name_a_defining_module():
    config = yaml.safe_load((STORED / "format1/run/config.yaml").read_text())
    config["data"]["class_path"] = "lfir.datamodules.table.TableData"
    Path("old.yaml").write_text(yaml.safe_dump(config))
    command = Command("fit", ["--config=old.yaml"], None)
    assert isinstance(command.datamodule, TableData)
    assert command.model.request.people == "same"
    assert "class_path: lfir.datamodules.TableData" in command.config_text


def test_a_run_on_amounts_named_like_codes_says_how_to_test_it(capsys):
    rename("demand", "demand_code")
    expected = pd.read_csv("expected.csv")
    found = lfir.load("run").predict_proba("log.csv")
    pd.testing.assert_frame_equal(found, expected[found.columns])
    for command in ("test", "fit"):
        message = refusal(capsys, command, f"--ckpt_path={LAST}")
        assert "'demand_code', list it in --data.numeric" in message
    run("test", "--run_dir=run", "--data.numeric=[demand_code]")
    assert f"{lfir.load('run').metrics['test/log_loss']:.4g}" in capsys.readouterr().out


def test_a_run_that_took_missed_trials_for_an_action_predicts_them_but_is_not_tested(capsys):
    rename("service", "NA")
    expected = pd.read_csv("expected.csv").service
    assert lfir.load("run").predict_proba("log.csv").NA.tolist() == pytest.approx(expected.tolist())
    for command in ("test", "fit"):
        message = refusal(capsys, command, f"--ckpt_path={LAST}")
        assert "if 'NA' marks a missed trial, start a new run" in message


def test_a_stored_config_keeps_numbered_actions_as_codes():
    from_release = yaml.safe_load((STORED / "format2/run/config.yaml").read_text())
    table = upgraded_config(from_release)["data"]["init_args"]
    assert table["action"] in table["categorical"]
    from_release["data"]["init_args"]["levels"] = None
    assert not upgraded_config(from_release)["data"]["init_args"]["categorical"]
