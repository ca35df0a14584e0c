from random import Random

import pytest

from lfir.errors import InputError
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Action, Literal, Ramp, Rule, Slope
from lfir.logic.parsing import parse_rule, parse_rules
from lfir.logic.printing import define_long_parts, definition_lines, rule_text
from lfir.logic.sentences import effect
from lfir.logic.signature import Signature
from tests.support import SCHEMA, random_formula

NAMES = [
    "age",
    "Time [h]: x",
    "and",
    "a`b\\c",
    "line\nbreak",
    "1",
    "größe",
    "at-robby",
    "#x",
    "notes",
]
TABLE = Signature(
    {"treat": 0}, {"fever": 0}, ["age"], {"ward": ["icu"], "act": ["treat"]}, ["act"], ["steps"]
)


def test_relational_rules_parse_back_to_the_same_tree_with_or_without_definitions():
    rng = Random(0)
    for _ in range(150):
        rules = [Rule(Action("give", 2), random_formula(rng, depth=5)) for _ in range(3)]
        assert [parse_rule(rule_text(rule)) for rule in rules] == rules
        names = define_long_parts(rules, {}, SCHEMA.facts)
        text = "\n".join([*definition_lines(names), *(rule_text(rule, names) for rule in rules)])
        written = parse_rules(text, SCHEMA.signature)
        assert [line.rule for line in written.lines] == rules
        assert written.definitions == names


def test_table_rules_parse_back_whatever_the_names():
    rng = Random(0)

    def column(arity):
        return p.Column(rng.choice([*NAMES, "X", "count", "least", "ramp"]), bool(arity))

    def earlier(arity):
        return f.conjoin(literal(arity, 0), literal(0, 0))

    def quantity(arity, depth):
        kinds = [column(arity), p.Change(column(arity)), p.Last(column(arity))]
        kinds += [p.Difference(column(arity), column(0)), p.Ratio(column(0), column(arity))]
        if depth and f.free(test := earlier(arity)) == arity:
            kinds += [p.Count(test), p.Share(test), p.Fading(test, 2.0), p.Since(test, "hours")]
        return rng.choice(kinds)

    def literal(arity, depth=1):
        number = rng.choice([0.0, -3.0, 38.25, 1e-7, 2e21])
        compare = p.Compare(quantity(arity, depth), rng.choice([*p.COMPARISONS, "="]), number)
        kinds = [p.Fact(column(0).name), p.Missing(column(arity)), compare, compare]
        kinds.append(p.Category(column(arity), rng.choice(NAMES) + '"'))
        kinds += [p.Names(column(0)), p.Extreme(column(1), "least")] * arity
        if depth and f.free(test := earlier(arity)) == arity:
            looks = [("ever", 0.0), ("steps", 1.0), ("steps", 3.0), ("hours", 0.5)]
            kinds += [p.Past(test, *rng.choice(looks))] * 2
        return Literal(rng.choice(kinds), (0,) * arity, rng.random() < 0.5)

    for _ in range(600):
        arity = rng.randrange(2)
        body = f.conjoin(literal(arity), f.join("or", [literal(0), literal(arity)]))
        on = (quantity(arity, 1), (0,) * arity)
        origin = 0.0 if isinstance(on[0], p.Pair) else rng.choice([0.0, 4.5, -2.0])
        scale = rng.choice([None, Slope(*on, origin), Ramp(*on, 90.0, -1.5)])
        rule = Rule(Action(rng.choice(NAMES), arity), body, scale)
        assert parse_rule(rule_text(rule)) == rule
        assert effect(rule, 1.0).startswith("The odds of")


def test_a_denied_threshold_stays_denied_and_says_that_it_covers_missing_values():
    rule = parse_rule("treat <- not not not age <= 4")
    assert rule_text(rule) == "treat <- not age <= 4"
    assert effect(rule, -0.6931) == (
        "The odds of treat are divided by 2 when age is above 4 (or not measured)."
    )


def test_named_objects_read_aloud():
    rule = parse_rule('take(X) <- red("ann") and not X = "bob" and near+("ann", X)')
    assert effect(rule, 0.6931) == (
        'The odds of take(X) are multiplied by 2 when X is not "bob" and '
        '"ann" leads to X by one or more near links and red("ann") holds.'
    )


def test_a_column_without_a_name_is_not_taken_for_an_object():
    rule = parse_rule('treat <- `` = "icu"')
    assert rule_text(rule) == 'treat <- `` = "icu"'
    assert effect(rule, 0.6931).endswith(' is "icu".')


def test_marks_and_comments_are_read():
    (line,) = parse_rules("# note\r\n\nreward pin negative -2 treat <- age<-1 # why").lines
    assert line[1:] == (-2, True, True, -1, ())
    assert rule_text(line.rule) == "treat <- age < -1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\ntreat <- fever and aeg > 3",
            "line 2, column 20: unknown name 'aeg'. Did you mean 'age'",
        ),
        ("traet <- fever", "column 1: unknown action 'traet'. Did you mean 'treat'"),
        ('treat <- ward = "ICU"', "Did you mean 'icu'"),
        ("treat <- fever and", "column 19: the line ends too early"),
        ("treat <- fever & age > 3", "column 16: unexpected '&'"),
        ("treat <- age", "is numeric"),
        ('treat <- act = "treat"', "the decision itself"),
        ("treat <- within(2 hours, fever)", "time column of dates"),
        ("treat <- true per ward", "numeric column"),
        ("treat <- " + "not " * 5000 + "fever", "nested more than"),
    ],
)
def test_a_mistake_is_located_and_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse_rules(text, TABLE, "mine.txt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("give(X, Y) <- exists Z: near(X, Z) or near(Z, Y)", "two variables at a time"),
        ("take(X) <- near(X, Q)", "Q is not bound"),
        ("take(X) <- near(X)", "takes 2 argument"),
        ('take(X) <- near("ann")', "takes 2 argument"),
        ("take(X) <- near(X, ann)", "name in double quotes"),
        ('take(X) <- near(X, "anne")', "column 20: rules cannot name .* Did you mean 'ann'"),
        ('take(X) <- X = "bob"', "--data.objects"),
        ("take(X) <- X > 2", 'as in X = "name"'),
    ],
)
def test_misused_variables_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_rules(text, SCHEMA.signature)


def test_a_definition_keeps_its_name_within_a_longer_list():
    written = parse_rules('define frail: age > 80 and fever\ntreat <- frail and ward = "icu"')
    assert (
        rule_text(written.lines[0].rule, written.definitions) == 'treat <- frail and ward = "icu"'
    )
