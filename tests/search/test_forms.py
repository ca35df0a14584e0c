"""The search finds each form where it is planted, and its fast paths agree with slow ones."""

from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.synthetic import tables
from lfir.choice.logit import hat_terms
from lfir.data.merging import merge_identical
from lfir.datamodules import TableData
from lfir.datamodules.facts.scenes import fact_vocabulary
from lfir.irl.objectives import Likelihood
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Ramp, Rule
from lfir.logic.parsing import parse_rule
from lfir.model import Model
from lfir.report.raw_rates import against_raw_rates
from lfir.search.concepts import Concepts
from lfir.search.cost import Cost
from lfir.search.screen import Screen
from tests.datamodules import logs
from tests.support import SCHEMA, fit, random_demonstrations, random_formula

ROWS = {"episode": "person", "time": "hour", "time_unit": "hours", "action": "choice"}


def follow(text, frame, options, length):
    """Redraws the choices, step by step, from the given rules. Returns those rules' model."""
    model = Model(TableData(frame, **options).load().schema, []).with_rules(text)
    rng = np.random.default_rng(0)
    step = frame.groupby("person")[options["time"]].rank(method="dense") - 1
    for now in range(length):
        chances = model.predict_proba(frame)[step == now]
        noisy = np.log(chances) + rng.gumbel(size=chances.shape)
        if "alternative" in options:
            best = noisy.probability.groupby(frame.person).transform("max")
            frame.loc[step == now, "bought"] = (noisy.probability == best).astype(int)
        else:
            frame.loc[step == now, "choice"] = noisy.idxmax(axis=1)
    return model


def kinds_in(rule):
    terms = [*rule.terms, *(part for term in rule.terms for part in term.parts)]
    return {type(x) for x in (*terms, rule.scale)}


def assert_recovered(text, form, frame, options, length):
    truth = follow(text, frame, options, length)
    model = fit(frame, **options, test=0, edits=200)
    wanted = truth.predict_proba(frame)

    def distance(some):
        found = some.predict_proba(frame)
        return float((wanted * np.log(wanted / found)).to_numpy().sum())

    untrained = fit(frame, **options, test=0, discover=False)
    assert distance(model) < 0.1 * distance(untrained), model
    assert any(form in kinds_in(rule.rule) for rule in model.rules), model
    assert len(model.rules) <= len(untrained.rules) + 3, model
    read_back = model.with_rules(model.to_text())
    pd.testing.assert_frame_equal(read_back.predict_proba(frame), model.predict_proba(frame))


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("3 choose(X) <- previously(choice = X and won)", p.Past),
        ("2.5 choose(X) <- hint = X", p.Names),
        ("0.7 a <- true per count(won)\n-3 a <- true", p.Count),
        ("6 a <- true per share(won)\n-3 a <- true", p.Share),
        ("6 choose(X) <- true per fading(3 steps, winner = X)", p.Fading),
        ("-0.8 choose(X) <- true per steps_since(winner = X)", p.Since),
        ("0.1 a <- true per (last(payoff) - 25)", p.Last),
        ("3 c <- a < b", p.Difference),
        ("5 c <- true per ramp(b, 2, 6)\n-2 c <- true", Ramp),
    ],
)
def test_a_planted_form_is_found_in_a_wide_table(text, form):
    options = ROWS | {"outcomes": logs.WIDE["outcomes"]}
    frame = logs.wide_log(120, 20).drop(columns=["price_a", "price_b"])
    assert_recovered(text, form, frame, options, 20)


@pytest.mark.parametrize(
    ("text", "form", "items"),
    [
        ("3 choose(X) <- least(cost(X))", p.Extreme, 4),
        ("-5 choose(X) <- true per (cost(X) / budget)", p.Ratio, 4),
        ("3 choose(X) <- cost(X) < budget", p.Difference, 25),
        ('2.5 choose(X) <- brand(X) = "own" and sale(X)', p.Category, 25),
    ],
)
def test_a_planted_form_is_found_among_alternatives(text, form, items):
    options = logs.LONG | {"history": False}
    assert_recovered(text, form, logs.long_log(2000, 1, items), options, 1)


def test_a_strong_effect_on_a_rare_action_that_is_done_once_is_told_plainly():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"patient": np.repeat(range(600), 6), "hour": np.tile(range(6), 600)})
    frame["shock"] = frame.patient < 30
    frame["noise"] = rng.normal(size=len(frame)).round(2)
    wanted = pd.Series(rng.random(len(frame)) < np.where(frame.shock, 0.3, 0.01))
    frame["moved"] = wanted & (wanted.groupby(frame.patient).cumsum() == 1)
    model = fit(frame, **tables.COLUMNS | {"action": ["moved"]}, test=0, edits=200)
    assert [str(rule) for rule in model.rules[1:]] == ["moved <- ever(moved)", "moved <- shock"]


def test_small_smooth_data_gets_shrunken_ramps_that_agree_with_the_raw_rates():
    frame, truth = tables.bending(1200 + 4000, 3)
    small = frame[:1200]
    fresh = frame[1200:]
    model = fit(small, **tables.COLUMNS, history=False, test=0, edits=200)
    best = tables.log_loss(truth[1200:], fresh.action)
    flat = -np.log(fresh.action.map(small.action.value_counts(normalize=True))).mean()
    assert tables.log_loss(model.predict_proba(fresh), fresh.action) - best < (flat - best) / 4
    assert sum(isinstance(rule.rule.scale, Ramp) for rule in model.rules) >= 3
    data = tables_task(small).data
    assert sum(bool(against_raw_rates(rule, model.rules, data)) for rule in model.rules) <= 1

    Path("found.txt").write_text(model.to_text())
    plain = fit(small, **tables.COLUMNS, rules="found.txt", discover=False, test=0)
    unshrunk = {rule.rule: rule.weight for rule in plain.rules}
    kept = [r.weight / unshrunk[r.rule] for r in model.rules if not r.rule.is_intercept]
    assert 0.7 < np.mean(kept) < 0.99


