"""Actions on many objects, facts about three or four, and joins."""

import json
from itertools import permutations, product
from pathlib import Path
from random import Random

import numpy as np
import pytest

import lfir
from lfir.data.demonstrations import feature
from lfir.datamodules.facts.scenes import Scene, demonstrate
from lfir.datamodules.facts.schema import FactSchema
from lfir.irl.objectives import Likelihood
from lfir.logic import formula as f
from lfir.logic.formula import Junction, Literal, Rule
from lfir.logic.packed import pack, unpack
from lfir.logic.packed import product as boolean_product
from lfir.logic.parsing import parse_rules
from lfir.logic.predicates import Fact, Projection
from lfir.logic.printing import rule_text
from lfir.logic.witness import Witness
from lfir.search.options import OptionScreen
from tests.logic.test_evaluation import plain_sums
from tests.support import run

SCHEMA = FactSchema(
    {"red": 1, "near": 2, "owns": 2, "between": 3, "swap": 4}, {"take": 1, "give": 2, "deal": 6}
)


@pytest.fixture(scope="module")
def recorded():
    rng = np.random.default_rng(0)
    scenes = []
    for n in rng.integers(1, 5, 70):
        facts = {k: np.argwhere(rng.random((n,) * a) < 0.7 / a) for k, a in SCHEMA.facts.items()}
        kinds = rng.integers(3, size=6)
        objects = rng.integers(n, size=(6, 6)) * (np.arange(6) < np.array([1, 2, 6])[kinds, None])
        scenes.append(Scene(n, facts, np.unique(np.column_stack([kinds, objects]), axis=0)))
    return scenes, demonstrate(scenes, [0] * 70, np.arange(70) // 5, SCHEMA)


def any_formula(rng, slots, depth):
    roll = rng.random()
    if not depth or roll < 0.15:
        name, arity = rng.choice(list(SCHEMA.facts.items()))
        kept = tuple(arity <= 2 or rng.random() < 0.7 for _ in range(arity))
        predicate = Fact(name) if arity <= 2 else Projection(name, kept)
        return Literal(predicate, tuple(rng.choices(slots, k=sum(kept))), rng.random() < 0.4)
    if roll < 0.4:
        return f.join(rng.choice(["and", "or"]), [any_formula(rng, slots, depth - 1) for _ in "ab"])
    new = max(slots) + 1
    parts = [any_formula(rng, [slot, new], depth - 1) for slot in rng.choices(slots, k=2)]
    joined = f.quantify("exists", new, f.conjoin(*parts))
    return f.negate(joined) if roll < 0.6 else joined


def random_rules(options, count, seed):
    rng = Random(seed)
    for action in options.actions:
        bodies = (any_formula(rng, range(action.arity), 3) for _ in range(count))
        yield action, [body for body in bodies if f.is_evaluable(body)]


def holds(formula, scene, objects):
    """The oracle: a plain loop over groundings. `objects` maps slots to objects."""
    if isinstance(formula, Literal):
        kept = getattr(formula.predicate, "kept", slice(None))
        rows = scene.facts[formula.predicate.name].T[np.s_[kept,]].T.tolist()
        return ([objects[slot] for slot in formula.args] in rows) != formula.negated
    if isinstance(formula, Junction):
        values = (holds(part, scene, objects) for part in formula.parts)
    else:
        values = (
            holds(formula.body, scene, objects | {formula.var: x}) for x in range(scene.objects)
        )
    return all(values) if formula.op in ("and", "forall") else any(values)


def test_wide_rules_fire_where_a_loop_over_groundings_says(recorded):
    scenes, data = recorded
    options = data.decisions[0].options
    witness = Witness(data.states)
    joins = 0
    for action, bodies in random_rules(options, 60, seed=0):
        for body in bodies:
            joins += not f.is_narrow(body)
            expected = [
                index
                for index in options.groundings[action].where
                if holds(body, scenes[options.step[index]], dict(enumerate(options.args[index])))
            ]
            assert feature(Rule(action, body), data.states, options).where.tolist() == expected
            for index in expected[:1]:
                names = "abcd"[: scenes[options.step[index]].objects]
                facts = witness.because(body, options.step[index], options.args[index], names)
                assert facts or body == f.TRUE
    assert joins > 20


def test_wide_rules_read_back_from_their_text(recorded):
    for action, bodies in random_rules(recorded[1].decisions[0].options, 60, seed=1):
        for rule in (Rule(action, body) for body in bodies):
            assert parse_rules(rule_text(rule), SCHEMA.signature).lines[0].rule == rule


def test_three_variables_may_meet_only_in_a_join():
    with pytest.raises(lfir.InputError, match=r"line 1, column \d+: this part uses Z, X, Y"):
        parse_rules("give(X, Y) <- exists Z: between(X, Z, Y)", SCHEMA.signature)


@pytest.mark.parametrize("lift", [0.0, 5.0])
def test_the_screen_sums_what_plain_evaluation_does(recorded, lift):
    problem = Likelihood().problem(recorded[1], 0, None)
    p = problem.fit([], []).point.policy
    screen = OptionScreen(problem)
    for action, (parent, *bodies) in random_rules(problem.options, 30, seed=2):
        truths = np.stack([screen.truth(action, body) for body in bodies])
        forms = [f.conjoin(parent, x) for body in bodies for x in (body, f.negate(body))]
        expected = [plain_sums(problem, Rule(action, form), p, lift) for form in forms]
        found = screen.of_truths(action, parent, truths, negations=True)(p, lift)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("densities", list(product([0.0, 0.002, 0.4], repeat=2)))
def test_the_packed_product_is_the_boolean_matrix_product(densities):
    rng = np.random.default_rng(0)
    left, right = (rng.random((6, 6, 130)) < density for density in densities)
    expected = (left[:, :, None] & right[None]).any(axis=1)
    assert (unpack(boolean_product(pack(left), pack(right)), 130) == expected).all()


@pytest.mark.parametrize(("arity", "names"), [(2, "X, Y"), (3, "A, B, C")])
def test_a_fit_to_a_facts_file_finds_a_join_beside_a_plain_fact(arity, names):
    rng = Random(0)
    steps = []
    for number in range(400):
        knows, owns = (rng.sample([*permutations("abcde", 2)], 5) for _ in "ab")
        trips = rng.sample([*permutations("abcde", arity)], 8)
        fits = rng.sample(trips, 4)
        reach = {(x, z) for x, y in knows for w, z in owns if y == w}
        odds = [np.exp(3 * (x in fits) + 3 * ((x[0], x[-1]) in reach)) for x in trips]
        named = {"knows": knows, "owns": owns, "fits": fits}
        facts = [f"{name}({','.join(row)})" for name, rows in named.items() for row in rows]
        legal = [f"send({','.join(trip)})" for trip in trips]
        (action,) = rng.choices(legal, odds)
        steps.append({"episode": number, "facts": facts, "legal": legal, "action": action})
    Path("log.jsonl").write_text("\n".join(map(json.dumps, steps)))
    run("fit", "--config=facts", "--data.path=log.jsonl", "--trainer.max_epochs=2", "--run_dir=run")
    join = f"exists Z: knows({names[0]}, Z) and owns(Z, {names[-1]})"
    assert {str(rule): rule.weight for rule in lfir.load("run").rules} == {
        f"send({names}) <- {body}": pytest.approx(3, abs=0.7) for body in (f"fits({names})", join)
    }
