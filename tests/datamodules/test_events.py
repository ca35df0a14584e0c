import json
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest

import lfir
from benchmarks.common import DATA
from lfir.datamodules import EventsData
from lfir.datamodules.events.inference import complete_recipe
from lfir.datamodules.events.recipe import EventRecipe
from lfir.datamodules.events.steps import event_steps
from lfir.datamodules.table.source import read_source
from tests.datamodules.logs import EVENTS, event_log
from tests.support import fit, needs_data

KEYS = ("case", "time", "event")
LOG = """case,time,event,CRP,age
NA,2024-03-01 10:00,arrive,,070
NA,2024-03-01 10:30,CRP,21.0,
NA,2024-03-01 10:30,CRP,100,
NA,2024-03-01 10:30,fluids,,
NA,2024-03-01 12:00,drug,,
B,2024-03-02 08:00,arrive,,45
"""
KINDS = ("a", "b", "c")
VALUES = {"level": "number", "ward": "text"}
MODES = [
    {},
    {"actions": ["b"], "max_age": "20min"},
    {"every": "10min"},
    {"every": "20min", "actions": ["a"], "max_age": "30min"},
    {"every": "20min", "horizon": "50min", "actions": ["a", "c"]},
]


def source_of(log):
    if isinstance(log, str):
        Path("log.csv").write_text(log)
        log = "log.csv"
    return read_source(log, KEYS)


def learn(log=LOG, **options):
    return complete_recipe(source_of(log), EventRecipe(*KEYS, **options))


def build(log=LOG, **options):
    return event_steps(source_of(log), learn(log, **options)[0])


def assert_columns(frame, expected):
    for name, values in expected.items():
        assert [None if pd.isna(value) else value for value in frame[name]] == values, name


@pytest.mark.parametrize(("column", "form"), [("level_code", "{:.0f}"), ("level", "{:03.0f}")])
def test_values_that_look_like_codes_are_amounts_on_request(column, form):
    log = event_log(30, 8)
    log[column] = log.pop("level").map(form.format, na_action="ignore")
    log.to_csv("log.csv", index=False)
    with pytest.warns(UserWarning, match="--data.numeric"):
        assert column not in EventsData("log.csv", **EVENTS).task.schema.signature.numbers
    task = EventsData("log.csv", **EVENTS, numeric=[column]).task
    model = lfir.Model(task.schema, []).with_rules(f"2 drug <- {column} > 50")
    pair = pd.DataFrame({"case": [1, 2], "hour": 0, "kind": "lab", column: [7, 70]})
    assert model.predict_proba(pair).drug.tolist() == pytest.approx([0.5, 0.881], abs=1e-3)
    with pytest.raises(lfir.InputError, match=r"--data\.numeric"):
        EventsData("log.csv", **EVENTS, numeric=["lvl"]).load()


def random_events(rng, cases, earliest=0):
    """Events on a grid of five minutes, so that many share a moment or fall on a tick."""
    return [
        {
            "case": case,
            "minute": earliest + 5 * rng.randrange(16),
            "event": rng.choice(KINDS),
            "level": rng.choice(["", "", "9", "10", "2.5"]),
            "ward": rng.choice(["", "", "east", "west"]),
        }
        for case in cases
        for _ in range(rng.randint(1, 12))
    ]


def random_steps(events, mode, upcoming=False):
    log = pd.DataFrame(events)
    log["time"] = pd.Timestamp("2151-05-06 07:08:09") + pd.to_timedelta(log.pop("minute"), "min")
    recipe = EventRecipe(*KEYS, **{"actions": KINDS} | mode, kinds=KINDS, values=VALUES)
    return event_steps(source_of(log), recipe, upcoming)


def minutes(duration):
    return int(duration.removesuffix("min"))


def slow_intervals(times, mode):
    """A case's steps as pairs: a step knows up to the first time, and decides up to the second."""
    if "every" not in mode:
        return list(pairwise(times))
    every = minutes(mode["every"])
    end = times[0] + minutes(mode["horizon"]) if "horizon" in mode else times[-1] + 1
    return [(tick, tick + every) for tick in range(times[0], end, every)]


