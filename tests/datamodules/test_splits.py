"""No person, and no row, is in both training and test."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lfir import InputError, facts_task
from lfir.datamodules import EventsData, TableData
from tests.datamodules import logs

SESSIONS = {"episode": "session", "time": "trial", "action": "choice"}
PEOPLE = SESSIONS | {"episode": "subject"}


def sessions(people=15, each=4, trials=8, seed=0):
    rng = np.random.default_rng(seed)
    row = np.arange(people * each * trials)
    keys = {"subject": row // (each * trials), "session": row // trials, "trial": row % trials}
    values = {"x": rng.normal(size=len(row)).round(3), "choice": rng.choice(["a", "b"], len(row))}
    return pd.DataFrame(keys | values)


def checked(data):
    task = getattr(data, "task", data)
    task.check([], discover=True)
    return task


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ("PatientID", lambda log: log.session % 3),
        ("k", lambda log: log.subject),
        ("k", lambda log: "P" + (log.session % 15).astype(str)),
    ],
)
def test_sessions_of_one_person_stop_the_fit_until_a_group_is_given(column, labels):
    log = sessions()
    log = log.assign(**{column: labels(log)}).drop(columns="subject")
    with pytest.raises(InputError, match=f"--data.group {column} to keep"):
        checked(TableData(log, **SESSIONS))
    for group in (column, "session"):
        assert len(checked(TableData(log, **SESSIONS, group=group)).groups) == log[group].nunique()


def test_traits_and_conditions_are_not_taken_for_people():
    log = sessions().drop(columns="subject")
    ages = np.random.default_rng(0).integers(20, 50, 60)
    log = log.assign(
        patient_age=ages[log.session], condition=log.session // 20, student=log.session % 2
    )
    assert checked(TableData(log, **SESSIONS)).unit == "episodes"


@pytest.mark.parametrize("episode", [["k", "session"], ["session", "subject"]])
def test_several_episode_columns_are_split_by_the_person(episode):
    log = sessions()
    log = log.assign(session=log.session % 4, k=log.subject)
    task = checked(TableData(log, **SESSIONS | {"episode": episode}))
    splits = pd.Series(task.split).groupby(log.subject.to_numpy()[task.data.row]).nunique()
    assert splits.tolist() == [1] * 15
    assert task.schema.group in ("k", "subject")


def test_a_first_episode_column_with_too_few_values_leaves_the_split_to_the_episodes():
    log = sessions().drop(columns="subject").assign(site="x")
    assert len(checked(TableData(log, **SESSIONS | {"episode": ["site", "session"]})).groups) == 60


def test_cases_of_one_person_stop_the_fit_of_an_event_log():
    log = logs.event_log(40, 6)
    log["patient"] = (log.case % 8).where(log.case.diff() != 0)
    with pytest.raises(InputError, match=r"--data\.group patient to keep"):
        checked(EventsData(log, **logs.EVENTS, ignore=["patient"]))
    assert len(checked(EventsData(log, **logs.EVENTS, group="patient")).groups) == 8
    log = log.assign(patient=log.case % 8, case=log.case // 8)
    assert (
        len(checked(EventsData(log, **logs.EVENTS | {"episode": ["patient", "case"]})).groups) == 8
    )


def test_people_in_both_files_stop_the_fit_however_they_are_spelled():
    log, later = sessions(30, 1), sessions(10, 1, seed=1)
    for names in (later.subject, later.subject.map("{:03d}".format)):
        with pytest.raises(InputError, match=r"10 of its 10 episodes.*test_renumbered"):
            checked(TableData(log, **PEOPLE, test_path=later.assign(subject=names)))
    new = later.assign(subject=later.subject + 30)
    assert len(checked(TableData(log, **PEOPLE, test_path=new)).part("test")) == len(new)


def event_task(log, test, **options):
    return EventsData(log, **logs.EVENTS, test_path=test, **options).task


@pytest.mark.parametrize(
    ("make", "log"),
    [
        (event_task, logs.event_log),
        (lambda log, test, **x: facts_task(log, test_path=test, **x), logs.relational_log),
    ],
)
def test_files_with_their_own_numbering_pass_once_declared_but_never_copies(make, log):
    with pytest.raises(InputError, match=r"are in --data\.path too"):
        checked(make(log(30, 8), log(10, 8, seed=1)))
    task = checked(make(log(30, 8), log(10, 8, seed=1), test_renumbered=True))
    assert len(np.unique(task.part("test").group)) == 10
    with pytest.raises(InputError, match="10 of its 10 episodes repeat rows"):
        make(log(30, 8), log(30, 8)[:80], test_renumbered=True)


@pytest.mark.parametrize("dropped", [[], ["x"]])
def test_one_repeated_episode_is_refused_under_a_new_name(dropped):
    log, new = (sessions(30, 1, 60, seed).drop(columns=["session", *dropped]) for seed in (0, 1))
    test = pd.concat([new[new.subject > 0], log[log.subject == 0]])
    with pytest.raises(InputError, match="1 of its 30 episodes repeat rows"):
        TableData(log, **PEOPLE, test_path=test.assign(subject=test.subject + 30)).load()


def test_episodes_that_are_alike_by_chance_are_no_repeats():
    for trials in (1, 3, 8, 12):
        log = sessions(300, 1, trials).drop(columns=["x", "session"])
        task = TableData(log[log.subject < 200], **PEOPLE, test_path=log[log.subject >= 200]).task
        assert len(task.part("test")) == 100 * trials
    long = sessions(60, 1, 100, seed=1).drop(columns=["x", "session"])
    assert len(TableData(long, **PEOPLE, test_path=log[log.trial < 5]).task.part("test")) == 1500


def test_a_custom_split_takes_its_vocabulary_from_its_own_training_steps():
    log = sessions(40, 1).drop(columns="session")
    log["ward"] = np.where(log.trial % 2, "a", "b")
    late = log.subject >= 20
    changed = log.assign(x=log.x + 100 * late, ward=log.ward.mask(late, "new"))
    found = []
    for frame in (log, changed):
        task = TableData(frame, **PEOPLE).task
        task = replace(task, split=2 * (np.array(task.groups, int)[task.data.group] >= 20))
        found.append(set(task.vocabulary.arities))
    assert found[0] == found[1]
    assert {name for test in found[0] for name in test.names} >= {"x", "ward"}
