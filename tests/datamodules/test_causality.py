"""Nothing that the search can invent sees a step's own choice or outcomes, or a later step."""

import numpy as np
import pandas as pd
import pytest

from lfir.datamodules import EventsData, TableData
from lfir.datamodules.facts.task import facts_task
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Literal, Ramp, Rule
from lfir.logic.packed import unpack
from lfir.logic.terms import Predicate
from lfir.logic.weighted import WeightedRule
from lfir.model import Model
from tests.datamodules import logs

PEOPLE = 12
LENGTH = 10
OF_THE_PAST = {p.Past, p.Count, p.Share, p.Fading, p.Since, p.Learned}


def wide(cut):
    frame = logs.wide_log(PEOPLE, LENGTH)
    other = logs.wide_log(PEOPLE, LENGTH, seed=1).assign(hour=frame.hour + 0.5)
    step = frame.groupby("person").cumcount()
    changed = frame.where(step <= cut, other, axis=0)
    hidden = ["choice", *logs.WIDE["outcomes"]]
    changed.loc[step == cut, hidden] = other[hidden]
    forms = {*OF_THE_PAST, p.Last, p.Change, p.Difference, p.Ratio, p.Extreme, p.Names}
    return TableData(frame, **logs.WIDE).load(), frame, changed, cut, forms


def long(cut, items=4):
    frame = logs.long_log(PEOPLE, LENGTH, items)
    other = logs.long_log(PEOPLE, LENGTH, items, seed=1)
    now = frame[frame.visit == cut].copy()
    now["bought"] = now.groupby("person").bought.transform(lambda said: np.roll(said, 1))
    now["liked"] = 1 - now.liked
    changed = pd.concat([frame[frame.visit < cut], now, other[other.visit > cut]])
    forms = {*OF_THE_PAST, p.Difference, p.Ratio, p.Extreme}
    return TableData(frame, **logs.LONG).load(), frame, changed, cut, forms


def many(cut):
    return long(cut, items=25)


def moments(cut):
    """The step after moment `cut` knows neither what comes next nor when."""
    frame = logs.event_log(PEOPLE, 2 * LENGTH)
    other = logs.event_log(PEOPLE, 2 * LENGTH, seed=1).assign(hour=frame.hour + 0.25)
    known = frame.groupby("case").hour.rank(method="dense") <= cut + 1
    task = EventsData(frame, **logs.EVENTS).load()
    return task, frame, frame.where(known, other, axis=0), cut + 1, OF_THE_PAST


def clock(cut):
    frame = logs.event_log(PEOPLE, 2 * LENGTH)
    other = logs.event_log(PEOPLE, 2 * LENGTH, seed=1).assign(hour=frame.hour + 0.75)
    known = frame.hour - frame.groupby("case").hour.transform("min") <= cut
    task = EventsData(frame, **logs.EVENTS, action=["drug"], every="1h", horizon="10h").load()
    return task, frame, frame.where(known, other, axis=0), cut + 1, OF_THE_PAST


def relational(cut):
    records = logs.relational_log(PEOPLE, LENGTH)
    changed = logs.relational_log(PEOPLE, LENGTH, seed=1)
    for index, record in enumerate(records):
        if index % LENGTH < cut:
            changed[index] = record
        elif index % LENGTH == cut:
            legal = record["legal"]
            changed[index] = record | {"action": legal[legal.index(record["action"]) - 1]}
    task = facts_task(records, history=True, objects=[])
    return task, records, changed, cut, {*OF_THE_PAST, p.Difference, p.Extreme}


def slopes(task):
    """The invented ones, and each learned value."""
    vocabulary = task.vocabulary
    learned = [x for head in vocabulary.taken for x in vocabulary.learned(head)]
    return [*vocabulary.scales, *(f.Slope(x, (0, 1)[: x.arity]) for x in learned)]


def invented_rules(task):
    """A rule for each predicate, slope and ramp, on an action that can take its arguments."""
    options = task.data.decisions[0].options
    action = max(reversed(options.groundings), key=lambda head: head.arity)
    rules = []
    for predicate, arity in task.vocabulary.arities.items():
        body = Literal(predicate, (0, 1)[:arity])
        for slot in reversed(range(action.arity, arity)):
            body = f.quantify("exists", slot, body)
        rules.append(Rule(action, body))
    for slope in slopes(task):
        if len(slope.args) <= action.arity:
            ramp = Ramp(slope.quantity, slope.args, 0.0, 3.0)
            rules += [Rule(action, f.TRUE, slope), Rule(action, f.TRUE, ramp)]
    return rules


def position(log):
    episode = log.states.episode
    return np.arange(len(episode)) - np.searchsorted(episode, episode)


def cells(log, term):
    """(..., S) a term's values; for absent objects, 0."""
    states = log.states
    if isinstance(term, Predicate):
        values = unpack(states.truth(term), states.steps)
    else:
        values = states.values(term)
    there = unpack(states.present, states.steps)
    return np.where([True, there, there[:, None] & there][values.ndim - 1], values, 0)


@pytest.mark.filterwarnings("ignore:.*unseen")
@pytest.mark.parametrize("cut", [0, 4])
@pytest.mark.parametrize("shape", [wide, long, many, moments, clock, relational])
def test_no_term_and_no_prediction_depends_on_its_own_outcome_or_the_future(shape, cut):
    task, data, changed, last_safe, forms = shape(cut)
    rules = invented_rules(task)
    terms = [*task.vocabulary.arities, *(slope.quantity for slope in slopes(task))]
    assert forms <= {type(part) for term in terms for part in (term, *term.parts)}
    both = [task.schema.read(source, rules) for source in (data, changed)]
    for term in terms:
        before, after = (cells(log, term)[..., position(log) <= last_safe] for log in both)
        np.testing.assert_allclose(before, after, atol=1e-12, err_msg=repr(term))

    weights = np.random.default_rng(0).normal(0, 0.02, len(rules))
    model = Model(task.schema, [WeightedRule(*pair) for pair in zip(rules, weights, strict=True)])

    def predictions(log, wanted):
        log_p = model.log_policy(log.demonstrations(partial=True))[0]
        return log_p[wanted(position(log))[log.options[0].step]]

    before, after = (predictions(log, lambda step: step <= last_safe) for log in both)
    np.testing.assert_allclose(before, after, atol=1e-10)
    before, after = (predictions(log, lambda step: step == last_safe + 1) for log in both)
    assert abs(before[:PEOPLE] - after[:PEOPLE]).max() > 1e-3