def slow_steps(events, mode):
    """The oracle: every cell from a plain loop over one case's events."""
    times = sorted({event["minute"] for event in events})
    for now, until in slow_intervals(times, mode):
        past = [event for event in events if event["minute"] <= now]
        row = {"hours elapsed": (now - times[0]) / 60}
        for kind in KINDS:
            own = [event["minute"] for event in events if event["event"] == kind]
            ages = [(now - minute) / 60 for minute in own if minute <= now]
            row[f"hours since {kind}"] = min(ages, default=None)
            row[kind] = any(now < minute <= until for minute in own)
        oldest = now - minutes(mode.get("max_age", "999min"))
        for column, rank in (("level", float), ("ward", str)):
            known = [
                (event["minute"], rank(event[column]), event[column])
                for event in past
                if event[column] and event["minute"] >= oldest
            ]
            row[column] = max(known)[-1] if known else None
        yield row


def test_a_step_decides_the_next_moment_without_knowing_its_time():
    expected = {
        "case": ["B", "NA", "NA", "NA"],
        "step": [0, 0, 1, 2],
        "is decided": [0, 0, 1, 1],
        "hours elapsed": [0, 0, 0, 0.5],
        "arrive": [1, 1, 0, 0],
        "CRP": [0, 0, 1, 0],
        "fluids": [0, 0, 1, 0],
        "drug": [0, 0, 0, 1],
        "hours since arrive": [None, None, 0, 0.5],
        "last CRP": [None, None, None, "100"],
        "age": [None, None, "070", "070"],
    }
    assert_columns(build(), expected)


def test_a_clock_runs_to_the_horizon_and_an_event_on_a_tick_is_its_past():
    expected = {
        "hours elapsed": [-1, 0, 1, 2, 3],
        "is decided": [0, 1, 1, 1, 1],
        "drug": [0, 0, 1, 0, 0],
        "hours since drug": [None, None, None, 0, 1],
        "arrive": [1, 0, 0, 0, 0],
        "CRP": [0, 1, 0, 0, 0],
        "last CRP": [None, None, "100", "100", "100"],
    }
    steps = build(every="1h", horizon="4h", actions=["drug"])
    assert_columns(steps[steps.case == "NA"], expected)
    assert (steps.case == "B").sum() == 5


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(3))
def test_the_steps_agree_with_a_plain_loop_in_any_row_order(seed, mode):
    rng = Random(seed)
    cases = "ABCDEFGHIJKL"
    events = random_events(rng, cases)
    steps = random_steps(events, mode)
    rows = [
        row for case in cases for row in slow_steps([e for e in events if e["case"] == case], mode)
    ]
    assert set(steps) == {"case", "step", "is decided", *rows[0]}
    decisions = steps[steps["is decided"] == 1]
    assert_columns(decisions, {name: [row[name] for row in rows] for name in rows[0]})
    rng.shuffle(events)
    pd.testing.assert_frame_equal(random_steps(events, mode), steps)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(4))
def test_nothing_that_a_step_decides_or_that_comes_later_changes_its_inputs(seed, mode):
    rng = Random(seed)
    events = random_events(rng, "AAABC")
    start = min(event["minute"] for event in events if event["case"] == "B")
    inputs = random_steps(events, mode, True).drop(columns=[*KINDS, "is decided"])
    inputs = inputs[inputs.case == "B"].reset_index(drop=True)
    assert len(inputs) > 1
    for step in range(1, len(inputs)):
        now = start + round(60 * inputs["hours elapsed"][step])
        past = [event for event in events if event["case"] == "B" and event["minute"] <= now]
        for future in ([], random_events(rng, "B", now + 1)):
            changed = random_steps(past + future + random_events(rng, "AC"), mode, True)
            changed = changed[changed.case == "B"].reset_index(drop=True)[inputs.columns]
            # Only a clock that stops with its case may lose steps when the future is deleted.
            assert len(changed) > step or ("every" in mode and "horizon" not in mode and not future)
            shared = min(step + 1, len(changed))
            pd.testing.assert_frame_equal(changed[:shared], inputs[:shared], check_dtype=False)