@pytest.fixture
def weighted_problem():
    data = random_demonstrations(5, steps=150)[1]
    weight = np.random.default_rng(0).choice([0, 0.5, 1, 7], len(data))
    return Likelihood().problem(replace(data, weight=weight), 0, None), weight


def plain_sums(problem, weight, rule, chances, lift):
    where = problem.fires(rule).where
    mass = np.bincount(problem.options.step[where], chances[where], len(weight))
    return [
        problem.counts[where].sum(),
        *(weight @ x for x in (mass, mass**2, np.log1p(lift * mass))),
    ]


@pytest.mark.parametrize("lift", [-0.9, 40.0])
def test_the_kernel_weights_the_steps_of_whole_rules(weighted_problem, lift):
    problem, weight = weighted_problem
    rng = Random(1)
    chances = problem.fit(problem.intercepts, [0, 0]).point.policy
    for action in problem.actions:
        bodies = [f.TRUE, *(random_formula(rng, f.scope_of(action)) for _ in range(40))]
        expected = [plain_sums(problem, weight, Rule(action, x), chances, lift) for x in bodies]
        found = Screen(problem).of_bodies(action, bodies)(chances, lift)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("mask", [0, 1, 3])
def test_the_kernel_weights_the_steps_of_extensions(weighted_problem, mask):
    problem, weight = weighted_problem
    vocabulary = fact_vocabulary(problem.states, SCHEMA)
    concepts = Concepts(vocabulary, problem.states, Cost(vocabulary, problem.actions, 1))
    concepts.grow([], 40, Random(0))
    parent = Rule(problem.actions[2], vocabulary.literals[3][0])
    chances = problem.fit([], []).point.policy
    expected = [
        plain_sums(problem, weight, parent._replace(body=f.conjoin(parent.body, x)), chances, 3.0)
        for concept in concepts.formulas[mask]
        for x in (concept, f.negate(concept))
    ]
    found = Screen(problem).of_extensions(parent, mask, concepts.stacks[mask])(chances, 3.0)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


def test_hat_terms_are_the_dense_gradient_and_curvature():
    data = TableData(logs.long_log(10, 10), **logs.LONG).load().data
    rng = np.random.default_rng(0)
    weight = rng.choice([0, 1, 2.5], len(data))
    problem = Likelihood().problem(replace(data, weight=weight), 0, None)
    fitted = problem.fit([*problem.intercepts, parse_rule("choose(X) <- sale(X)")], np.zeros(4))
    options = problem.options
    where = np.flatnonzero(rng.random(len(options)) < 0.7)
    values = np.where(rng.random(len(where)) < 0.1, np.nan, rng.uniform(-1, 11, len(where)))
    knots = np.array([0.0, 2, 3, 7, 10])

    hats = np.zeros((len(options), len(knots)))
    hats[where] = np.nan_to_num([np.interp(values, knots, peak) for peak in np.eye(5)]).T
    chances = fitted.point.policy
    same_step = options.step[:, None] == options.step
    spread = weight[options.step] * (np.diag(chances) - same_step * np.outer(chances, chances))
    surprise = problem.counts - weight[options.step] * chances
    expected = (
        surprise @ hats,
        hats.T @ spread @ hats,
        hats.T @ spread @ fitted.features.toarray(),
    )
    found = hat_terms(values, knots, where, np.ones(len(where)), problem.derivatives(fitted))
    for mine, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1e-5)


def test_merging_joins_exactly_the_steps_that_are_alike():
    frame = logs.long_log(1500, 1, items=3)[["person", "item", "sale", "bought"]]
    frame["copies"] = 1 + frame.person % 3
    options = {"episode": "person", "alternative": "item", "action": "bought", "weight": "copies"}
    task = TableData(frame, **options).load()
    merged = merge_identical(task.data)
    spelled = (frame.item + frame.sale.astype(str) + frame.bought.astype(str)).groupby(frame.person)
    alike = spelled.agg(lambda rows: " ".join(sorted(rows)))
    kinds, kept = (alike[frame.person[x.row]].to_numpy() for x in (task.data, merged))
    expected = pd.Series(task.data.weight).groupby(kinds).sum()
    assert sorted(zip(kept, merged.weight, strict=True)) == list(expected.items())

    model = Model(task.schema, []).with_rules("1.3 choose(X) <- sale(X)\n-1 i0 <- true")
    whole, joined = (x.counts(0) @ model.log_policy(x)[0] for x in (task.data, merged))
    assert joined == pytest.approx(whole)
    assert len(merged) < 100


def test_steps_that_seldom_repeat_are_not_merged():
    data = tables_task(tables.bending(200, 0).frame).data
    assert merge_identical(data) is data


def tables_task(frame):
    return TableData(frame, **tables.COLUMNS).load()


def test_a_sign_against_the_raw_rates_is_traced_to_the_rule_that_it_corrects():
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 100, 2000)
    acts = rng.random(2000) < expit(0.1 * (age - 50) - 1.0 * (age > 70))
    columns = {"patient": range(2000), "hour": 0, "age": age}
    task = tables_task(pd.DataFrame(columns | {"action": np.where(acts, "act", "wait")}))
    text = "0.1 act <- true per (age - 50)\n-1 act <- age > 70"
    slope, step = rules = Model(task.schema, []).with_rules(text).rules
    assert against_raw_rates(slope, rules, task.data) is None
    note = against_raw_rates(step, rules, task.data)
    assert "commoner" in note
    assert "chiefly act <- per (age - 50)" in note
