"""Learners are found and their numbers fitted, and the rules come out in a form that reads well."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

import lfir
from benchmarks.learning import written
from benchmarks.synthetic.learners import COLUMNS, Learner, play
from lfir.datamodules import EventsData, TableData
from lfir.datamodules.facts.task import facts_task
from lfir.irl.objectives import Likelihood
from lfir.logic.curves import span
from lfir.logic.parameters import form
from lfir.logic.parsing import parse_rule, parse_rules
from lfir.logic.printing import short_text
from lfir.logic.weighted import WeightedRule
from lfir.report.terminal import rule_tables
from lfir.report.wording import curve_sentences
from lfir.search.conclusion import conclude
from lfir.search.discovery import Discovery, Request
from lfir.search.settings import SearchSettings
from lfir.storage import from_json
from tests.support import discover

WHOLE = {"validation": 0, "test": 0}
TEXTBOOK = """
choose(X) <- learned(payoff, rate ?, forgetting ?)
choose(X) <- fading(? steps, action = X)
"""


def log_of(learner, people=20, trials=60):
    return play(learner, 0, people, trials).drop(columns=["loss", "noise"])


def discovered(model):
    return [rule for rule in model.rules if not rule.rule.is_intercept]


def idle(task):
    """A search that has had no round."""
    return Discovery(
        task, Request(Likelihood(), SearchSettings(), parse_rules(""), None, True, 0, 1)
    )


def fitted(task, text="", rounds=0, l2=0.05, people="auto"):
    """Without `rounds`, only the last choice among the given rules. Without `l2`, not even that."""
    given = parse_rules(text, task.schema.signature)
    search = Discovery(
        task, Request(Likelihood(l2), SearchSettings(), given, None, bool(l2), 0, 1, people)
    )
    search.run(rounds)
    return conclude(search, 0).model


def q_learner(frame, bias, weight, habit_weight, rate, forgetting, half_life):
    """The log-likelihood, and each row's chosen value before the choice."""
    total, expected = 0.0, []
    for _, block in frame.groupby("block"):
        value, habit = np.zeros(2), np.zeros(2)
        for action, payoff in zip((block.action == "b") * 1, block.payoff, strict=True):
            total += log_softmax(weight * value + habit_weight * habit + [0, bias])[action]
            expected.append(value[action])
            value[action] += rate * (payoff - value[action])
            value[1 - action] *= 1 - forgetting
            habit += (1 - 0.5 ** (1 / half_life)) * (np.eye(2)[action] - habit)
    return total, np.array(expected)


@pytest.fixture(scope="module")
def textbook():
    frame = log_of(Learner(2, rate=0.3, forgetting=0.15, habit=2.0), people=8, trials=50)
    model = fitted(TableData(frame, **COLUMNS, **WHOLE).task, TEXTBOOK, l2=0)
    (intercept,) = (rule for rule in model.rules if rule.rule.is_intercept)
    value, habit = sorted(discovered(model), key=str, reverse=True)
    numbers = [x.value for rule in (value, habit) for x in rule.parameters]
    bias = intercept.weight * (1 if intercept.action == "b" else -1)
    return frame, model, [bias, value.weight, habit.weight, *numbers]


def test_a_pinned_q_learner_has_the_likelihood_of_a_plain_loop_and_its_maximum(textbook):
    frame, model, numbers = textbook
    p = model.predict_proba(frame)
    ours = np.log(np.where(frame.action == "b", p.b, p.a)).sum()
    assert ours == pytest.approx(q_learner(frame, *numbers)[0], abs=1e-8)
    bounds = [(None, None)] * 3 + [(0.01, 1), (0, 1), (0.2, 50)]
    best = minimize(lambda x: -q_learner(frame, *x)[0], numbers, bounds=bounds, tol=1e-5)
    assert ours > -best.fun - 0.2  # What rounding three numbers can cost.


def test_learned_values_and_prediction_errors_are_those_of_the_loop(textbook):
    frame, model, numbers = textbook
    shuffled = frame.sample(frac=1, random_state=0)
    found = model.learned_values(shuffled).sort_index()
    expected = q_learner(frame, *numbers)[1]
    assert [*found] == ["payoff_value_a", "payoff_value_b", "payoff_expected", "payoff_error"]
    np.testing.assert_allclose(found.payoff_expected, expected)
    np.testing.assert_allclose(found.payoff_error, frame.payoff - expected)
    chosen = np.where(frame.action == "a", found.payoff_value_a, found.payoff_value_b)
    np.testing.assert_allclose(chosen, expected)


def test_fitted_numbers_are_stored_and_only_a_fit_fills_in_a_free_one(textbook):
    _, model, _ = textbook
    assert from_json(model.to_json(), "rules.json").rules == model.rules
    assert [str(x) for x in model.with_rules(repr(model)).rules] == [str(x) for x in model.rules]
    with pytest.raises(lfir.InputError, match="only a fit"):
        model.with_rules(TEXTBOOK)
    with pytest.raises(lfir.InputError, match="No rule of this model"):
        model.with_rules("a <- true").learned_values(textbook[0])


