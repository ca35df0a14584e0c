import json
from pathlib import Path

import pytest

from lfir import InputError, Model
from lfir.datamodules import BlocksWorldData, FactsData

STEP = {
    "episode": 1,
    "facts": ["on(a, b)", "raining"],
    "legal": ["move(a,c)", "wait()"],
    "action": "wait",
}


def read(*lines):
    Path("log.jsonl").write_text(
        "\n".join(x if isinstance(x, str) else json.dumps(x) for x in lines)
    )
    return FactsData("log.jsonl", validation=0, test=0).task


def test_the_vocabulary_is_inferred_and_episodes_are_gathered():
    task = read(STEP, "", STEP | {"episode": 2}, STEP | {"action": "move( a, c )"})
    assert (task.schema.facts, task.schema.actions) == (
        {"on": 2, "raining": 0},
        {"move": 2, "wait": 0},
    )
    decision = task.data.decisions[0]
    assert task.data.states.objects == 3
    assert decision.options.kind[decision.chosen].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"episode": 1, "facts": [', "not JSON"),
        ({"episode": 1, "facts": [], "action": "wait"}, 'no "legal"'),
        (STEP | {"action": "move(b,c)"}, 'not in "legal"'),
        (STEP | {"facts": ["on(a)"]}, "1 argument.* but 2 elsewhere"),
        (STEP | {"facts": ["between(a,b,c,d,e)"]}, "the limit is 4"),
        (STEP | {"facts": ["on(a,b"]}, "cannot read"),
        (STEP | {"facts": "raining"}, "must be a list"),
        (STEP | {"facts": [f"red(o{i})" for i in range(300)]}, "256 objects"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(InputError, match=f"log.jsonl, line 2: .*{message}"):
        read(STEP, line)


def test_names_carry_no_meaning_and_actions_come_back_as_given():
    schema = BlocksWorldData(steps=100).task.schema
    model = Model(schema, []).with_rules("6 move(X, Y) <- goal_on(X, Y) and clear(Y)")
    facts = "on(A,G) on(B,G) goal_on(A,B) goal_on(B,G) clear(A) clear(B) ground(G) unknown(A)"
    for names in ("abg", "zyx"):
        rename = str.maketrans("ABG", names)
        legal = [action.translate(rename) for action in ("move(B,A)", "move(A, B)")]
        p = model.action_probabilities(facts.translate(rename).split(), legal)
        assert list(p) == legal
        assert p[legal[1]] > 0.99
        assert sum(p.values()) == pytest.approx(1)
