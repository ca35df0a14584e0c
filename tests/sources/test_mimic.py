from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import lfir
from benchmarks.common import DATA
from lfir.configuration import config_path
from lfir.datamodules import MimicData
from lfir.sources.mimic.layout import OBSERVATIONS
from tests.support import needs_data, run

CONFIG = yaml.safe_load(config_path("mimic4").read_text())["data"]["init_args"]
TABLES = {
    "patients": "subject_id,anchor_year,anchor_year_group\n1,2150,2014 - 2016\n2,2150,2008 - 2010",
    "admissions": """subject_id,hadm_id,admittime,dischtime
1,10,@01 05:00:00,@06 12:00:00
1,11,@20 05:00:00,@22 12:00:00
2,20,@01 05:00:00,@03 12:00:00""",
    "icustays": """subject_id,hadm_id,stay_id,intime,outtime
1,10,100,@01 06:00:00,@04 12:00:00
2,20,200,@01 06:00:00,@02 12:00:00""",
    "chartevents": """subject_id,itemid,charttime,valuenum,error
1,223762,@01 20:00:00,98.6,0
1,220045,@01 21:00:00,80,0
1,220045,@01 22:00:00,90,1
1,220045,@02 00:00:00,150,0
1,220179,@01 21:00:00,120,0
1,220179,@01 22:00:00,11647,0""",
    "labevents": """subject_id,itemid,charttime,storetime,valuenum
1,50971,@01 10:00:00,,3.1
1,50971,@01 23:30:00,@02 00:40:00,4.5""",
    "prescriptions": """subject_id,hadm_id,starttime,stoptime,drug_type,drug,route
1,10,@02 09:00:00,@04 09:00:00,MAIN,VANCOmycin,IV
1,10,@02 09:00:00,@03 09:00:00,BASE,Potassium Chloride,IV
1,10,@03 09:00:00,@04 09:00:00,MAIN,Ciprofloxacin,LEFT EYE
1,10,@03 09:00:00,@02 09:00:00,MAIN,Furosemide,IV
1,10,@03 09:00:00,@04 09:00:00,MAIN,Losartan Potassium,PO
1,11,@21 09:00:00,@22 09:00:00,MAIN,Insulin,SC""",
}


def write(version=4):
    Path("db").mkdir(exist_ok=True)
    for name, text in TABLES.items():
        header, body = text.replace("@", "2150-01-").split("\n", 1)
        if version == 3:
            header = header.replace("stay_id", "icustay_id").replace(
                "starttime,stoptime", "startdate,enddate"
            )
            name, header = (
                name.upper(),
                ",".join(f'"{column}"' for column in header.upper().split(",")),
            )
        Path(f"db/{name}.csv").write_text(f"{header}\n{body}\n")


def steps(root="db", **options):
    return MimicData(str(root), **CONFIG, **options).frame


@pytest.mark.parametrize("version", [3, 4])
def test_a_day_sees_only_what_was_known_by_its_end(version):
    write(version)
    stay = steps().query("episode == 100")
    expected = {
        "temperature": [37, np.nan, np.nan],
        "heart_rate": [80, np.nan, np.nan],
        "blood_pressure": [120, np.nan, np.nan],
        "potassium": [3.1, 4.5, np.nan],
        "order_antibiotic": [1, 0, 0],
        "on_antibiotic": [0, 1, 1],
        "order_potassium": [0, 0, 0],
        "order_diuretic": [0, 1, 0],
        "on_diuretic": [0, 0, 0],
        "ends": [0, 0, 1],
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(stay[name], values, name)


def test_a_visit_predicts_the_next_visits_orders():
    write()
    (visit,) = steps(step="visit").itertuples()
    assert (visit.potassium, visit.on_antibiotic, visit.order_antibiotic, visit.order_insulin) == (
        4.5,
        1,
        0,
        1,
    )


def test_cohort_options_exclude_and_count():
    write()
    assert set(steps(min_visits=2).subject_id) == set(steps(years=(2013, 2019)).subject_id) == {1}
    assert list(steps(patients=1).attrs["cohort"].values()) == [2, 1, 1]


def test_the_cache_is_reused_until_a_file_changes_and_is_never_half_written(monkeypatch):
    def interrupted(self, path):
        Path(path).write_text("half")
        raise KeyboardInterrupt

    write()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pd.DataFrame, "to_parquet", interrupted)
        steps(cache_dir="cache")
    assert list(Path("cache").iterdir()) == []
    first = steps(cache_dir="cache")
    with monkeypatch.context() as patch:
        patch.setattr("lfir.sources.mimic.cache.extract", None)
        pd.testing.assert_frame_equal(steps(cache_dir="cache"), first)
    Path("db/labevents.csv").write_text("subject_id,itemid,charttime,valuenum\n")
    assert steps(cache_dir="cache").potassium.isna().all()


def test_a_missing_or_broken_table_is_named():
    write()
    Path("db/labevents.csv").write_text("subject_id,itemid,charttime,valuenum\n1,50971\n")
    with pytest.raises(lfir.InputError, match=r"labevents.csv: .*Line: 2"):
        steps()
    Path("db/icustays.csv").unlink()
    with pytest.raises(lfir.InputError, match=r"has no icustays.*--data.root"):
        steps()


@needs_data
@pytest.mark.parametrize("version", [3, 4])
def test_the_demos_give_plausible_steps(version):
    frame = steps(DATA / f"mimic{version}_demo")
    assert frame[list(OBSERVATIONS)].notna().mean().min() > 0.85
    assert 36 < frame.temperature.median() < 38
    rates = frame.groupby(frame.potassium <= 4).order_potassium.mean()
    assert rates[True] > 1.3 * rates[False]


@needs_data
def test_a_fit_on_the_demo_finds_the_potassium_signal_and_a_reward():
    flags = ["--model.anchor_action=none", "--model.discount=0.9", "--trainer.max_epochs=6"]
    run(
        "fit",
        "--config=configs/mimic4.yaml",
        "--data.root",
        DATA / "mimic4_demo",
        "--run_dir=run",
        *flags,
    )
    model, frame = lfir.load("run"), pd.read_parquet("run/steps.parquet")
    low, high = (
        model.predict_proba(frame.assign(potassium=k)).order_potassium.mean() for k in (3.3, 4.8)
    )
    assert low > 1.5 * high
    assert {"test/auroc", "test/log_loss", "test/reward_log_loss"} <= set(model.metrics)
    assert model.reward(frame).shape == (len(frame), 5)
    with pytest.warns(UserWarning, match="has no column"):
        assert model.predict_proba(frame[list(OBSERVATIONS)]).notna().all().all()
