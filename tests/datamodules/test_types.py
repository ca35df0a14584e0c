"""A column's type, and not its container or spelling, decides how it is read."""

import datetime
import json
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lfir
from lfir import InputError
from lfir.datamodules import EventsData, TableData
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.inference import infer_layout
from lfir.datamodules.table.known import known_labels
from lfir.datamodules.table.layout import TableLayout
from lfir.datamodules.table.leaks import AS_GIVEN
from lfir.datamodules.table.legal import legal_actions
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.source import read_source, with_column_names
from lfir.datamodules.table.times import read_times

NAN = np.nan
WHOLE = {"validation": 0, "test": 0}


def cells_of(data, **options):
    return Cells(read_source(data, ["id", "act"]), **options)


def log(rows=4, **columns):
    acts = ["go", "wait"] * (rows // 2)
    return pd.DataFrame({"id": np.arange(rows) // 2, "act": acts} | columns)


def saved(frame, container):
    if container == "frame":
        return frame
    getattr(frame, f"to_{container}")(f"log.{container}", index=False)
    return f"log.{container}"


def infer(data, time=None, legal=None, **options):
    roles = TableLayout("id", time, ["act"], legal=legal)
    return infer_layout(cells_of(data, **options), roles, TableOptions(False), [])


def spelled(labels):
    return [labels.names[code] if code >= 0 else None for code in labels.codes]


def arrow(values, kind=None):
    return pd.arrays.ArrowExtensionArray(pa.array(values, kind))


def objects(values):
    return pd.Series(values, dtype=object)


@pytest.fixture(params=["frame", "csv", "parquet"])
def container(request):
    return request.param


AMOUNTS = [3.9, None, -2.0, 1e-12]
DECIMALS = [Decimal("3.900"), None, Decimal(-2), Decimal("1e-12")]
SPANS = pd.to_timedelta([90, None, -60, 1560], unit="min")
PYTHON_SPANS = [None if pd.isna(span) else span.to_pytimedelta() for span in SPANS]
NUMBERS = {
    **{t: pd.Series(AMOUNTS, dtype=t) for t in ("float32", "Float32", "Float64", "object")},
    "sparse": pd.arrays.SparseArray([3.9, NAN, -2, 1e-12]),
    "arrow float32": arrow(AMOUNTS, pa.float32()),
    "arrow text": arrow(["+3.9", None, "-2.", "1E-12"]),
    "full-width": ["\uff13\uff0e\uff19", None, "\uff0d\uff12", "1e-12"],
    "decimal": objects(DECIMALS),
    "arrow decimal": arrow(DECIMALS),
}
DURATIONS = {
    "pandas": SPANS,
    "seconds": SPANS.astype("timedelta64[s]"),
    "python": objects(PYTHON_SPANS),
    "arrow": arrow(PYTHON_SPANS),
    "pandas text": ["0 days 01:30:00", "", "-1 days +23:00:00", "1 days 02:00:00"],
    "python text": ["1:30:00", None, "-1 day, 23:00:00", "1 day, 2:00:00"],
}
CATEGORIES = {
    "integers": pd.Categorical([10, None, 2, 10]),
    "floats": pd.Categorical([10.0, NAN, 2.0, 10.0]),
    "nullable": pd.Series([10, None, 2, 10], dtype="Int8").astype("category"),
    "text": pd.Categorical(["10", None, "2", "10"], categories=["2", "10", "unused"]),
    "arrow": pd.arrays.ArrowExtensionArray(pa.array([10, None, 2, 10]).dictionary_encode()),
}


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_are_the_same_in_any_dtype(name):
    frame = log(x=NUMBERS[name])
    assert infer(frame)[0].numbers == ["x"]
    np.testing.assert_array_equal(cells_of(frame).numbers("x"), [3.9, NAN, -2, 1e-12])


def test_a_decimal_mark_does_not_apply_to_declared_numbers():
    frame = log(x=[Decimal("1.200")] * 4)
    assert cells_of(frame, decimal=",").numbers("x").tolist() == [1.2] * 4


@pytest.mark.parametrize("name", DURATIONS)
def test_a_duration_is_an_amount_in_hours(name):
    frame = log(x=DURATIONS[name])
    layout, _ = infer(frame)
    assert layout.numbers == ["x"]
    assert "hours" in layout.meanings["x"]
    np.testing.assert_array_equal(cells_of(frame).numbers("x"), [1.5, NAN, -1, 26])


def test_a_duration_can_be_the_time(container):
    data = saved(log(t=pd.to_timedelta([0, 1, 2, 10], unit="D")), container)
    layout, _ = infer(data, time="t")
    assert layout.timed
    assert layout.numbers == ["t"]
    assert read_times(cells_of(data), "t", None)[0].tolist() == [0, 24, 48, 240]


@pytest.mark.parametrize("name", CATEGORIES)
@pytest.mark.parametrize("container", ["frame", "parquet"])
def test_a_category_of_numbers_is_a_category(name, container):
    frame = saved(log(x=CATEGORIES[name]), container)
    assert infer(frame)[0].categories == {"x": ["10", "2"]}
    assert spelled(cells_of(frame).labels("x")) == ["10", None, "2", "10"]
    # A model that knows the column as an amount still gets its numbers.
    np.testing.assert_array_equal(cells_of(frame).numbers("x"), [10, NAN, 2, 10])


@pytest.mark.parametrize("dtype", ["object", "boolean", "bool[pyarrow]"])
def test_booleans_with_gaps_are_flags(dtype, container):
    data = saved(log(x=pd.Series([True, None, False, True], dtype=dtype)), container)
    assert infer(data)[0].flags == ["x"]
    np.testing.assert_array_equal(cells_of(data).flags("x"), [1, NAN, 0, 1])
    assert spelled(cells_of(data).labels("x")) == ["True", None, "False", "True"]


@pytest.mark.parametrize("dtype", ["object", "Int64", "int64[pyarrow]"])
def test_long_integers_with_gaps_stay_apart(dtype):
    frame = log(x=pd.Series([2**60, None, 2**60 + 1, 2**60], dtype=dtype))
    pq.write_table(pa.Table.from_pandas(frame).replace_schema_metadata(), "log.parquet")
    for data in (frame, "log.parquet"):
        assert cells_of(data).labels("x").names == [str(2**60), str(2**60 + 1)]


@pytest.mark.parametrize("gap", [None, NAN, pd.NA, pd.NaT])
def test_a_gap_is_never_an_action(gap):
    cells = cells_of(log(act=objects(["go", gap, 3, "go"])))
    assert spelled(cells.labels("act", verbatim=True)) == ["go", None, "3", "go"]
    with pytest.raises(InputError, match=r"row 2.*empty.*keep_default_na=False"):
        cells.labels("act", required=True)


def test_a_missing_code_is_missing_however_it_is_stored(container):
    data = saved(log(x=[1.5, -9, 2, 3], y=[1.0, -9, 0, 0]), container)
    layout, _ = infer(data, missing=("-9",))
    cells = cells_of(data, missing=("-9",))
    assert layout.flags == ["y"]
    np.testing.assert_array_equal(cells.numbers("x"), [1.5, NAN, 2, 3])
    np.testing.assert_array_equal(cells.flags("y"), [1, NAN, 0, 0])


@pytest.mark.parametrize("codes", [["0231", "231", "4812"], ["038.9", "250", "401.1"]])
def test_leading_zeros_make_codes(codes, container):
    with pytest.warns(UserWarning, match="leading zeros: 'x'"):
        layout, _ = infer(saved(log(6, x=codes * 2), container))
    assert layout.categories == {"x": codes}


@pytest.mark.parametrize("word", ["(3.5)", "3.5-", "3 kg", "#DIV/0!"])
def test_a_word_that_turns_a_few_numbers_into_categories_is_named(word):
    with pytest.warns(UserWarning, match="read as categories") as notes:
        infer(log(x=["1.5", word, "2", "7"], y=pd.Categorical(["1", "2", "3", "4+"])))
    assert [repr(word) in str(note.message) for note in notes] == [True]


def test_a_word_among_durations_is_refused():
    cells = cells_of(log(x=["0 days 01:00:00", "long", "1 days 00:00:00", "2 days 00:00:00"]))
    assert cells.kind("x") == "duration"
    with pytest.raises(InputError, match=r"row 2.*'long' is not a duration"):
        cells.numbers("x")


def test_fractions_and_padded_times_stay_numbers():
    frame = log(x=["0.5", "0", "07.5", "112.25"], t=["0800", "0930", "1000", "1100"])
    assert infer(frame, time="t")[0].numbers == ["t", "x"]


@pytest.mark.parametrize("episodes", [30, 200])
def test_whole_amounts_are_kept_and_identifiers_left_out(episodes, container):
    rng = np.random.default_rng(0)

    def each(low, high):
        return np.repeat(low + rng.choice(high - low, episodes, replace=False), 2)

    amounts = {
        "salary": each(25_000, 180_000),
        "bonus": each(100_000, 200_000),
        "price": each(10_000, 99_000) * 1000,
        "platelets": 150_000 + rng.choice(300_000, 2 * episodes, replace=False),
        "age": each(18, 18 + episodes),
    }
    identifiers = {
        "row": rng.permutation(2 * episodes),
        "customer": each(5000, 5000 + episodes),
        "phone": each(10**9, 10**10),
        "case_no": each(1000, 900_000),
        "hadm_id": each(100_000, 200_000),
        "badge": [f"{number:06}" for number in each(0, 9000)],
    }
    layout, left_out = infer(saved(log(2 * episodes, **amounts, **identifiers), container))
    assert layout.features == sorted(amounts)
    assert left_out == dict.fromkeys(identifiers, "it looks like an identifier")


@pytest.mark.parametrize("drop", [True, False])
@pytest.mark.parametrize("keys", [["id"], ["id", "t"]])
def test_keys_may_be_in_the_index(keys, drop):
    frame = log(t=[5, 3, 2, 9], x=[0.5, 1, 2, 3])
    indexed = frame.set_index(keys, drop=drop)
    indexed.to_parquet("log.parquet")
    for data in (indexed, "log.parquet"):
        pd.testing.assert_frame_equal(read_source(data, []).frame, frame, check_like=True)
    assert len(indexed.columns) == 4 - drop * len(keys)


def test_columns_may_be_named_by_integers():
    frame = log(t=[1, 2, 1, 2], x=[0.5, 1, 2, 3], y=7).set_axis([1, 2, 0, 3, 4], axis=1)
    options = with_column_names({"episode": 1, "action": 2, "time": 0, "ignore": [4], "test": 0})
    assert options == {"episode": "1", "action": "2", "time": "0", "ignore": ["4"], "test": 0}
    roles = TableLayout(options["episode"], options["time"], [options["action"]])
    layout, _ = infer_layout(cells_of(frame), roles, TableOptions(False), options["ignore"])
    assert layout.numbers == ["0", "3"]


@pytest.mark.parametrize("written", [["007", "", "12"], ["TRUE", "", "false"], ["1.50", "", "2"]])
def test_a_label_that_pandas_rewrote_is_restored(written):
    path = saved(log(6, x=written * 2), "csv")
    for data in (path, pd.read_csv(path)):
        labels = known_labels(cells_of(data), "x", [written[0], written[2], "other"])
        assert spelled(labels) == [written[0], None, written[2]] * 2


def test_codes_that_pandas_merged_are_refused():
    frame = pd.read_csv(saved(log(x=["5", "0231", "231", "5"]), "csv"))
    with pytest.raises(InputError, match=r"row 2.*'0231' or '231'.*dtype=str"):
        known_labels(cells_of(frame), "x", ["0231", "231", "5"])


def test_a_none_that_pandas_emptied_is_reported():
    path = saved(log(act=["go", "None", "None", ""]), "csv")
    known = ["None", "go"]
    with pytest.warns(UserWarning, match=r"3 cell.*row 2.*'None'.*keep_default_na=False"):
        known_labels(cells_of(pd.read_csv(path)), "act", known, verbatim=True)
    with warnings.catch_warnings(action="error"):
        for data in (path, pd.read_csv(path, keep_default_na=False, na_values=[""])):
            labels = known_labels(cells_of(data), "act", known, verbatim=True)
            assert spelled(labels) == ["go", "None", "None", None]


@pytest.mark.parametrize(("written", "read"), [("007", "7"), ("None", "NaN")])
def test_a_label_that_was_lost_before_fitting_is_reported(written, read):
    with pytest.warns(UserWarning, match=f"'{written}', which pandas reads as {read}"):
        known_labels(cells_of(saved(log(x=written), "csv")), "x", ["7", "8"])


LISTS = [["go", "wait"], ["wait"], ["go", "it's off, café"], ["go", "wait"]]
LEGAL = {
    "bars": ["|".join(some) for some in LISTS],
    "lists": LISTS,
    "tuples": [tuple(some) for some in LISTS],
    "sets": [set(some) for some in LISTS],
    "arrays": [np.array(some) for some in LISTS],
    "lists of NumPy text": [list(np.array(some)) for some in LISTS],
    "json": [json.dumps(some) for some in LISTS],
    "sql": ["{go,wait}", "{wait}", '{go,"it\'s off, café"}', "{go,wait}"],
}


def legal_in(data):
    with pytest.warns(UserWarning, match="never chosen"):
        layout, _ = infer(data, legal="can")
    with warnings.catch_warnings(action="error"):
        return layout.choices, legal_actions(cells_of(data), layout).tolist()


@pytest.mark.parametrize("name", LEGAL)
def test_legal_actions_may_be_a_list_in_a_cell(name, container):
    assert legal_in(saved(log(can=LEGAL[name]), container)) == (
        ["go", "it's off, café", "wait"],
        [[1, 0, 1], [0, 0, 1], [1, 1, 0], [1, 0, 1]],
    )


@pytest.mark.parametrize("form", [list, np.array, lambda some: list(np.array(some, float))])
def test_legal_actions_may_be_numbers(form, container):
    frame = log(act=[0, 1, 0, 1], can=[form(some) for some in ([0, 1], [1], [0, 10], [1, 10])])
    expected = (["0", "1", "10"], [[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 1, 1]])
    assert legal_in(saved(frame, container)) == expected
    listed = frame.assign(can=arrow([list(some) for some in frame.can]))
    assert legal_in(saved(listed, container)) == expected


def test_an_action_that_is_never_chosen_gets_a_small_probability():
    frame = log(200, can="go|wait|escalate")
    with pytest.warns(UserWarning, match="never chosen: 'escalate'"):
        model = lfir.fit(frame, episode="id", action="act", legal="can", discover=False)
    chances = model.predict_proba(frame)
    assert list(chances) == ["escalate", "go", "wait"]
    assert chances.escalate.between(0, 0.03, inclusive="neither").all()
    with pytest.warns(UserWarning, match=r"row 1, column 'can'.*'wiat'.*Did you mean 'wait'"):
        assert (model.predict_proba(frame.assign(can="go|wiat")).go == 1).all()


def test_a_legal_column_may_belong_to_an_action_that_is_never_chosen():
    frame = log(ok=[0, 1, 0, 1], other=[1, 0, 1, 0])
    for action, column in (("escalate", "ok"), ("wait2", "other")):
        with pytest.warns(UserWarning, match=f"never chosen: '{action}'"):
            assert action in infer(frame, legal={action: column})[0].choices


def test_a_misspelt_legal_action_is_refused():
    with pytest.raises(InputError, match=r"'wiat' is not an action.*Did you mean 'wait'"):
        infer(log(ok=[0, 1, 0, 1]), legal={"wiat": "ok"})
    with pytest.raises(InputError, match=r"row 3.*'Wait' is 'wait' elsewhere"):
        infer(log(can=["go", "wait", "go|Wait", "wait"]), legal="can")


def test_actions_that_are_never_chosen_count_toward_the_limit():
    frame = log(can="|".join(["go", "wait", *map(str, range(999))]))
    with pytest.warns(UserWarning), pytest.raises(InputError, match="1001; the limit is 1000"):
        infer(frame, legal="can")


MOMENTS = pd.to_datetime(["2024-05-14 00:00", "2024-05-14 12:00", "2024-06-02 13:00"] * 2)
HOURS = [moment.timestamp() / 3600 for moment in MOMENTS]
TIMES = {
    "unpadded": ["5/14/24 0:00", "5/14/24 12:00", "6/2/24 13:00"] * 2,
    "hour only": ["5/14/2024 12am", "5/14/2024 12pm", "6/2/2024 1pm"] * 2,
    "zone": (MOMENTS + pd.Timedelta(hours=2)).strftime("%d/%m/%Y %H:%M +0200"),
    "no midnight": ["14-MAY-24", "14-MAY-24 12:00", "02-JUN-24 13:00:00"] * 2,
    "two offsets": ["2024-05-14T00:00Z", "2024-05-14T14:00+02:00", "2024-06-02T08:00-05"] * 2,
    "arrow": arrow(list(MOMENTS)),
    "python": objects(list(MOMENTS.to_pydatetime())),
    "category": pd.Categorical(MOMENTS),
    "periods": MOMENTS.to_period("h"),
} | {
    form: MOMENTS.strftime(form)
    for form in (
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y, %I:%M:%S\u202f%p",
        "%d.%m.%y %H:%M",
        "%d-%b-%y %H:%M:%S.%f",
        "%d%b%Y %H:%M",
        "%a %b %d %H:%M:%S %Y",
        "%Y/%m/%d %H:%M",
        "%B %d, %Y %I:%M %p",
        "%A, %d %B %Y %I:%M %p",
        "%Y-%m-%d %I:%M %p",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%dT%H:%M:%SZ",
    )
}


@pytest.mark.parametrize("name", TIMES)
def test_ordinary_times_are_read(name):
    times, dated = read_times(cells_of(log(6, t=TIMES[name])), "t", None)
    assert dated
    assert times.tolist() == HOURS


@pytest.mark.parametrize("name", ["zone", "arrow", "category", "periods"])
def test_parquet_keeps_times(name):
    data = saved(log(6, t=TIMES[name]), "parquet")
    assert read_times(cells_of(data), "t", None)[0].tolist() == HOURS


@pytest.mark.parametrize("hold", [objects, arrow])
def test_days_are_times_or_left_out(hold):
    frame = log(t=hold([datetime.date(1970, 1, day) for day in (1, 2, 3, 4)]))
    assert read_times(cells_of(frame), "t", None)[0].tolist() == [0, 24, 48, 72]
    assert infer(frame)[1] == {"t": "it holds dates"}


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["3/4/24 0:00", "4/4/24 0:00"], "line 2.*'3/4/24 0:00' could be day first or month first"),
        (["24/03/14", "24/03/15"], "line 2.*'24/03/14' could be year first or year last"),
        (["3/14/24 1:00 PM", "3/14/24 13:00 PM"], "line 3.*'3/14/24 13:00 PM' is not a time"),
        (["3/14/24 0:00", "14/3/24 0:00"], "line 3.*'14/3/24 0:00' is not a time"),
    ],
)
def test_doubtful_times_are_refused_by_name(times, message):
    with pytest.raises(InputError, match=f"{message}.*--data.time_format"):
        read_times(cells_of(saved(log(2, t=times), "csv")), "t", None)


