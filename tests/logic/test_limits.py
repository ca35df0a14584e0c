"""The limits on nesting and size hold through definitions and named tests."""

import pandas as pd
import pytest

from lfir import InputError
from lfir.datamodules import TableData
from lfir.logic.parsing import parse_rule, parse_rules
from lfir.logic.printing import rule_text
from lfir.logic.states import evaluate

DEEPER = [
    "previously({0})",
    "not previously(not {0})",
    "count({0}) > 1",
    "x > {1} or (x < -{1} and {0})",
]
DOUBLING = ["previously({0}) or ever({0})", "({0} and x > {1}) or (not {0} and x < {1})"]
CHAINS = [(step, "nested more than 60 deep") for step in DEEPER]
CHAINS += [(step, "more than 2000 nodes") for step in DOUBLING]


def chain(step, length):
    return {"d0": "x > 0"} | {f"d{i + 1}": step.format(f"d{i}", i) for i in range(length)}


def text(step, length):
    lines = [f"define {name}: {body}" for name, body in chain(step, length).items()]
    return "\n".join([*lines, f"a <- d{length} per ramp(count(d{length}), 0, 1)"])


def task(predicates):
    frame = pd.DataFrame({"person": 1, "x": range(100), "choice": ["a", "b"] * 50})
    frame.to_csv("log.csv", index=False)
    options = {"predicates": predicates, "validation": 0, "test": 0, "outcomes": []}
    return TableData("log.csv", "person", "choice", keep=["x"], **options).task


@pytest.mark.parametrize(("step", "message"), CHAINS)
def test_a_chain_of_definitions_is_refused_at_the_line_that_passes_a_limit(step, message):
    with pytest.raises(InputError, match=rf"mine.txt, line \d\d?, .*{message}"):
        parse_rules(text(step, 1500), None, "mine.txt")


@pytest.mark.parametrize(("step", "message"), [*CHAINS, ("{0}", "nested more than 60 deep")])
def test_a_chain_of_named_tests_is_refused_likewise(step, message):
    with pytest.raises(InputError, match=rf"--data.predicates d\d\d?: {message}"):
        task(chain(step, 200))


@pytest.mark.parametrize("step", [*DEEPER, "forall Z: r(Z) -> previously(s(Z) and {0})"])
def test_the_deepest_rule_that_is_accepted_can_be_stored_and_read_again(step):
    with pytest.raises(InputError) as refusal:
        parse_rules(text(step, 99))
    longest = int(str(refusal.value).split()[2].rstrip(",")) - 2
    assert longest >= 10
    (line,) = parse_rules(text(step, longest)).lines
    assert parse_rule(rule_text(line.rule)) == line.rule


def test_the_deepest_rule_on_the_deepest_named_test_is_evaluated():
    found = task(chain("ever({0})", 29))
    deepest = "a <- " + "ever(" * 59 + "d29" + ")" * 59
    (line,) = parse_rules(deepest, found.schema.signature).lines
    truth = evaluate(line.rule.body, found.data.states)
    assert (
        sum(int(word).bit_count() for word in truth.ravel()[:2] & found.data.states.present[0])
        == 11
    )