def test_the_upcoming_step_knows_the_whole_case():
    for options in ({}, {"every": "45min"}):
        steps = event_steps(source_of(LOG), learn(**options)[0], upcoming=True)
        assert_columns(steps.tail(1), {"drug": [0], "is decided": [0]})
        assert steps["hours since drug"].notna().sum() == 1


def test_kinds_are_merged_and_dropped_kinds_leave_no_trace():
    merge = {"treat": ["fluids", "drug"]}
    assert_columns(build(merge=merge), {"treat": [0, 0, 1, 1]})
    without = "\n".join(line for line in LOG.splitlines() if ",arrive," not in line)
    pd.testing.assert_frame_equal(build(merge=merge, drop=["arrive"]), build(without, merge=merge))


def test_a_stored_recipe_reads_a_new_log():
    recipe, _ = learn(merge={"treat": ["fluids", "drug"]})
    stored = EventRecipe(**json.loads(json.dumps(asdict(recipe))))
    assert stored == recipe
    new = "case,time,event,CRP,extra\nZ,2025-01-01,scan,7,x\nZ,2025-01-02,drug,,x\n"
    with pytest.warns(UserWarning, match=r"log.csv.*kind\(s\) 'scan'"):
        steps = event_steps(source_of(new), stored)
    assert list(steps) == [*recipe.own_columns, "last CRP"]
    assert_columns(steps, {"treat": [0, 1], "arrive": [0, 0], "last CRP": [None, "7"]})
    with pytest.raises(lfir.InputError, match="fitted on dates"):
        event_steps(source_of("case,time,event\nZ,5,drug\n"), stored)


def test_numeric_times_are_hours_only_with_a_unit():
    log = pd.DataFrame({"case": 7, "time": [10, 40, 100], "event": [1, 2, 1], "ok": True})
    assert_columns(build(log), {"time elapsed": [0, 0, 30], "ok": [None, True, True]})
    steps = build(log, time_unit="minutes", every="1h", actions=[2])
    assert_columns(steps, {"2": [0, 1, 0], "hours since 2": [None, None, 0.5]})
    with pytest.raises(lfir.InputError, match="time_unit"):
        build(log, every="1h")


def test_the_group_is_on_every_row_of_its_case():
    assert_columns(build(group="age"), {"age": ["45", "070", "070", "070"]})


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG, {"actions": ["drgu"]}, "has no event 'drgu'. Did you mean 'drug'"),
        (LOG, {"actions": ["drug"], "drop": ["drug"]}, "'drug' is merged or dropped"),
        (LOG, {"drop": ["scan"]}, "data.drop: log.csv has no event 'scan'"),
        (LOG, {"drop": ["arrive", "CRP", "fluids", "drug"]}, "Drop fewer kinds"),
        (LOG, {"drop": ["arrive", "drug"]}, "nothing is decided"),
        (LOG, {"merge": {"x": ["scan"]}}, "data.merge: log.csv has no event 'scan'"),
        (LOG, {"merge": {"x": ["drug"], "y": ["drug"]}}, "'drug' twice"),
        (LOG, {"merge": {"step": ["drug"]}}, "would be named 'step'"),
        (LOG.replace("age", "last CRP"), {}, "would be named 'last CRP'"),
        (LOG, {"ignore": ["agee"]}, "no column 'agee'"),
        (LOG.replace(",45", ","), {"group": "age"}, "line 7, column 'age': this case has no group"),
        (LOG.replace(",100,", ",100,71"), {"group": "age"}, "line 2.*group changes"),
        (LOG, {"horizon": "1h"}, "Add --data.every"),
        *((LOG, {"every": text}, "not a length of time") for text in ("5", "0h", "1m", "-1h")),
        (LOG, {"every": "1s", "horizon": "52w"}, "62,899,202 steps.*Lengthen --data.every"),
        (LOG.replace("2024-03-01 12:00", "noon"), {"drop": ["arrive"]}, "log.csv, line 6"),
        (LOG.replace("fluids", ""), {}, "line 5, column 'event'"),
    ],
    ids=lambda value: "" if "\n" in str(value) else str(value),
)
def test_bad_input_is_refused_with_its_place(log, options, message):
    with pytest.raises(lfir.InputError, match=message):
        build(log, **options)


