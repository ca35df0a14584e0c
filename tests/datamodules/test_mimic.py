from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import lfir
from benchmarks.common import DATA
from lfir.configuration import config_path
from lfir.datamodules import MimicData
from lfir.datamodules.mimic.layout import OBSERVATIONS
from tests.support import needs_data, refusal, run

CONFIG = yaml.safe_load(config_path("mimic4").read_text())["data"]["init_args"]
TABLES = {
    "patients": """subject_id,anchor_year,anchor_year_group,anchor_age,dob
1,2150,2014 - 2016,60,2090-01-01 00:00:00
2,2150,2008 - 2010,91,1850-01-01 00:00:00""",
    "admissions": """subject_id,hadm_id,admittime,dischtime,deathtime
1,10,@01 05:00:00,@06 12:00:00,
1,11,@20 05:00:00,@22 12:00:00,
2,20,@01 05:00:00,@03 12:00:00,""",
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
1,10,@02 09:00:00,@03 09:00:00,BASE,Sodium Chloride,IV
1,10,@03 09:00:00,@04 09:00:00,MAIN,Ciprofloxacin,LEFT EYE
1,10,@03 09:00:00,@02 09:00:00,MAIN,Furosemide,IV
1,10,@03 09:00:00,@04 09:00:00,MAIN,Losartan Potassium,PO
1,11,@21 09:00:00,@22 09:00:00,MAIN,Insulin,SC
2,20,@01 09:00:00,@02 09:00:00,BASE,Sterile Water,IV""",
}


def write(version=4, root="db", **more):
    """The tables above, with `more` rows by table."""
    Path(root).mkdir(exist_ok=True)
    for name, text in TABLES.items():
        text = "\n".join([text, *more.get(name, [])])
        header, body = text.replace("@", "2150-01-").split("\n", 1)
        if version == 3:
            header = header.replace("stay_id", "icustay_id").replace(
                "starttime,stoptime", "startdate,enddate"
            )
            name, header = (
                name.upper(),
                ",".join(f'"{column}"' for column in header.upper().split(",")),
            )
        Path(f"{root}/{name}.csv").write_text(f"{header}\n{body}\n")


def steps(root="db", **options):
    return MimicData(str(root), **CONFIG | options).frame


def third_patient(age=50, dob="2100-01-01", discharged="@09 12:00:00", died="", prescribed=True):
    """The rows of a patient with six midnights in the ICU."""
    return {
        "patients": [f"3,2150,2008 - 2010,{age},{dob} 00:00:00"],
        "admissions": [f"3,30,@01 05:00:00,{discharged},{died}"],
        "icustays": ["3,30,300,@01 06:00:00,@07 12:00:00"],
        "prescriptions": ["3,30,@01 09:00:00,@02 09:00:00,MAIN,Senna,PO"] * prescribed,
    }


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


def test_a_run_holds_no_patient_row_and_extracts_them_again_to_predict(capsys):
    write(**third_patient())
    Path("own.txt").write_text("order_antibiotic <- potassium < 4")
    flags = ["--config=mimic4", "--data.root=db", "--data.labs_max_age=60", "--data.test=0"]
    flags += ["--data.years=[2008,2016]", "--model.rules=own.txt", "--model.discover=false"]
    run("fit", *flags, "--run_dir=run")
    assert not list(Path("run").rglob("*.parquet"))
    run("predict", "--run_dir=run", "--output=p.csv")
    expected = lfir.load("run").predict_proba(steps(labs_max_age=60, years=(2008, 2016)))
    assert expected.order_antibiotic.nunique() == 2
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected)
    run("explain", "--run_dir=run", "--episode=100", "--trees=0")
    assert "3.1" in capsys.readouterr().out
    Path("db").rename("moved")
    assert "Correct root" in refusal(capsys, "predict", "--run_dir=run", "--output=q.csv")


def test_a_dose_is_the_largest_in_the_named_unit():
    write()
    orders = pd.read_csv("db/prescriptions.csv").iloc[[0] * 4].assign(drug="Potassium Chloride")
    days = [f"2150-01-0{day} 09:00:00" for day in (2, 2, 2, 3)]
    doses = {"dose_val_rx": ["20", "40", "10", "1,000"], "dose_unit_rx": ["mEq"] * 3 + ["mL"]}
    orders.assign(starttime=days, **doses).to_csv("db/prescriptions.csv", index=False)
    found = steps(doses={"potassium": "meq"})
    assert found.dose_potassium.fillna(-1).tolist() == [40, -1, 0]
    assert "order_potassium" not in found and "no dose in meq" in found.attrs["notes"][0]
    with pytest.raises(lfir.InputError, match="Most are in meq"):
        steps(doses={"potassium": "mL"})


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
    assert steps(patients=1).attrs["cohort"] == {
        "in the database": 2,
        "aged 18 or over (0 visits excluded)": 2,
        "with a prescription record (0 visits excluded)": 2,
        "sampled (fewer than 10 visits excluded)": 1,
        "with at least one step": 1,
        "with a step before death (0 steps excluded)": 1,
        "with a step before discharge (0 steps excluded)": 1,
    }
    with pytest.raises(lfir.InputError, match="no patients with 3 or more visits"):
        steps(min_visits=3)


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    ("age", "dob", "kept"),
    [(0, "2150-01-01", False), (17, "2132-01-02", False), (18, "2132-01-01", True)],
)
def test_only_adults_are_kept_by_default(version, age, dob, kept):
    write(version, **third_patient(age, dob))
    assert set(steps().subject_id) == ({1, 2, 3} if kept else {1, 2})
    assert set(steps(min_age=0).subject_id) == {1, 2, 3}


@pytest.mark.parametrize("version", [3, 4])
def test_a_visit_without_a_prescription_record_is_excluded_and_counted(version):
    write(version, **third_patient(prescribed=False))
    frame = steps()
    assert set(frame.subject_id) == {1, 2}  # Patient 2 has a record, though of no drug.
    assert frame.attrs["cohort"]["with a prescription record (fewer than 10 visits excluded)"] == 2


def test_a_later_visit_does_not_pass_for_a_next_one_that_has_no_record():
    write(
        admissions=["1,12,@23 05:00:00,@24 12:00:00,", "1,13,@26 05:00:00,@27 12:00:00,"],
        prescriptions=["1,13,@26 09:00:00,@27 09:00:00,MAIN,Lasix,IV"],
    )
    frame = steps(step="visit")
    assert list(frame.time) == [pd.Timestamp("2150-01-06 12:00")]
    assert "in the next visit (fewer than 10 steps excluded)" in list(frame.attrs["cohort"])[-1]


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(("end", "word"), [("died", "death"), ("discharged", "discharge")])
def test_no_step_lies_after_death_or_discharge(version, end, word):
    write(version, **third_patient(**{end: "@03 23:00:00"}))
    frame = steps()
    stay = frame.query("subject_id == 3")
    assert list(stay.time.dt.day) == [2, 3]
    assert list(stay.ends) == [0, 1]
    assert frame.attrs["cohort"][f"with a step before {word} (fewer than 10 steps excluded)"] == 3


@pytest.mark.parametrize(("version", "gap"), [(3, "NA"), (4, "")])
def test_tables_saved_again_with_decimal_ids_give_the_same_steps(version, gap):
    write(version)
    clean = steps(patients=2)
    for path in sorted(Path("db").iterdir()):
        cells = pd.read_csv(path)
        cells.astype(dict.fromkeys(cells.select_dtypes("number"), float)).to_csv(path, na_rep=gap)
        assert ".0," in path.read_text()
        pd.testing.assert_frame_equal(steps(patients=2), clean)


@pytest.mark.parametrize("version", [3, 4])
def test_a_prescription_without_an_end_runs_until_its_visit_ends(version):
    write(
        version,
        prescriptions=["1,10,@02 09:00:00,,MAIN,Insulin,SC", "1,10,,@03 09:00:00,MAIN,Lasix,IV"],
        icustays=["1,11,110,@20 06:00:00,@21 12:00:00"],
    )
    frame = steps().query("subject_id == 1")
    assert list(frame.on_insulin) == [0, 1, 1, 0]
    endless, startless = frame.attrs["notes"]
    assert "without an end (fewer than 10)" in endless
    assert "without a start (fewer than 10)" in startless


@pytest.mark.parametrize(
    ("visit", "more", "days", "ends"),
    [
        ({"discharged": "@05 12:00:00"}, [], [2, 3, 4, 5], 1),
        ({"discharged": "", "died": "@03 12:00:00"}, [], [2, 3], 1),
        ({}, ["3,30,301,@04 06:00:00,@06 12:00:00"], [2, 3, 4], 1),
        ({"discharged": ""}, [], [2, 3, 4, 5, 6], 0),
    ],
)
def test_a_stay_without_an_end_lasts_as_long_as_it_can_have(visit, more, days, ends):
    rows = third_patient(**visit) | {"icustays": ["3,30,300,@01 06:00:00,", *more]}
    rows["prescriptions"].append("3,30,@06 09:00:00,@28 09:00:00,MAIN,Senna,PO")
    write(**rows)
    stay = steps().query("episode == 300")
    assert list(stay.time.dt.day) == days
    assert stay.ends.sum() == ends
    assert "ICU stays without an end (fewer than 10)" in stay.attrs["notes"][0]


def test_a_visit_without_an_end_is_still_the_next_visit():
    write(
        admissions=["1,12,@10 05:00:00,,"],
        prescriptions=["1,12,@11 09:00:00,@12 09:00:00,MAIN,Lasix,IV"],
    )
    frame = steps(step="visit")
    assert (list(frame.order_diuretic), list(frame.order_insulin)) == ([1], [0])
    assert "with a known time of discharge (fewer than 10 steps excluded)" in frame.attrs["cohort"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"icustays": ["1,11,110,,@21 12:00:00"]}, "icustays.csv has a row with no intime"),
        ({"admissions": ["1,12,,@24 12:00:00,"]}, "admissions.csv has a row with no admittime"),
    ],
)
def test_a_stay_or_visit_without_a_start_is_refused(rows, message):
    write(**rows)
    with pytest.raises(lfir.InputError, match=message):
        steps()


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"drugs": {"premixed": "(?<!nor)epinephrine"}}, "drugs premixed"),
        ({"ignored_routes": "(?!IV).*"}, "ignored_routes"),
        ({"premixed": r"(k)\1"}, "premixed"),
        ({"premixed": "(kcl"}, "premixed"),
    ],
)
def test_a_pattern_that_cannot_run_is_blamed_before_any_file_is_read(options, name):
    with pytest.raises(lfir.InputError, match=f"pattern for --data.{name} is broken"):
        steps("nowhere", **options)


def test_a_count_of_ten_is_given_exactly():
    write(admissions=[f"2,{200 + n},@{10 + n} 05:00:00,@{10 + n} 12:00:00," for n in range(10)])
    assert "with a prescription record (10 visits excluded)" in steps().attrs["cohort"]


def test_a_lab_without_a_store_time_is_known_after_the_stated_delay():
    write(3)
    labs = "subject_id,itemid,charttime,valuenum\n1,50971,2150-01-01 23:00:00,3.1\n"
    Path("db/LABEVENTS.csv").write_text(labs)
    np.testing.assert_array_equal(steps().potassium[:2], [np.nan, 3.1])
    np.testing.assert_array_equal(steps(lab_delay=0.5).potassium[:2], [3.1, 3.1])
    (note,) = steps(lab_delay=0.5).attrs["notes"]
    assert "0.5 hour(s)" in note
    with pytest.raises(lfir.InputError, match="lab_delay"):
        steps(lab_delay=-1)


def test_a_store_time_overrules_the_delay():
    write(labevents=["1,50912,@01 23:00:00,@01 23:30:00,1.5"])
    frame = steps()
    assert frame.creatinine[0] == 1.5
    assert frame.attrs["notes"] == []


def test_an_exclusion_that_the_files_do_not_allow_is_noted():
    write()
    for table, column in (("patients", "anchor_age"), ("admissions", "deathtime")):
        path = f"db/{table}.csv"
        pd.read_csv(path).drop(columns=column).to_csv(path, index=False)
    ages, deaths = steps().attrs["notes"]
    assert "children could not be excluded" in ages
    assert "after a death" in deaths


def test_a_class_with_a_telling_name_does_not_stop_a_fit():
    write()
    task = MimicData("db", {"reward": "vanco", "outcome": "insulin"}, validation=0, test=0).task
    assert "on_reward" in task.known_before
    assert not task.checks


def test_the_schema_says_that_on_means_prescribed():
    write()
    meanings = MimicData("db", **CONFIG, test=0).load().schema.meanings
    assert set(meanings) == {f"on_{name}" for name in CONFIG["drugs"]}
    assert meanings["on_vasopressor"] == "prescribed at midnight, not necessarily given"


@pytest.mark.parametrize("version", [3, 4])
def test_brands_and_premixed_bags_fall_in_their_class_and_lookalikes_in_none(version):
    names = {
        "antibiotic": [
            *("Unasyn", "Zosyn", "Bactrim DS", "Trimethoprim", "Neomycin Sulfate"),
            *("*NF* Cefotaxime", "Penicillin G Potassium"),
        ],
        "potassium": ["Potassium Chl 20 mEq / 1000 mL D5NS", "K-Dur", "Potassium Phosphate"],
        "diuretic": ["Lasix", "Triamterene"],
        "vasopressor": ["Levophed", "NORepinephrine", "EPINEPHrine"],
        "insulin": ["Levemir", "Humulin-R Insulin"],
        "": ["Cephulac", "Potassium Iodide", "Lidocaine 1%/Epinephrine 1:100000", "Aspartame"],
    }
    drugs = [(kind, name) for kind, members in names.items() for name in members]
    rows = third_patient(discharged="@31 12:00:00")
    rows["icustays"] = [f"3,30,300,@01 06:00:00,@{len(drugs) + 1:02} 12:00:00"]
    for day, (_, name) in enumerate(drugs, 2):
        drug_type = "BASE" if "1000 mL" in name else "MAIN"
        rows["prescriptions"].append(f"3,30,@{day:02} 00:00:00,,{drug_type},{name},IV")
    write(version, **rows)
    shipped = yaml.safe_load(config_path(f"mimic{version}").read_text())["data"]["init_args"]
    stay = steps(**shipped).query("subject_id == 3")
    for kind in CONFIG["drugs"]:
        ordered = [drugs[day][1] for day in np.flatnonzero(stay[f"order_{kind}"])]
        assert ordered == names[kind]


def test_a_plain_carrier_fluid_is_no_order():
    write()
    saline = {"saline": "sodium chloride"}
    assert steps(drugs=saline).order_saline.sum() == 0
    assert steps(drugs=saline, premixed="").order_saline.sum() == 0
    assert steps(drugs=saline, premixed="sodium").order_saline.sum() == 1


@pytest.mark.parametrize("root", ["demo[4]", "demo?", "demo*", "year=2020", "subject_id=7"])
def test_the_root_and_the_cache_are_literal_paths(root):
    write(root="demo4", **third_patient())
    write(root=root)
    pd.testing.assert_frame_equal(
        steps(root, cache_dir=root), steps("demo4").query("subject_id < 3")
    )


def test_steps_of_an_earlier_revision_are_not_served(monkeypatch):
    write()
    with monkeypatch.context() as patch:
        patch.setattr("lfir.datamodules.mimic.cache._REVISION", 1)
        patch.setattr("lfir.datamodules.mimic.cache.extract", lambda *_: pd.DataFrame({"old": [1]}))
        assert "old" in steps(cache_dir="cache")
    assert "old" not in steps(cache_dir="cache")


def test_no_patient_row_is_left_anywhere_without_a_cache_dir(monkeypatch):
    write()
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    before = set(Path().rglob("*"))
    frame = steps()
    assert set(Path().rglob("*")) == before
    pd.testing.assert_frame_equal(steps(cache_dir="cache"), frame)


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
        patch.setattr("lfir.datamodules.mimic.cache.extract", None)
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
    cohort = " ".join(frame.attrs["cohort"])
    assert "with a prescription record (0 " not in cohort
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
        "--data.export_steps=true",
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
