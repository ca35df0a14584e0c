"""Learned values and memories, written as text, against plain loops over rows."""

from itertools import pairwise, product
from math import isnan, nan

import numpy as np
import pandas as pd
import pytest

from lfir.datamodules import EventsData, TableData
from lfir.datamodules.facts.task import facts_task
from lfir.logic.parameters import form, parameters, with_values
from lfir.logic.parsing import parse_rule, parse_rules
from lfir.logic.printing import short_text
from tests.datamodules.logs import EVENTS, LONG, WIDE, long_log, relational_log, wide_log
from tests.logic.test_history import assert_agrees, fading, last, share, values_of


def delta(outcomes, rate, forgetting=0.0, start=0.0):
    """An outcome of None or NaN teaches nothing."""
    value = start
    for outcome in outcomes:
        taught = outcome is not None and not isnan(outcome)
        value += rate * (outcome - value) if taught else forgetting * (start - value)
    return value


def same(row, past, column):
    return [q for q in past if getattr(q, column) == getattr(row, column)]


# Each oracle gets the row, the episode's earlier rows, the person's, and the action in question.
ORACLES = {
    "learned(payoff, rate 0.3)": lambda r, past, life, x: delta(
        [q.payoff if q.choice == x else None for q in past], 0.3
    ),
    "learned(won, rate 1, forgetting 0.2, start 0.5)": lambda r, past, life, x: delta(
        [q.won if q.choice == x else None for q in past], 1, 0.2, 0.5
    ),
    "learned(sign(gain), when choice = X and b > 3, rate 0.4)": lambda r, past, life, x: delta(
        [np.sign(q.gain) if q.choice == x and q.b > 3 else None for q in past], 0.4
    ),
    "learned(payoff > 20, rate 0.5)": lambda r, past, life, x: delta(
        [q.payoff > 20 if q.choice == x else None for q in past], 0.5
    ),
    "learned(winner = X, rate 0.2)": lambda r, past, life, x: delta(
        [q.winner == x for q in past], 0.2
    ),
    "learned(next(a), rate 0.5)": lambda r, past, life, x: delta(
        [n.a if q.choice == x else None for q, n in zip(past, [*past, r][1:], strict=True)], 0.5
    ),
    "learned(won, rate 0.3, forgetting 0.1, start prior(X))": lambda r, past, life, x: delta(
        [q.won if q.choice == x else None for q in past], 0.3, 0.1, getattr(r, f"prior_{x}", 0)
    ),
    "learned(won, rate 0.6, forgetting 0.1, for each hint)": lambda r, past, life, x: delta(
        [q.won if (q.choice, q.hint) == (x, r.hint) else None for q in past], 0.6, 0.1
    ),
    "learned(won, rate 0.6, forgetting 0.1, across episodes)": lambda r, past, life, x: delta(
        [q.won if q.choice == x else None for q in life], 0.6, 0.1
    ),
    "previously(choice = X and won, for each hint)": lambda r, past, life, x: any(
        q.choice == x and q.won for q in same(r, past, "hint")[-1:]
    ),
    "within(2 steps, won, for each a, across episodes)": lambda r, past, life, x: any(
        q.won for q in same(r, life, "a")[-2:]
    ),
    "ever(choice = X and b > 7, across episodes)": lambda r, past, life, x: any(
        q.choice == x and q.b > 7 for q in life
    ),
    "count(won, for each hint)": lambda r, past, life, x: sum(q.won for q in same(r, past, "hint")),
    "share(won, across episodes)": lambda r, past, life, x: share([q.won for q in life]),
    "fading(2 steps, choice = X, for each hint)": lambda r, past, life, x: fading(
        [q.choice == x for q in same(r, past, "hint")], 2
    ),
    "last(payoff, for each hint)": lambda r, past, life, x: last(
        [q.payoff for q in same(r, past, "hint")]
    ),
    "rising(b, for each hint)": lambda r, past, life, x: (
        r.b > last([q.b for q in same(r, past, "hint")])
    ),
}