@pytest.mark.parametrize("year", ["2024", "24"])
def test_dotted_dates_are_day_first_and_never_numbers(year):
    days = [f"{day:02}.{month:02}.{year}" for month in (1, 2) for day in range(1, 11)]
    frame = log(20, t=days, born=days, seen=f"3 Feb {year}")
    times = read_times(cells_of(frame), "t", None)[0]
    assert ((times - times[0]) / 24).tolist() == [*range(10), *range(31, 41)]
    assert infer(frame, time="t")[1] == dict.fromkeys(("born", "seen"), "it holds dates")


@pytest.mark.parametrize(
    "times",
    [
        ["2024-03-14T08:00:00Z", "2024-03-14T09:00:00"],
        ["14.03.2024 8:00", "14.03.2024 9:00 +0100"],
        ["2024-03-14", "2024-03-14T09-05:00"],
        objects([pd.Timestamp("2024-03-14 08:00", tz="CET"), pd.Timestamp("2024-03-14 09:00")]),
    ],
)
def test_times_with_and_without_an_offset_are_refused(times):
    with pytest.raises(InputError, match=r"row 2.*only one has a time zone"):
        read_times(cells_of(log(2, t=times)), "t", None)


@pytest.mark.parametrize("form", ["%F %T", "%Y-%m-%d %H:%m:%S"])
def test_a_form_that_is_none_is_refused(form):
    with pytest.raises(InputError, match="is no form of time"):
        read_times(cells_of(log(2, t=["2024-03-14 08:00:00"] * 2)), "t", form)


