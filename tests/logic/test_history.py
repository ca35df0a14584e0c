"""Each form of the language, written as text, against a plain loop over rows."""

from itertools import pairwise
from math import isnan, nan

import numpy as np
import pytest

from lfir.data.demonstrations import feature
from lfir.datamodules import TableData
from lfir.datamodules.facts.task import facts_task
from lfir.errors import InputError
from lfir.logic.parsing import parse_rules
from lfir.logic.printing import rule_text
from tests.datamodules.logs import LONG, WIDE, long_log, relational_log, wide_log


def fading(truths, half_life):
    mean = 0.0
    for holds in truths:
        mean += (1 - 0.5 ** (1 / half_life)) * (holds - mean)
    return mean


def share(truths):
    return np.mean(truths) if truths else nan


def last(values):
    return next((value for value in reversed(values) if not isnan(value)), nan)


def ramp(value, start, end):
    return nan if isnan(value) else min(max((value - start) / (end - start), 0), 1)


def ago(row, past, test, clock="step"):
    return getattr(row, clock) - last([getattr(r, clock) for r in past if test(r)])


# Each oracle gets the row, the episode's earlier rows, and the action in question.
ON_A_ROW = {
    "previously(choice = X)": lambda r, past, x: any(q.choice == x for q in past[-1:]),
    "previously(choice = X and not won)": lambda r, past, x: any(
        q.choice == x and not q.won for q in past[-1:]
    ),
    "within(3 steps, won and a > 4)": lambda r, past, x: any(q.won and q.a > 4 for q in past[-3:]),
    "within(4 hours, choice = X)": lambda r, past, x: any(
        q.choice == x and r.hour - q.hour <= 4 for q in past
    ),
    "ever(won and previously(won))": lambda r, past, x: any(
        p.won and q.won for p, q in pairwise(past)
    ),
    "hint = X": lambda r, past, x: r.hint == x,
    'X = "b" and a > 4': lambda r, past, x: x == "b" and r.a > 4,
    "count(choice = X) >= 2": lambda r, past, x: sum(q.choice == x for q in past) >= 2,
    "true per count(won)": lambda r, past, x: sum(q.won for q in past),
    "true per share(choice = X)": lambda r, past, x: share([q.choice == x for q in past]),
    "share(won) <= 0.5": lambda r, past, x: share([q.won for q in past]) <= 0.5,
    "true per fading(2 steps, choice = X and won)": lambda r, past, x: fading(
        [q.choice == x and q.won for q in past], 2
    ),
    "true per steps_since(choice = X)": lambda r, past, x: ago(r, past, lambda q: q.choice == x),
    "true per hours_since(won)": lambda r, past, x: ago(r, past, lambda q: q.won, "hour"),
    "not steps_since(won) <= 2": lambda r, past, x: not ago(r, past, lambda q: q.won) <= 2,
    "true per last(payoff)": lambda r, past, x: last([q.payoff for q in past]),
    "true per change(a)": lambda r, past, x: r.a - last([q.a for q in past]),
    "a < b": lambda r, past, x: r.a < r.b,
    "not a >= b": lambda r, past, x: not r.a >= r.b,
    "a - b > 2": lambda r, past, x: r.a - r.b > 2,
    "true per (a / b)": lambda r, past, x: r.a / r.b if r.b else nan,
    "a > 2 per ramp(b, 2, 7)": lambda r, past, x: (r.a > 2) * ramp(r.b, 2, 7),
    "true per ramp(a - b, 3, -1)": lambda r, past, x: ramp(r.a - r.b, 3, -1),
    "true per (price(X) - 2)": lambda r, past, x: getattr(r, f"price_{x}", nan) - 2,
    "least(price(X))": lambda r, past, x: (
        getattr(r, f"price_{x}", nan) == min(r.price_a, r.price_b)
    ),
}

# Each gets the alternative's row, its own rows in earlier choices, and the rows on offer with it.
ON_AN_ALTERNATIVE = {
    "least(cost(X))": lambda r, own, offer: all(r.cost <= q.cost for q in offer),
    "greatest(cost(X))": lambda r, own, offer: all(r.cost >= q.cost for q in offer),
    "cost(X) < budget": lambda r, own, offer: r.cost < r.budget,
    "true per (cost(X) / budget)": lambda r, own, offer: r.cost / r.budget,
    'brand(X) = "own" and not sale(X)': lambda r, own, offer: r.brand == "own" and not r.sale,
    "exists Z: sale(Z) and cost(Z) < cost(X)": lambda r, own, offer: any(
        q.sale and q.cost < r.cost for q in offer
    ),
    "previously(bought(X))": lambda r, own, offer: any(
        q.bought and q.visit == r.visit - 1 for q in own
    ),
    "true per count(bought(X) and liked)": lambda r, own, offer: sum(
        q.bought and q.liked for q in own
    ),
    "true per share(bought(X))": lambda r, own, offer: share([q.bought for q in own]),
    "true per fading(3 steps, sale(X))": lambda r, own, offer: fading([q.sale for q in own], 3),
    "true per steps_since(bought(X))": lambda r, own, offer: ago(
        r, own, lambda q: q.bought, "visit"
    ),
    "true per change(cost(X))": lambda r, own, offer: r.cost - last([q.cost for q in own]),
}


