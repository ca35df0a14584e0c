"""How people differ, in words and as a table. It describes kinds and traits, never a person."""

from typing import NamedTuple

import numpy as np

from lfir.discovery.findings import Conclusion
from lfir.logic.printing import rule_text
from lfir.people.kinds import Kinds

_NAMED = 3  # Rules in one sentence.
_MINOR = 0.3  # A rule that stands out less than this, relative to the first, is not named.


class Portrait(NamedTuple):
    """One kind or trait: its share, a sentence, and its number for each rule that differs."""

    name: str
    share: float
    sentence: str
    numbers: list[float]


class People(NamedTuple):
    """The texts of the shared rules and of those that differ, and the kinds or the traits."""

    shared: list[str]
    differing: list[str]
    portraits: list[Portrait]
    kinds: bool


def describe_people(conclusion: Conclusion) -> People | None:
    """None if everyone has the same weights."""
    model = conclusion.model
    population = model.population
    if population is None:
        return None
    kinds = isinstance(population, Kinds)
    texts = {rule.rule: rule_text(rule.rule, model.definitions) for rule in model.rules}
    differing = [rule for rule in model.rules if rule.rule in population.deviations]
    portraits = []
    for number, (name, share) in enumerate(zip(population.names, population.shares, strict=True)):
        moves = np.array([population.deviations[rule.rule][number] for rule in differing])
        effects = abs(moves) * [conclusion.sizes.get(rule.rule, 1.0) for rule in differing]
        named = [i for i in np.argsort(-effects)[:_NAMED] if effects[i] >= _MINOR * effects.max()]
        clauses = [_clause(texts[differing[i].rule], differing[i].weight, moves[i]) for i in named]
        who = (
            f"{name.capitalize()} ({share:.0%} of people) has"
            if kinds
            else f"{name.capitalize()} ({share:.0%} of the differences): someone at +1 has"
        )
        numbers = moves + kinds * np.array([rule.weight for rule in differing])
        sentence = f"{who} {_listed(clauses) or 'the mean weights'}."
        portraits.append(Portrait(name, share, sentence, numbers.tolist()))
    shared = [text for rule, text in texts.items() if rule not in population.deviations]
    return People(shared, [texts[rule.rule] for rule in differing], portraits, kinds)


def _clause(text: str, mean: float, move: float) -> str:
    own = mean + move
    if text.endswith("<- true"):
        how = "a higher" if move > 0 else "a lower"
    elif abs(own) < abs(mean) / 5:
        how = "hardly any"
    elif own * mean < 0:
        how = "the opposite"
    else:
        how = "a stronger" if abs(own) > abs(mean) else "a weaker"
    return f"{how} weight on `{text}` ({own:+.2g}; the mean is {mean:+.2g})"


def _listed(clauses: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(clauses[:-1]), *clauses[-1:]]))