def test_a_form_may_leave_out_the_time_of_day():
    frame = log(2, t=["1/2/1970 6:00 AM", "2/2/1970"])
    assert read_times(cells_of(frame), "t", "%d/%m/%Y")[0].tolist() == [31 * 24 + 6, 32 * 24]


SERIAL = [45426, 45426.5, 45445.5416666667]


def test_serial_dates_are_dates_under_such_a_name_and_otherwise_asked_about():
    frame = pd.DataFrame({"id": 1, "act": list("aba"), "date": SERIAL, "birthDate": 30000})
    task = TableData(frame, "id", "act", "date", **WHOLE).task
    assert (task.data.states.hours.tolist(), task.schema.features) == (HOURS[:3], [])
    steps = EventsData(frame, "id", "date", "act", **WHOLE).task.data.states
    assert steps.columns["hours elapsed"].max() == 12
    frame = frame.rename(columns={"date": "t"})
    with pytest.raises(InputError, match=r"45426 could be a date.*serial.*number"):
        TableData(frame, "id", "act", "t").load()
    for form, timed in (("serial", True), ("number", False)):
        assert (
            TableData(frame, "id", "act", "t", time_format=form, **WHOLE).task.schema.timed == timed
        )


@pytest.mark.parametrize("name", ["diagnosis_code", "ICD9", "zip", "trialType", "Site ID"])
def test_whole_numbers_under_the_name_of_a_code_are_codes(name):
    amounts = dict.fromkeys(("n_type", "code_count", "prototype", "class_size"), (410, 25, 3, 3))
    with pytest.warns(UserWarning, match=f"'{name}'.*--data.numeric"):
        layout, _ = infer(log(**{name: [410, 25, 3, 3]}, **amounts))
    assert (layout.categories, layout.numbers) == ({name: ["25", "3", "410"]}, sorted(amounts))