def values_of(text, task):
    """(P,) a rule's feature. It must also survive being printed and read again."""
    (line,) = parse_rules(text, task.schema.signature).lines
    assert parse_rules(rule_text(line.rule), task.schema.signature).lines == [line]
    options = task.data.decisions[0].options
    return feature(line.rule, task.data.states, options).dense(len(options))


def assert_agrees(found, expected):
    expected = np.nan_to_num(np.array(expected, float))
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.fixture(scope="module")
def wide():
    frame = wide_log(12, 15)
    return frame, TableData(frame, **WIDE).load()


@pytest.mark.parametrize("body", ON_A_ROW)
def test_a_form_on_rows_agrees_with_a_loop(wide, body):
    frame, task = wide
    rows = list(frame.assign(step=np.arange(len(frame))).itertuples())
    expected = [
        ON_A_ROW[body](rows[i], [q for q in rows[:i] if q.person == rows[i].person], action)
        for i in task.data.row
        for action in "abc"
    ]
    assert_agrees(values_of(f"choose(X) <- {body}", task), expected)


@pytest.fixture(scope="module", params=[4, 25], ids=["named", "many"])
def long(request):
    frame = long_log(4, 25, items=request.param)
    return frame, TableData(frame, **LONG).load()


@pytest.mark.parametrize("body", ON_AN_ALTERNATIVE)
def test_a_form_on_alternatives_agrees_with_a_loop(long, body):
    frame, task = long
    rows = list(frame.itertuples())
    expected = []
    for r in rows:
        mine = [q for q in rows if q.person == r.person]
        own = [q for q in mine if q.item == r.item and q.visit < r.visit]
        expected.append(ON_AN_ALTERNATIVE[body](r, own, [q for q in mine if q.visit == r.visit]))
    log = task.schema.read(frame, [], whole=True)
    found = log.frame([values_of(f"choose(X) <- {body}", task)], nan)
    assert_agrees(found.probability, expected)


def present(record, name):
    return f"take({name})" in record["legal"]


ON_AN_OBJECT = {
    "previously(take(X))": lambda r, past, x: any(q["action"] == f"take({x})" for q in past[-1:]),
    "true per count(red(X) and not take(X))": lambda r, past, x: sum(
        f"red({x})" in q["facts"] and q["action"] != f"take({x})" for q in past
    ),
    "true per share(red(X))": lambda r, past, x: share(
        [f"red({x})" in q["facts"] for q in past if present(q, x)]
    ),
    "exists Z: red(Z) and ever(near(Z, X))": lambda r, past, x: any(
        f"red({z})" in r["facts"] and f"near({z},{x})" in q["facts"] for q in past for z in "pqrs"
    ),
    "size(X) < fuel": lambda r, past, x: r["numbers"][f"size({x})"] < r["numbers"]["fuel"],
    "least(size(X))": lambda r, past, x: all(
        r["numbers"][f"size({x})"] <= value for name, value in r["numbers"].items() if "(" in name
    ),
}


@pytest.mark.parametrize("body", ON_AN_OBJECT)
def test_a_form_on_objects_follows_each_by_its_name(body):
    records = relational_log(5, 12)
    task = facts_task(records, history=True, objects=[])
    expected = []
    for index, record in enumerate(records):
        past = [q for q in records[:index] if q["episode"] == record["episode"]]
        for action in record["legal"]:
            expected.append(action != "wait" and ON_AN_OBJECT[body](record, past, action[5]))
    found = task.schema.read(records, []).frame([values_of(f"take(X) <- {body}", task)], nan)
    assert_agrees(found.probability, expected)


@pytest.mark.parametrize(
    ("body", "fix"),
    [
        ("won", "previously"),
        ("choice = X", "previously"),
        ("rising(payoff)", "previously"),
        ("a < payoff", "previously"),
        ("true per ramp(payoff, 0, 1)", "previously"),
        ("a > 2 and count(won)", "Compare it"),
        ("learned(won)", "rate 0.3"),
        ("learned(won, rate 2)", "from 0 to 1"),
        ("learned(won, rate 0.1, rate 0.2)", "twice"),
        ("learned(winner, rate 0.2)", "category"),
        ("learned(1, rate 0.2)", "A habit"),
        ("learned(next(payoff), rate 0.2)", "previously"),
        ("learned(next(a), rate 0.2, across episodes)", "cannot reach across"),
        ("learned(won, rate 0.2, start payoff)", "previously"),
        ("learned(won, rate 0.2, for each winner)", "previously"),
        ("ever(won, for each price)", "all alternatives share"),
        ("ever(won, rate 0.2)", "takes no 'rate'"),
        ("within(? steps, won)", "cannot be fitted"),
        ("true per next(a)", "only be learned"),
        ("least(a)", "same for all alternatives"),
        ("price > 2", "1 argument"),
        ("true per ramp(a, 2, 2)", "two different ends"),
        ("true per fading(won)", r"fading\(3 steps"),
        ('X = "d"', "no alternative"),
    ],
)
def test_a_wrong_form_is_refused_with_its_place_and_a_fix(wide, body, fix):
    with pytest.raises(InputError, match=rf"mine.txt, line 2, column \d+: .*{fix}"):
        parse_rules(f"a <- true\nchoose(X) <- {body}", wide[1].schema.signature, "mine.txt")