def test_what_people_read_has_no_true_per_and_what_programs_read_keeps_it(textbook):
    frame, model, _ = textbook
    told = model.explain(frame, episode=0)
    console = Console(record=True, width=200)
    console.print(*rule_tables(model))
    for shown in (repr(model), repr(told), told.to_html(), console.export_text()):
        assert "learned(payoff" in shown and "true per" not in shown
    assert {x.rule for x in told.steps[-1].taken.contributions} <= {*map(str, model.rules)}


def test_a_written_number_stays_while_a_free_one_beside_it_is_fitted():
    task = TableData(log_of(Learner(rate=0.3, forgetting=0.15)), **COLUMNS).task
    model = fitted(task, "positive choose(X) <- learned(payoff, rate 0.3, forgetting ?)", rounds=1)
    (rule,) = (x for x in model.rules if "rate 0.3, forgetting" in str(x))
    (number,) = rule.parameters
    assert number.kind == "forgetting" and number.interval[0] < 0.15 < number.interval[1] < 0.5


def test_free_thresholds_and_ramp_ends_are_found_with_intervals_around_the_truth():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 100, (2, 4000)).round(1)
    chance = expit(-2 + 2.5 * (x > 72) + 3 * np.clip((z - 20) / 40, 0, 1))
    frame = pd.DataFrame({"id": range(4000), "x": x, "z": z, "act": rng.random(4000) < chance})
    task = TableData(frame, episode="id", action=["act"], **WHOLE).task
    model = fitted(task, "act <- x > ?\nact <- ramp(z, ?, ?)", l2=0)
    numbers = {x.kind: x for rule in model.rules for x in rule.parameters}
    for kind, true, width in (("threshold", 72, 3), ("ramp start", 20, 15), ("ramp end", 60, 15)):
        low, high = numbers[kind].interval
        assert low <= min(true, numbers[kind].value) <= max(true, numbers[kind].value) <= high
        assert high - low < width


def test_rows_that_repeat_get_the_same_intervals_as_rows_that_do_not():
    """Equal rows are merged for speed, unless a further column tells them apart."""
    rng = np.random.default_rng(0)
    z = rng.integers(0, 40, 4000)
    act = rng.random(4000) < expit(-2 + 4 * np.clip((z - 10) / 20, 0, 1))
    frame = pd.DataFrame({"id": range(4000), "z": z, "act": act})
    tasks = [
        TableData(some, episode="id", action=["act"], **WHOLE).task
        for some in (frame, frame.assign(noise=rng.normal(size=4000)))
    ]
    merged, apart = (discovered(fitted(x, "act <- ramp(z, ?, ?)", l2=0))[0] for x in tasks)
    assert merged.parameters == apart.parameters
    assert merged.standard_error == pytest.approx(apart.standard_error, rel=1e-3)


@pytest.mark.parametrize(
    "learner", [Learner(3, rate=0.35, stimuli=3), Learner(2, 0.2, forgetting=0.15, graded=True)]
)
def test_a_learner_gets_its_rule_and_no_other(learner):
    (rule,) = discovered(discover(log_of(learner), **COLUMNS))
    assert form(rule.rule) == parse_rule(written(learner)[0])
    low, high = rule.parameters[0].interval
    assert 0.5 * learner.rate < low < learner.rate < high < 2 * learner.rate


def test_a_habit_is_not_taken_for_learning():
    (rule,) = discovered(discover(log_of(Learner(weight=0.0, habit=2.0), 30), **COLUMNS))
    assert form(rule.rule) == parse_rule("choose(X) <- fading(? steps, action = X)")


def test_growing_used_to_an_action_is_not_taken_for_learning():
    """A value learned from any positive number says this well, as long as it starts at 0."""
    rng = np.random.default_rng(0)
    used, rows = np.zeros((60, 3)), []
    for trial in range(60):
        action = (5 * used + rng.gumbel(size=used.shape)).argmax(1)
        used[range(60), action] += 0.05 * (1 - used[range(60), action])
        columns = {"id": range(60), "trial": trial, "action": np.array([*"abc"])[action]}
        rows.append(pd.DataFrame(columns | {"ms": rng.uniform(100, 900, 60).round()}))
    columns = {"episode": "id", "time": "trial", "action": "action", "outcomes": ["ms"]}
    search = idle(TableData(pd.concat(rows), **columns).task).policy[0].search
    selector, fit = search.selector, search.problem.refit(search.current, search.spreads)
    rule = parse_rule("choose(X) <- learned(ms, when action = X, rate 0.05)")
    assert selector.improves(search.problem.fit([*fit.rules, rule], [*fit.weights, 0]), fit)
    assert selector.attempt(fit, rule, None) is None