def test_a_classifiers_numbers_stay_numbers_under_any_name():
    frame = log(risk_class=[1, 2, 3, 3])
    frame.attrs = {AS_GIVEN: True}
    assert infer(frame)[0].numbers == ["risk_class"]


def test_numeric_makes_amounts_of_what_looks_like_codes():
    frame = log(dose=["05", "10", "20", "05"], type=[1, 2, 3, 3])
    columns = TableData(
        frame, "id", "act", numeric=["dose", "type"], **WHOLE
    ).task.data.states.columns
    assert (columns["dose"].tolist(), columns["type"].tolist()) == ([5, 10, 20, 5], [1, 2, 3, 3])


def test_scattered_numbers_that_recur_are_asked_about():
    rng = np.random.default_rng(0)
    frame = log(400, pulse=rng.integers(100, 140, 400), mass=rng.integers(100, 999, 400))
    frame["price"] = rng.choice([199, 249, 300, 495, 899], 400)
    frame["x"] = rng.choice([50912, 51221, 51222, 50971, 51301, 50813], 400)
    with pytest.raises(InputError, match=r"column 'x'.*a code or an amount"):
        TableData(frame, "id", "act").load()
    assert len(TableData(frame, "id", "act", categorical=["x"]).task.schema.numbers) == 3
    assert len(TableData(frame, "id", "act", numeric=["x"]).task.schema.numbers) == 4
