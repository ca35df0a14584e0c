"""Files as laboratories keep them: workbooks, Stata, SPSS, other encodings, and folders."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import lfir
from lfir import InputError
from lfir.datamodules import EventsData, TableData
from tests.datamodules import logs
from tests.datamodules.test_tables import CLEAN, EXPECTED, ROWS, content, load
from tests.support import run

FRAME = pd.read_csv(
    io.StringIO(CLEAN), keep_default_na=False, na_values=["", "NA"], parse_dates=["when"]
)
WRITERS = {
    "log.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "log.dta": lambda path: FRAME.fillna({"ward": ""}).to_stata(path, write_index=False),
    "log.sav": lambda path: pyreadstat.write_sav(FRAME, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_workbooks_and_statistical_files_read_like_text(name):
    WRITERS[name](name)
    assert content(load(None, name)) == EXPECTED


@pytest.mark.parametrize("name", [*WRITERS, "log.parquet"])
def test_a_broken_or_absent_file_is_named(name):
    for text in (None, CLEAN):
        with pytest.raises(InputError, match=f"Cannot read {name}"):
            load(text, name)


def test_the_sheet_with_the_columns_is_read_and_faults_name_its_row():
    def save(**sheets):
        with pd.ExcelWriter("log.xlsx") as book:
            for name, sheet in sheets.items():
                sheet.to_excel(book, sheet_name=name, index=False, startrow=1)

    save(notes=pd.DataFrame({"id": ["the patient"]}), data=FRAME)
    assert content(load(None, "log.xlsx")) == EXPECTED
    save(data=FRAME.replace({"id": {"b": None}}))
    with pytest.raises(InputError, match=r"log.xlsx, row 6, column 'id'"):
        load(None, "log.xlsx")
    save(raw=FRAME, clean=FRAME)
    with pytest.raises(InputError, match="'raw' and 'clean' both"):
        load(None, "log.xlsx")


def test_value_labels_are_read_and_declared_missing_values_are_missing():
    columns = {"id": 1.0, "when": [2, 1, 3, 4], "act": [1, 2, 9, 1], "mood": [1, 2, 3, 4]}
    columns |= {"pay": [10.5, -9, 12, 13], "won": [0, 1, 1, 0], "sex": [1, 2, -1, 1]}
    labels = {"act": {1: "left", 2: "right", 9: "too slow"}, "mood": {1: "low", 4: "high"}}
    labels |= {"when": {1: "pre", 2: "mid", 3: "post", 4: "late"}, "won": {0: "lost", 1: "won"}}
    labels |= {"sex": {1: "f", 2: "m", -1: "refused"}}
    missing = {"act": [9], "pay": [-9]}
    frame = pd.DataFrame(columns)
    pyreadstat.write_sav(frame, "log.sav", variable_value_labels=labels, missing_ranges=missing)
    task = load(None, "log.sav", missing=[-1])
    assert task.schema.choices == ["left", "right"]
    assert task.schema.categories == {"sex": ["f", "m"], "won": ["lost", "won"]}
    assert task.data.weight.tolist() == [1, 1, 0, 1]
    assert task.data.states.columns["mood"].tolist() == [2, 1, 3, 4]
    np.testing.assert_array_equal(task.data.states.columns["pay"], [np.nan, 10.5, 12, 13])
    made = load(None, "log.sav", action=["won"]).data.decisions[0]
    assert made.options.kind[made.chosen].tolist() == [1, 0, 1, 0]


def test_a_labelled_code_among_amounts_is_no_amount():
    frame = pd.DataFrame({"id": 1, "when": range(10), "act": [1, 2] * 5, "age": [*range(9), 99]})
    pyreadstat.write_dta(frame, "log.dta", variable_value_labels={"age": {99: "refused"}})
    with pytest.raises(InputError, match=r"row 10.*'refused' is not a number"):
        load(None, "log.dta")
    assert np.nanmax(load(None, "log.dta", missing=["refused"]).data.states.columns["age"]) == 8


def test_a_stata_float_is_the_number_that_was_typed():
    FRAME[["id", "when", "act"]].assign(x=np.float32(3.9)).to_stata("log.dta", write_index=False)
    assert content(load(None, "log.dta"))[0]["x"] == [3.9] * 4


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["°C", "Genève", "½ €"])
def test_short_western_text_keeps_its_letters(word, encoding):
    assert word in load(CLEAN.replace("gen", word).encode(encoding)).schema.categories["ward"]


def test_a_cell_may_be_very_large():
    text = CLEAN.replace("gen", '"<svg>' + "M1,2\n" * 50_000 + '</svg>"')
    assert len(load(text).schema.categories["ward"][0]) == 250_011
    with pytest.raises(InputError, match="line 50005, column 'id'"):
        load(text.replace("\nb,", "\n,"))


@pytest.fixture
def folder():
    Path("people").mkdir()
    Path("people/p2.csv").write_text("\n".join(ROWS[:4]))
    FRAME.iloc[3:, ::-1].to_excel("people/p10.xlsx", index=False)
    for name in ("~$p10.xlsx", "._p2.csv", "p2.psydat", "README.txt"):
        Path("people", name).write_text("nothing of use")
    Path("people/p3.csv").touch()


@pytest.mark.parametrize("path", ["people", "people/*.[cx][sl]*"])
def test_a_folder_or_a_pattern_is_one_table(folder, path):
    assert content(load(None, path)) == EXPECTED
    task = load(None, path, episode="file", ignore=["id"])
    assert list(task.groups) == ["p10.xlsx", "p2.csv"]
    assert task.schema.read("people/p2.csv", []).episodes == ["p2.csv"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN, r"p4.csv, line 2.*duplicate time: line 2 of people.p2.csv"),
        (CLEAN.replace("dose", "Dose"), "p4.csv has no column 'dose'.*Did you mean 'Dose'"),
        ("id,when\nc,1\n", "p4.csv has no column 'act'"),
    ],
)
def test_a_fault_in_a_folder_names_its_file(folder, text, message):
    Path("people/p4.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load(None, "people")


def test_a_pattern_that_matches_nothing_is_refused():
    with pytest.raises(InputError, match="holds no table"):
        load(None, "*.tsv")


def test_an_event_log_may_be_a_folder_of_workbooks_with_a_date_and_a_clock():
    log = logs.event_log(4, 12)
    expected = EventsData(log, **logs.EVENTS).task
    when = pd.Timestamp("2024-03-01 20:00") + pd.to_timedelta(log.pop("hour"), unit="h")
    log = log.assign(day=when.dt.strftime("%d.%m.%Y"), clock=when.dt.time, centre="x")
    Path("cases").mkdir()
    for case, rows in log.groupby("case"):
        rows.to_excel(f"cases/{case}.xlsx", index=False)
    task = EventsData("cases", ["case", "centre"], ["day", "clock"], "kind").task
    assert task.schema.table.features == expected.schema.table.features
    for name, values in expected.data.states.columns.items():
        np.testing.assert_array_equal(task.data.states.columns[name], values)


SESSIONS = pd.MultiIndex.from_product([range(6), [10, 9], range(3)], names=["who", "day", "trial"])


@pytest.mark.parametrize("spell", [int, "ses-{}".format, "{}.03.2024".format])
def test_several_columns_order_an_episode(spell):
    frame = SESSIONS.to_frame(index=False).assign(act=list("ab") * 18)
    task = TableData(frame.assign(day=frame.day.map(spell)), "who", "act", ["day", "trial"]).task
    assert task.data.row[:6].tolist() == [3, 4, 5, 0, 1, 2]


def test_sessions_follow_their_numbers_and_words_have_no_order():
    frame = SESSIONS.to_frame(index=False).assign(act=list("ab") * 18)
    data = TableData(frame, ["who", "day"], "act", "trial", group="who").task.data
    assert data.row[np.lexsort((data.clock, data.group))][:6].tolist() == [3, 4, 5, 0, 1, 2]
    frame["day"] = frame.day.map({9: "pre", 10: "post"})
    with pytest.raises(InputError, match="'post' is not a time"):
        TableData(frame, "who", "act", ["day", "trial"]).load()


def test_lists_of_columns_a_folder_and_the_space_bar_go_through_the_commands():
    frame = SESSIONS.to_frame(index=False).assign(key=[" ", "f", "NA"] * 12)
    Path("people").mkdir()
    for who, rows in frame.groupby("who"):
        rows.assign(lab=1).to_csv(f"people/{who}.csv", index=False)
    Path("given.txt").write_text('f <- previously(key = " ")')
    flags = ["--data.path=people/*.csv", "--data.episode=[file, lab]", "--data.time=[day, trial]"]
    flags += ["--data.action=key", "--model.rules=given.txt", "--model.discover=false"]
    run("fit", "--config=table", *flags, "--run_dir=run")
    run("predict", "--run_dir=run", "--output=p.csv")
    found = pd.read_csv("p.csv")
    assert list(found) == ["file", "lab", "day", "trial", " ", "f"]
    assert (found.f > 0.5)[found.trial < 2].tolist() == [False, True] * 12
    np.testing.assert_allclose(lfir.load("run").predict_proba("people").f, found.f)