@pytest.fixture(scope="module")
def wide():
    """Each of four people has three episodes, whose names sort against the order of the file."""
    frame = wide_log(12, 15)
    frame = frame.assign(who=frame.person // 3, person=11 - frame.person, gain=frame.payoff - 20)
    frame = frame.assign(prior_a=frame.who / 4, prior_b=1.0)
    options = WIDE | {"group": "who", "outcomes": [*WIDE["outcomes"], "gain"]}
    options["attributes"] = WIDE["attributes"] | {"prior": {"a": "prior_a", "b": "prior_b"}}
    return frame, TableData(frame, **options).load()


@pytest.mark.parametrize("body", ORACLES)
def test_a_memory_in_a_wide_table_agrees_with_a_loop(wide, body):
    frame, task = wide
    rows = list(frame.itertuples())
    expected = [
        ORACLES[body](rows[i], *(same(rows[i], rows[:i], x) for x in ("person", "who")), action)
        for i in task.data.row
        for action in "abc"
    ]
    assert_agrees(values_of(f"choose(X) <- {body}", task), expected)


def test_a_table_without_its_people_is_told_that_their_other_episodes_are_lost(wide):
    frame, task = wide
    rule = parse_rule("a <- count(won, across episodes) > 2")
    with pytest.warns(UserWarning, match="no column 'who'"):
        task.schema.read(frame.drop(columns="who"), [rule])


def test_a_person_found_among_the_episodes_columns_remembers_in_a_fit_as_in_prediction():
    trials = product(range(6), range(3), range(4))
    frame = pd.DataFrame(trials, columns=["subject", "session", "trial"])
    frame["choice"] = np.random.default_rng(0).choice(["a", "b"], len(frame))
    task = TableData(frame, ["subject", "session"], "choice", "trial").task
    rule = parse_rule('a <- count(choice = "a", across episodes)')
    earlier = (frame.choice == "a").groupby(frame.subject).cumsum() - (frame.choice == "a")
    for data in (task.data, task.schema.read(frame, [rule]).demonstrations()):
        assert list(data.states.values(rule.scale.quantity)) == list(earlier[data.row])


def test_a_rule_about_one_action_learns_when_that_was_taken(wide):
    (line,) = parse_rules("b <- learned(won, rate 0.5)", wide[1].schema.signature).lines
    assert short_text(line.rule) == 'b <- learned(won, when choice = "b", rate 0.5)'


def test_an_alternative_forgets_while_it_is_not_on_offer():
    frame = long_log(4, 25, items=25)
    task = TableData(frame, **LONG).load()
    liked = {(r.person, r.visit, r.item): r.liked for r in frame.itertuples() if r.bought}
    expected = [
        delta([liked.get((r.person, visit, r.item)) for visit in range(r.visit)], 0.5, 0.1)
        for r in frame.itertuples()
    ]
    found = values_of("choose(X) <- learned(liked, rate 0.5, forgetting 0.1)", task)
    assert_agrees(task.schema.read(frame, [], whole=True).frame([found], nan).probability, expected)


def test_an_object_learns_from_the_number_that_follows_taking_it():
    records = relational_log(5, 12)
    task = facts_task(records, history=True, objects=[])
    expected = []
    for index, record in enumerate(records):
        own = [q for q in records[: index + 1] if q["episode"] == record["episode"]]
        for action in record["legal"]:
            steps = pairwise(own)
            fuel = [n["numbers"]["fuel"] if q["action"] == action else None for q, n in steps]
            expected.append(action != "wait" and delta(fuel, 0.4, 0.2))
    found = values_of("take(X) <- learned(next(fuel), rate 0.4, forgetting 0.2)", task)
    assert_agrees(task.schema.read(records, []).frame([found], nan).probability, expected)


def test_a_persons_cases_are_remembered_in_the_order_of_their_dates():
    """The cases overlap, and their names sort against time."""
    hours = {"z": [0, 1, 5], "m": [2, 3, 8], "a": [6, 7, 9]}
    rows = [
        {"case": f"{case}{who}", "who": who, "at": f"2020-01-01 0{hour}:00", "kind": kind}
        for who in range(8)
        for case in sorted(hours)
        for hour, kind in zip(hours[case], ["visit", "drug", "drug"], strict=True)
    ]
    options = EVENTS | {"time": "at", "time_unit": None, "group": "who", "action": ["drug"]}
    frame = pd.DataFrame(rows)
    task = EventsData(frame, **options).load()
    rule = parse_rules("drug <- count(drug, across episodes)", task.schema.signature).lines[0].rule
    log = task.schema.read(frame, [rule])
    counts = log.states.values(rule.scale.quantity)[log.options[0].step]
    found = log.frame([counts], nan).drug
    drugs = [1, 3, 5, 7, 8, 9]
    for case, (_, *later) in hours.items():
        assert list(found[f"{case}0"])[:2] == [drugs.index(hour) for hour in later]


def test_rules_that_share_a_term_share_its_numbers():
    value = "learned(won, when choice = X, rate 0.3)"
    rules = [parse_rule(f"choose(X) <- {x}") for x in (value, f"a > 2 per {value}", "a > 3")]
    rate, first, _ = parameters(rules)
    changed, renamed = with_values(rules, {rate: 0.5, first: 2.5})
    assert [*map(short_text, changed)] == [
        short_text(rule).replace("0.3", "0.5").replace("> 2", "> 2.5") for rule in rules
    ]
    assert renamed(rate).value == 0.5
    assert form(changed[0]) == form(rules[0]) and form(changed[1]) != form(rules[1])


@pytest.mark.parametrize(
    ("short", "stored"),
    [
        ("a <- per age", "a <- true per age"),
        ("a <- per (age - 60)", "a <- true per (age - 60)"),
        ("a <- ramp(age, 1, 2)", "a <- true per ramp(age, 1, 2)"),
        ("`reward` <- count(reward)", "`reward` <- true per count(`reward`)"),
        ("a <- ever(rate > 1 and start)", "a <- ever(start and rate > 1)"),
    ],
)
def test_the_short_text_reads_back_as_the_stored_one(short, stored):
    assert parse_rule(short) == parse_rule(stored)
    assert short_text(parse_rule(stored)) == short
