import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lfir import InputError
from lfir.datamodules import TableData
from lfir.datamodules.overlap import refuse_shared_names
from lfir.logic.packed import Labels, unpack
from lfir.logic.parsing import parse_formula
from lfir.logic.states import evaluate

CLEAN = """id,when,dose,ward,sick,act
a,2024-01-13 08:00,1.5,icu,yes,give
a,2024-01-14 08:00,,icu,no,None
a,2024-02-01 09:30,1200.25,gen,no,give
b,2024-01-02 08:00,-3,NA,yes,None
"""
ROWS = CLEAN.splitlines()


def load(text, name="log.csv", **options):
    if text is not None:
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    roles = {"episode": "id", "action": "act", "time": "when", "validation": 0, "test": 0}
    return TableData(name, **roles | options).task


def content(task):
    states = task.data.states
    columns = {
        name: [cells.names[code] if code >= 0 else None for code in cells.codes]
        if isinstance(cells, Labels)
        else np.nan_to_num(cells, nan=-99).tolist()
        for name, cells in states.columns.items()
    }
    return columns, states.episode.tolist(), (states.hours - states.hours[0]).tolist()


EXPECTED = (
    {
        "dose": [1.5, -99, 1200.25, -3],
        "sick": [1, 0, 0, 1],
        "ward": ["icu", "icu", "gen", None],
        "act": ["give", "None", "give", "None"],
    },
    [0, 0, 0, 1],
    [0, 24, 457.5, -264],
)
SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title rows": "Export of 3 May, ward 4\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\nb", "\n\n,,,,,\nb") + "\n\n",
    "unsorted": "\n".join([ROWS[0], *ROWS[:0:-1]]),
    "spaces": CLEAN.replace(",", " , "),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "repeated header": "\n".join([*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "joined files": "\ufeff" + "\n".join([*ROWS[:3], "\ufeff" + ROWS[0], *ROWS[3:]]),
    "joined files in two orders": "\n".join(
        [*ROWS[:3], *(",".join(row.split(",")[::-1]) for row in [ROWS[0], *ROWS[3:]])]
    ),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "day first": pd.Series([CLEAN]).replace(r"(\d{4})-(\d\d)-(\d\d)", r"\3.\2.\1", regex=True)[0],
    "month first": pd.Series([CLEAN]).replace(r"(\d{4})-(\d\d)-(\d\d)", r"\2/\3/\1", regex=True)[0],
    "other words": CLEAN.replace("yes", "TRUE").replace("no,", "0,").replace(",,", ",n/a,"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_files_as_people_save_them_read_alike(spelling):
    assert content(load(SPELLINGS[spelling])) == EXPECTED


def test_gzip_and_parquet_read_alike():
    assert content(load(gzip.compress(CLEAN.encode()), "log.csv.gz")) == EXPECTED
    load(CLEAN)
    frame = pd.read_csv(
        "log.csv", keep_default_na=False, na_values=["", "NA"], parse_dates=["when"]
    )
    frame.astype({"ward": "category", "dose": "float32"}).to_parquet("log.parquet")
    assert content(load(None, "log.parquet")) == EXPECTED


MANY = "id,when,dose,act\n" + "".join(f"a,{t},{t}.5,{'xy'[t % 2]}\n" for t in range(20))
FAULTS = {
    "line 3, column 'when': duplicate time: line 2": CLEAN.replace("01-14", "01-13"),
    "line 3: 5 cell": CLEAN.replace(",icu,no", ",no"),
    "line 4: 7 cell": CLEAN.replace("1200.25", "1200,25"),
    "line 2: unexpected end of data": CLEAN.replace("icu,yes", '"icu,yes'),
    "line 3, column 'id': the cell is empty": CLEAN.replace("a,2024-01-14", ",2024-01-14"),
    "line 3, column 'when': the time is missing": CLEAN.replace("2024-01-14 08:00", ""),
    "line 3.*only one has a time zone": CLEAN.replace("14 08:00", "14 08:00+02:00"),
    r"no column 'dose' .*line 2": CLEAN + CLEAN.replace("dose", "mg"),
    "line 4, column 'when': '2024-02-31 09:30' is not a time": CLEAN.replace("02-01", "02-31"),
    "day first or month first": "id,when,act\na,01/02/2024,x\na,02/01/2024,y\n",
    "'1,200' could be a decimal or thousands": 'id,when,n,act\na,1,"1,200",x\na,2,7,y\n',
    "line 9, column 'dose': '<0.1' is not a number": MANY.replace(",7.5", ",<0.1"),
    "line 22, column 'act': 'GIVE' is 'give' elsewhere": MANY.replace("x", "give")
    + "a,30,1,GIVE\n",
    "no column 'act' .* Did you mean 'Act'": CLEAN.replace("act", "Act"),
    "2 columns are named 'dose'": CLEAN.replace("ward", "dose"),
    "not text in one encoding": "Zürich\n".encode() + CLEAN.replace("icu", "ö").encode("cp1252"),
    "line 4, column 'ward': 'ICU' is 'icu' elsewhere": CLEAN.replace("gen", "ICU"),
    "line 4, column 'ward': 'icu.' is 'icu' elsewhere": CLEAN.replace("gen", "icu."),
    "has no rows": ROWS[0],
    "the limit is 2000": "id,when,act," + ",".join(map(str, range(2000))),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_with_its_place(message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        load(FAULTS[message])


def test_options_settle_what_is_in_doubt():
    task = load(
        'id,when,n,act\na,01/02/2024,"1,200",x\na,02/01/2024,-9,y\na,03/02/2024,2,y\n',
        decimal=".",
        time_format="%d/%m/%Y",
        missing=[-9],
    )
    assert content(task)[0]["n"] == [-99, 1200, 2]


def test_a_legal_mask_limits_the_options_and_an_illegal_choice_is_located():
    text = "id,when,allowed,act\na,1,x|y,x\na,2,y,y\n"
    assert len(load(text, legal="allowed").data.decisions[0].options) == 3
    with pytest.raises(InputError, match=r"line 4.*'x' was chosen but is not legal"):
        load(text + "a,3,y,x\n", legal="allowed")


def random_frame(seed, rows=400):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": rng.integers(30, size=rows), "when": rng.permutation(rows) / 8})
    frame["x"] = np.where(rng.random(rows) < 0.3, np.nan, rng.integers(10, size=rows) / 10)
    return frame.assign(act=rng.choice(["p", "q"], rows))


def last_value(past):
    return next((row.x for row in reversed(past) if not np.isnan(row.x)), np.nan)


ORACLES = {
    "x <= 0.4": lambda now, past: now.x <= 0.4,
    "not x > 0.4": lambda now, past: np.isnan(now.x) or now.x <= 0.4,
    "missing(x)": lambda now, past: np.isnan(now.x),
    "rising(x)": lambda now, past: now.x > last_value(past),
    "change(x) <= -0.2": lambda now, past: round(now.x - last_value(past), 5) <= -0.2,
    'previously(act = "p")': lambda now, past: any(row.act == "p" for row in past[-1:]),
    'ever(act = "p")': lambda now, past: any(row.act == "p" for row in past),
    "within(3 steps, high)": lambda now, past: any(row.x > 0.6 for row in past[-3:]),
    "within(5 hours, x > 0.6)": lambda now, past: any(
        r.x > 0.6 and now.when - r.when <= 5 for r in past
    ),
}


@pytest.mark.parametrize("text", ORACLES)
def test_history_predicates_agree_with_a_loop_over_earlier_rows(text):
    frame = random_frame(0)
    task = TableData(
        frame, "id", "act", "when", time_unit="hours", predicates={"high": "x > 0.6"}
    ).task
    formula = parse_formula(text, task.schema.signature, "")
    found = unpack(evaluate(formula, task.data.states)[0, 0], len(frame))
    rows = list(frame.sort_values("when").itertuples())
    expected = {
        now.Index: bool(
            ORACLES[text](now, [r for r in rows if r.id == now.id and r.when < now.when])
        )
        for now in rows
    }
    assert dict(zip(task.data.row.tolist(), found.tolist(), strict=True)) == expected


def test_no_invented_predicate_sees_the_steps_own_action_or_anything_later():
    frame, changed = random_frame(1), random_frame(1)
    changed.loc[changed.when > 25, "x"] = 0.95
    changed.loc[changed.when >= 25, "act"] = changed.act.map({"p": "q", "q": "p"})
    first, second = (
        TableData(f, "id", "act", "when", time_unit="hours").task for f in (frame, changed)
    )
    early = frame.when.to_numpy()[first.data.row] <= 25
    assert {getattr(p, "unit", "") for p in first.vocabulary.arities} == {
        "",
        "steps",
        "hours",
        "ever",
    }
    for predicate in first.vocabulary.arities:
        a, b = (unpack(d.data.states.truth(predicate), len(frame)) for d in (first, second))
        assert (a == b)[..., early].all(), predicate


def test_identifiers_are_left_out():
    frame = random_frame(2)
    frame = frame.assign(row=range(400), name="p" + frame.id.astype(str), doctor_id=frame.id * 7)
    frame = frame.assign(
        billed=(frame.act == "p") * 12.5, age=np.random.default_rng(0).integers(18, 90, 400)
    )
    task = TableData(frame, "id", "act", "when").task
    assert set(task.schema.features) == {"age", "billed", "when", "x"}
    assert sum("identifier" in note for note in task.notes) == 3


def test_groups_stay_whole_and_the_later_period_is_held_out():
    frame = random_frame(3).assign(clinic=lambda f: f.id // 3, year=lambda f: 2000 + f.id)
    task = TableData(
        frame, "id", "act", "when", group="clinic", later_from=2025, later_column="year"
    ).task
    split = pd.Series(task.split, index=task.data.row)
    assert split.groupby(frame.clinic).nunique().max() == 1
    assert set(frame.clinic[split.sort_index() == 3]) == {8, 9}
    assert set(split) == {0, 1, 2, 3}


def test_several_columns_name_an_episode():
    frame = pd.DataFrame({"id": [1, 1, 11, 1], "visit": [11, 2, 1, 11], "act": list("pqpq")})
    task = TableData(frame, ["id", "visit"], "act", validation=0, test=0).task
    assert task.data.episode[task.data.row.argsort()].tolist() == [0, 1, 2, 0]
    assert task.schema.read(frame, []).episodes == ["1/11", "1/2", "11/1"]


@pytest.mark.parametrize(("renumbered", "checked"), [(False, True), (True, False)])
def test_a_test_file_may_number_its_people_anew(renumbered, checked):
    options = {"test_path": random_frame(1), "test_renumbered": renumbered}
    task = TableData(random_frame(0), "id", "act", "when", **options).task
    assert (refuse_shared_names in task.checks) == checked
