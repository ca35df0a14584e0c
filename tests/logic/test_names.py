"""The data's names may be anything, the words of the rule language included."""

import json
import pickle
from random import Random

import numpy as np
import pandas as pd
import pytest

import lfir
from lfir import storage
from lfir.datamodules.facts.schema import FactSchema
from lfir.datamodules.table.schema import TableSchema
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Action, Literal, Rule, Slope
from lfir.logic.parsing import parse_rule, parse_rules
from lfir.logic.printing import KEYWORDS, MARKS, definition_lines, rule_text
from lfir.logic.sentences import effect
from lfir.logic.state_rules import about_states, state_rule
from lfir.logic.weighted import WeightedRule

HEADS = ["@goal", "@gain", "@reach", "@others"]
WORDS = [
    *HEADS,
    *sorted(KEYWORDS | MARKS),
    "rate",
    "when",
    "learned",
    "@home",
    "choose",
    "X",
    "Y",
    "Z",
    "A",
    "_",
    "?x",
    "steps",
]
WORDS += ["count", "last", "least", "ramp", "fading", "condition1", "1", "-2.5", "e5", "inf"]
WORDS += [" ", "\t", "#", "<-", "->", '"', "'", "`", "\\", "\n", "\r\n", "\u2028", "(", ",", "é"]
WORDS += ["# by kind: 1", "not-x"]


def names(rng, count):
    """Different names, of which some are two awkward words joined."""
    found = {}
    while len(found) < count:
        found["".join(rng.choices(WORDS, k=rng.choice([1, 1, 2])))] = None
    return list(found)


def assert_round_trips(schema, rules, definitions):
    policy = [WeightedRule(rule, 1.5) for rule in rules]
    goal = next(iter(definitions))
    own = [Rule(f.OTHERS, goal), state_rule(f.GAIN, goal), state_rule(f.REACH, goal)]
    reward = [WeightedRule(rule, -2.0) for rule in rules + own]
    model = lfir.Model(schema, policy, reward, definitions=definitions, goal=goal)
    assert model.with_rules(model.to_text()) == model
    stored = storage.from_json(model.to_json(), "rules.json")
    assert (stored.rules, stored.reward_rules, stored.goal) == (policy, reward, goal)
    assert stored.definitions == definitions
    assert [parse_rule(rule_text(rule)) for rule in rules + own] == rules + own
    pinned = [*definition_lines(definitions), *(f"pin {rule_text(x, definitions)}" for x in rules)]
    assert [x.rule for x in parse_rules("\n".join(pinned), schema.signature).lines] == rules


def test_a_tables_model_is_printed_stored_and_read_back_whatever_the_names():
    rng = Random(0)
    for _ in range(150):
        action, number, flag, category, cost, defined = names(rng, 6)
        choices, values = names(rng, 3), names(rng, 2)
        schema = TableSchema(
            "episode",
            None,
            [action],
            choices,
            [number, cost],
            [flag],
            {category: values},
            per_object=[cost],
        )
        high = Literal(p.Compare(p.Column(number), ">", 1.0))
        flagged = Literal(p.Fact(flag), negated=rng.random() < 0.5)
        labelled = Literal(p.Category(p.Column(category), values[0]))
        again = p.past(f.conjoin(Literal(p.Names(p.Column(action)), (0,)), flagged))
        cheap = Literal(p.Compare(p.Column(cost, True), "<", 2.0), (0,))
        own = Literal(p.Identity(choices[0]), (0,))
        some = f.quantify("exists", 0, f.join("or", [cheap, labelled]))
        rules = [
            Rule(Action(choices[0])),
            Rule(Action(choices[1]), f.conjoin(high, flagged, some), Slope(p.Column(number))),
            Rule(Action(choices[2]), labelled, Slope(p.Count(flagged))),
            Rule(f.ANY_ACTION, f.conjoin(again, cheap, own, high, labelled)),
        ]
        assert_round_trips(schema, rules, {f.conjoin(high, flagged): defined})


def test_a_relational_model_is_printed_stored_and_read_back_whatever_the_names():
    rng = Random(1)
    for _ in range(150):
        flag, kind, link, wide, defined = names(rng, 5)
        wait, take, give = names(rng, 3)
        schema = FactSchema({flag: 0, kind: 1, link: 2, wide: 3}, {wait: 0, take: 1, give: 3})
        linked = f.conjoin(Literal(p.Fact(link, "+"), (0, 1)), Literal(p.Fact(kind), (1,)))
        near = f.quantify("exists", 1, f.conjoin(linked, Literal(p.Fact(flag))))
        any_at_all = Literal(p.Projection(wide, (False,) * 3))
        rules = [
            Rule(Action(wait), any_at_all),
            Rule(Action(take, 1), near),
            Rule(Action(give, 3), Literal(p.Projection(wide, (True,) * 3), (2, 0, 1))),
        ]
        assert_round_trips(schema, rules, {f.quantify("exists", 0, near): defined})


@pytest.mark.parametrize("name", HEADS)
def test_a_head_that_can_only_be_the_datas_action_needs_no_backticks(name):
    signature = TableSchema("episode", None, ["choice"], [name, "wait"], ["x"]).signature
    written = parse_rules(f"pin {name} <- x > 1\n0 {name}\n`{name}`", signature)
    assert [line.rule.action for line in written.lines] == [Action(name)] * 3
    assert written.goal is None
    rule = written.lines[0].rule
    assert not about_states(rule)
    assert rule_text(rule) == f"`{name}` <- x > 1"
    assert effect(rule, 0.6931) == f"The odds of {name} are multiplied by 2 when x is above 1."


def test_lfirs_own_heads_stay_its_own_when_copied():
    gain = Action(f.GAIN, 1)
    assert pickle.loads(pickle.dumps(gain)) == gain != Action("@gain", 1)


def test_the_space_bar_is_visible_in_a_sentence():
    assert effect(parse_rule("` ` <- go"), 0.6931).startswith("The odds of ` ` are")


def test_actions_named_like_lfirs_own_heads_are_fitted_as_any_others():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"person": np.arange(800) // 20, "x": rng.integers(0, 4, 800)})
    chosen = np.where(rng.random(800) < 0.7, frame.x, rng.integers(0, 5, 800))
    frame["choice"] = np.array([*HEADS, "wait"])[chosen]
    with open("rules.txt", "w") as file:
        for number, name in enumerate(HEADS):
            file.write(f"pin `{name}` <- x = {number}\nreward pin `{name}` <- x = {number}\n")
    options = {"rules": "rules.txt", "discover": False, "discount": 0.5, "anchor_action": "wait"}
    lfir.fit(frame, episode="person", action="choice", run_dir="run", **options)
    model = lfir.load("run")
    rows = frame.drop_duplicates("x").sort_values("x")
    assert list(model.predict_proba(rows).idxmax(axis=1)) == HEADS
    assert list(model.reward(rows).idxmax(axis=1)) == HEADS
    assert "goal" not in json.loads(model.to_json())
