from random import Random

import numpy as np
import pytest

from lfir.data.demonstrations import feature
from lfir.datamodules.facts.scenes import fact_vocabulary
from lfir.irl.objectives import Likelihood
from lfir.logic import formula as f
from lfir.logic.formula import Rule
from lfir.logic.parsing import parse_rule
from lfir.search.concepts import Concepts
from lfir.search.cost import Cost
from lfir.search.edits import reductions, said_of
from lfir.search.screen import Screen
from tests.support import SCHEMA, holds, random_demonstrations, random_formula, random_scenes


@pytest.mark.parametrize("seed", range(3))
def test_packed_evaluation_agrees_with_a_loop_over_groundings(seed):
    (scenes, data), rng = random_demonstrations(seed), Random(seed)
    options = data.decisions[0].options
    for action in options.actions * 12:
        body = random_formula(rng, f.scope_of(action), depth=3)
        expected = [
            index
            for index in options.groundings[action].where
            if holds(body, scenes[options.step[index]], options.args[index].tolist())
        ]
        assert feature(Rule(action, body), data.states, options).where.tolist() == expected


def test_building_a_formula_keeps_its_meaning():
    rng, scenes = Random(0), random_scenes(0, steps=6)
    for _ in range(150):
        a, b = random_formula(rng, depth=2), random_formula(rng, depth=2)
        for scene in scenes:
            x, y = rng.randrange(scene.objects), rng.randrange(scene.objects)
            raw = f.Quantified("exists", 1, f.Junction("and", (a, b)))
            built = f.quantify("exists", 1, f.conjoin(a, b))
            assert holds(built, scene, (x, y)) == holds(raw, scene, (x, y))
            assert holds(f.negate(built), scene, (x, y)) != holds(raw, scene, (x, y))
            assert holds(f.swap(built), scene, (y, x)) == holds(raw, scene, (x, y))


def test_a_name_can_stand_in_for_a_variable():
    rng, scenes = Random(0), [s for s in random_scenes(0, steps=12) if "ann" in s.named]
    assert scenes
    for formula in (random_formula(rng, depth=3) for _ in range(150)):
        for scene in scenes:
            x, ann = rng.randrange(scene.objects), scene.named["ann"]
            named = said_of(formula, 1, "ann")
            assert holds(named, scene, (x, x)) == holds(formula, scene, (x, ann))
    wordy = parse_rule('take(X) <- exists Z: Z = "ann" and near(X, Z)').body
    assert parse_rule('take(X) <- near(X, "ann")').body in reductions(wordy)


def plain_sums(problem, rule, p, lift):
    where = problem.fires(rule).where
    m = np.bincount(problem.options.step[where], p[where], problem.options.steps)
    return [problem.counts[where].sum(), m.sum(), m @ m, np.log1p(lift * m).sum()]


@pytest.fixture
def problem():
    return Likelihood().problem(random_demonstrations(5, steps=200)[1], 0, None)


@pytest.mark.parametrize(("threads", "lift"), [(1, 0.0), (2, -0.9), (1, 1e5)])
def test_the_kernel_sums_what_plain_evaluation_does(problem, threads, lift):
    rng, p = Random(1), problem.fit(problem.intercepts, [0, 0]).point.policy
    for action in problem.actions:
        bodies = [f.TRUE, f.FALSE, *(random_formula(rng, f.scope_of(action)) for _ in range(140))]
        expected = [plain_sums(problem, Rule(action, body), p, lift) for body in bodies]
        found = Screen(problem, threads).of_bodies(action, bodies)(p, lift)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("mask", range(4))
def test_cached_concepts_extend_a_rule_as_conjunctions_do(problem, mask):
    vocabulary = fact_vocabulary(problem.states, SCHEMA)
    concepts = Concepts(vocabulary, problem.states, Cost(vocabulary, problem.actions, 1))
    concepts.grow([], 150, Random(0))
    parent, shelf = Rule(problem.actions[2], vocabulary.literals[3][0]), 1 if mask == 2 else mask
    p = problem.fit([], []).point.policy
    expected = [
        plain_sums(problem, parent._replace(body=f.conjoin(parent.body, form)), p, 3.0)
        for stored in concepts.formulas[shelf]
        for concept in [f.swap(stored) if mask == 2 else stored]
        for form in (concept, f.negate(concept))
    ]
    found = Screen(problem, 2).of_extensions(parent, mask, concepts.stacks[shelf])(p, 3.0)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)