def finished_cases():
    rng = Random(0)
    rows = []
    for case in range(300):
        events = ["open", *rng.choices("ab", k=rng.randrange(4)), rng.choice(["win", "lose"])]
        times = np.cumsum([rng.uniform(1, 9) for _ in events])
        honest = {"age": rng.randrange(18, 90), "sex": rng.choice("fm"), "ticket": f"T{case}"}
        known_later = {
            "path": "-".join(events),
            "length": len(events),
            "won": events[-1] == "win",
            "duration": times[-1] - times[0],
        }
        for time, event in zip(times, events, strict=True):
            verdict = {"verdict": event if event in ("win", "lose") else None}
            rows.append({"case": case, "time": time, "event": event, "site": "x"})
            rows[-1] |= honest | known_later | verdict
    return pd.DataFrame(rows)


def suspected(notes):
    return {note.split("'")[1] for note in notes if "finished case" in note}


def offered(task):
    return {name for test in task.vocabulary.arities for name in test.names}


def test_columns_that_describe_the_finished_case_are_left_out_unless_asked_for():
    log = finished_cases()
    later = {"path", "length", "won", "duration"}
    task = EventsData(log, *KEYS).task
    assert suspected(task.notes) == later
    for some in (task, replace(task, split=task.data.group % 2)):
        assert later.isdisjoint([*offered(some), *some.known_before])
        assert {"age", "sex"} <= offered(some) & {*some.known_before}
    task = EventsData(log, *KEYS, ignore=["path"], inputs=["won"]).task
    assert suspected(task.notes) == {"length", "duration"}
    assert "won" in offered(task)
    assert "path" not in task.schema.signature.names


def test_the_table_pipeline_finds_a_planted_rule_in_the_steps():
    rng = Random(0)
    rows = []
    for case in range(300):
        level = rng.randrange(100)
        treated = rng.random() < (0.9 if level > 50 else 0.1)
        rows.append((case, 0, "test", level))
        rows.append((case, 1, "treat" if treated else "wait", None))
    steps = build(pd.DataFrame(rows, columns=[*KEYS, "test"]), actions=["treat"])
    steps = steps[steps["is decided"] == 1].drop(columns="wait")
    model = fit(steps, episode="case", time="step", action=["treat"])
    high = model.predict_proba(steps.assign(**{"last test": 80})).treat.mean()
    low = model.predict_proba(steps.assign(**{"last test": 20})).treat.mean()
    assert high > 0.75
    assert low < 0.25


@needs_data
def test_the_sepsis_log_keeps_its_cases_and_only_its_variants_are_suspected():
    keys = ("Case ID", "Complete Timestamp", "Activity")
    source = read_source(DATA / "sepsis_events" / "sepsis.csv", keys)
    recipe, _ = complete_recipe(source, EventRecipe(*keys))
    task = EventsData(source.frame, *keys).task
    task.check([], discover=True)
    assert suspected(task.notes) == {"Variant", "Variant index", "Diagnose"}
    steps = event_steps(source, recipe)
    assert len(steps) == 15_214 - 4_447
    assert (steps["is decided"] == 0).sum() == steps["Case ID"].nunique() == 1_050
    assert (steps["Case ID"] == "NA").any()
    hourly = event_steps(source, replace(recipe, every="1h", horizon="24h"))
    assert (hourly["is decided"] == 1).sum() == 24 * 1_050
