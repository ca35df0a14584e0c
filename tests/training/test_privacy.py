"""A run stores what its rules need, and a logger learns nothing about an individual."""

import hashlib
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lfir
from lfir.datamodules import EventsData, TableData
from lfir.irl.support import Support
from lfir.training import checkpoints
from tests.support import process, run

COLUMNS = {"episode": "id", "action": "choice"}
FLAGS = ["--config=table", "--data.episode=id", "--data.action=choice", "--data.outcomes=[]"]
FLAGS += ["--data.keep=[name,remark]", "--trainer.max_epochs=2", "--model.search.edits=100"]


def clinic():
    """Every label but the wards' holds `secret`. Patient 1 always goes, which a name would say."""
    rng = np.random.default_rng(0)
    who = np.arange(1200) // 30
    frame = pd.DataFrame({"id": [f"secret-id{x}" for x in who]})
    frame["name"] = [f"secret-name{x}" for x in who]
    frame["doctor"] = [f"secret-dr{x}" for x in rng.integers(3, size=len(who))]
    frame["remark"] = [f"secret-remark{x}" for x in who // 2 + 20 * rng.integers(2, size=len(who))]
    frame["ward"] = rng.choice(["007", "008", "icu"], len(who))
    chance = np.where(who == 1, 1, np.where(frame.ward == "007", 0.8, 0.1))
    return frame.assign(choice=np.where(rng.random(len(who)) < chance, "go", "stay"))


def holding(word, folder):
    return [x for x in Path(folder).rglob("*") if x.is_file() and word in x.read_bytes()]


def stored(model):
    model.save("model.json")
    return lfir.load("model.json")


def test_no_file_of_a_run_or_of_wandb_holds_a_name_or_a_remark(monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(Path("home").absolute()))
    clinic().to_csv("private.csv", index=False)
    forbid = "--model.search.forbid=[remark,doctor]"
    process("fit", *FLAGS, forbid, "--config=wandb", "--data.path=private.csv", "--run_dir=run")
    assert 'ward = "007"' in lfir.load("run").to_text()
    assert holding(b"secret", "run") == []
    assert holding(b"private.csv", "run/wandb") == []
    assert holding(b'ward = \\"007', "run/wandb/artifacts")
    assert not [path for path in Path("home").rglob("*") if "artifacts" in path.parts]
    digest = hashlib.sha256(b"secret-id1").hexdigest()[:16]
    assert digest not in Path("run/split.json").read_text()
    trees = lfir.load("run").explain("private.csv", "secret-id2", trees=20).trees
    assert any('ward = "' in text for text, _ in trees)


def test_a_rule_of_the_users_about_one_person_stays_on_the_machine():
    clinic().to_csv("log.csv", index=False)
    Path("own.txt").write_text('go <- vip\ngo <- name = "secret-name3"')
    flags = ["--model.rules=own.txt", "--model.discover=false", "--data.path=log.csv"]
    flags += ["--data.predicates=" + json.dumps({"vip": 'name = "secret-name1"'})]
    printed = process("fit", *FLAGS, *flags, "--config=wandb", "--run_dir=run").stderr
    assert "W&B does not get rules.json" in printed
    assert holding(b"secret", "run/wandb") == []
    assert holding(b"(hidden)", "run/wandb/artifacts")
    assert lfir.load("run").predict_proba("log.csv").go[30] > 0.8


def test_a_search_over_withheld_labels_resumes_as_if_unbroken():
    clinic().to_csv("log.csv", index=False)
    flags = ["fit", *FLAGS, "--data.path=log.csv", "--model.people=same"]
    run(*flags, "--run_dir=whole")
    run(*flags, "--run_dir=half", "--trainer.max_epochs=1")
    run("fit", "--ckpt_path=half/checkpoints/last.ckpt", "--trainer.max_epochs=2")
    whole, half = (checkpoints.read(Path(name))["lfir"]["search"] for name in ("whole", "half"))
    assert whole == half
    assert "withheld:" in str(whole) and "secret" not in str(whole)


def test_the_search_is_offered_no_label_of_one_person_in_any_fold():
    task = TableData(clinic(), **COLUMNS, keep=["name"], outcomes=[], folds=2).task
    for vocabulary in (task.vocabulary, task.invent(task.train)):
        offered = {name for term in vocabulary.arities for name in term.names}
        assert "name" not in offered and {"ward", "doctor"} <= offered


def test_a_stored_model_reads_labels_that_it_does_not_list():
    frame = clinic()
    schema = TableData(frame, **COLUMNS, keep=["name", "remark"], outcomes=[]).task.schema
    whole = lfir.Model(schema, [])
    model = stored(whole.with_rules('2 go <- ward = "007"'))
    assert "secret" not in Path("model.json").read_text()
    text = '2 go <- ward = "008"\n1 go <- name = "secret-name5"'
    numbered = frame[frame.ward != "icu"].astype({"ward": int})
    with warnings.catch_warnings(action="error"):
        assert model.predict_proba(frame).go.nunique() == 2
        for copy in (model.with_rules(text), stored(model.with_rules(text))):
            expected = whole.with_rules(text).predict_proba(frame).loc[numbered.index]
            pd.testing.assert_frame_equal(copy.predict_proba(numbered), expected)
    with pytest.warns(UserWarning, match=r"unseen value\(s\) 'moon'\."):
        model.predict_proba(frame.replace({"ward": {"icu": "moon"}}))
    with pytest.warns(UserWarning, match=r"unseen value\(s\) 'SECRET-NAME5'\."):
        model.with_rules(text).predict_proba(frame.assign(name="SECRET-NAME5"))
    with pytest.raises(lfir.InputError, match="'ward' is never 'ico'"):
        model.with_rules('1 go <- ward = "ico"')


def test_labels_that_pandas_would_confuse_are_both_kept():
    frame = clinic().replace({"ward": {"icu": "7"}})
    schema = TableData(frame, **COLUMNS, outcomes=[]).task.schema
    model = stored(lfir.Model(schema, []).with_rules('2 go <- ward = "007"'))
    with pytest.raises(lfir.InputError, match="could be '007' or '7'"):
        model.predict_proba(frame.astype({"ward": int}))


def test_many_alternatives_and_an_event_logs_values_are_not_stored():
    rng = np.random.default_rng(0)
    names = [f"secret{x}" for _ in range(60) for x in rng.permutation(30)[:3]]
    dates = pd.DataFrame({"id": np.arange(180) // 3, "partner": names, "choice": [1, 0, 0] * 60})
    whole = lfir.Model(TableData(dates, **COLUMNS, alternative="partner").task.schema, [])
    text = '2 choose(X) <- X = "secret4"'
    found = stored(stored(whole).with_rules(text)).predict_proba(dates)
    assert Path("model.json").read_text().count("secret") == 2
    pd.testing.assert_frame_equal(found, whole.with_rules(text).predict_proba(dates))

    log = clinic()[["id", "doctor", "choice"]].assign(time=np.arange(1200))
    schema = EventsData(log, "id", "time", "choice").task.schema
    assert "doctor" in schema.signature.categories
    stored(lfir.Model(schema, []))
    assert "secret" not in Path("model.json").read_text()


def test_a_move_that_one_person_made_is_not_stored():
    frame = pd.DataFrame({"id": np.arange(80) // 4, "lit": [0, 1] * 40, "choice": "stay"})
    frame.loc[(frame.id == 0) | (frame.lit == 1), "choice"] = "go"
    data = TableData(frame, **COLUMNS, inputs=["lit"]).task.data
    assert Support.of(data, ["lit"]).taken == {"go": [[1.0]], "stay": [[0.0]]}