def test_values_are_carried_across_episodes_where_people_carry_them():
    frame = log_of(Learner(rate=0.2))
    frame["block"] = frame.block * 100 + frame.trial // 5
    frame["person"] = frame.block // 100
    (rule,) = discovered(discover(frame, **COLUMNS))
    assert str(rule).endswith("across episodes)") and "learned(payoff" in str(rule)


def as_long(frame):
    long = frame.merge(pd.DataFrame({"arm": ["a", "b"]}), how="cross")
    long["chosen"] = 1 * (long.pop("action") == long.arm)
    return TableData(long, **COLUMNS | {"action": "chosen", "alternative": "arm"}).task


def as_events(frame):
    events = frame[["block", "trial", "action", "payoff"]]
    return EventsData(events, episode="block", time="trial", event="action", action=["a"]).task


def as_facts(frame):
    paid = frame.groupby("block").payoff.shift(fill_value=0)
    records = [
        {"episode": int(block), "facts": [], "numbers": {"paid": x}, "action": f"pull({action})"}
        | {"legal": ["pull(a)", "pull(b)"]}
        for block, action, x in zip(frame.block, frame.action, paid, strict=True)
    ]
    return facts_task(records, history=True, objects=[])


@pytest.mark.parametrize("shape", [as_long, as_events, as_facts])
def test_a_learner_is_found_in_every_shape_of_log(shape):
    frame = log_of(Learner(2, rate=0.2, graded=True, weight=6.0)).drop(columns="room")
    rules = discovered(fitted(shape(frame), rounds=3))
    assert rules and all("learned(" in str(rule) and "pa" in str(rule) for rule in rules)
    assert all(abs(rule.parameters[0].value - 0.2) < 0.08 for rule in rules)


def acting(logit_of, **columns):
    """A table of 60 people who act with some log-odds."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(6000) // 100})
    frame = frame.assign(**{name: draw(rng) for name, draw in columns.items()})
    frame["act"] = rng.random(6000) < expit(logit_of(frame))
    return TableData(frame, episode="id", action=["act"]).task


def reported(task, *bodies):
    """The texts that a fit ends with, if its search had found these bodies."""
    search = idle(task)
    search.policy[0].search.best |= {parse_rule(f"act <- {body}"): 0.0 for body in bodies}
    return sorted(short_text(rule.rule) for rule in discovered(conclude(search, 0).model))


def test_a_denied_threshold_is_turned_round_unless_gaps_give_it_another_meaning():
    def with_gaps(rng):
        return np.where(rng.random(6000) < 0.3, np.nan, rng.integers(0, 12, 6000))

    def logit(frame):
        before = frame.groupby("id").shift(fill_value=0)
        return -2 + 2 * (before.x > 7) + 2 * ~(frame.gappy <= 5)

    task = acting(logit, x=lambda rng: rng.integers(0, 12, 6000), gappy=with_gaps)
    assert reported(task, "previously(not x <= 7)", "not gappy <= 5") == [
        "act <- gappy <= 5",
        "act <- previously(x > 7)",
    ]


def test_thresholds_that_cancel_become_a_band():
    task = acting(
        lambda f: -2 + 4 * ((f.x > 50) & (f.x <= 60)), x=lambda r: r.integers(0, 100, 6000)
    )
    assert reported(task, "x > 50", "x > 60") == ["act <- x <= 60 and x > 50"]


def test_ramps_that_pull_against_each_other_are_laid_end_to_end():
    def logit(frame):
        return -2 + 8 * np.clip(frame.x / 60, 0, 1) - 7 * np.clip((frame.x - 30) / 70, 0, 1)

    task = acting(logit, x=lambda rng: rng.integers(0, 100, 6000))
    found = reported(task, "ramp(x, 0, 60)", "ramp(x, 30, 100)")
    spans = sorted(span(parse_rule(text)) for text in found)
    assert len(spans) > 1 and all(a[1] <= b[0] for a, b in pairwise(spans))


def test_a_slope_on_tiny_values_is_told_as_its_whole_effect():
    task = acting(lambda f: 2 - 100 * f.x, x=lambda rng: rng.uniform(0, 0.05, 6000).round(4))
    (rule,) = discovered(fitted(task, rounds=2))
    assert abs(rule.weight) == pytest.approx(5, abs=0.5)


def test_the_rules_on_one_column_are_worded_as_one_curve():
    weights = {"a <- ramp(x, 0, 10)": 2, "a <- x > 20": -0.5, "a <- y > 1": 1, "b <- x > 3": 1}
    found = curve_sentences([WeightedRule(parse_rule(x), w) for x, w in weights.items()])
    assert len(found) == 2
    assert {*found.values()} == {
        "Together, the rules on x add to a: +0 at 0, +2 at 10, +2 then +1.5 at 20."
    }
