"""How people differ, in words and as a table. It never describes a single person."""

from typing import NamedTuple

import numpy as np

from lfir.choice.kinds import Kinds
from lfir.choice.own import Own, Spread
from lfir.choice.population import Population
from lfir.choice.traits import Traits
from lfir.logic.formula import Rule
from lfir.logic.printing import short_text
from lfir.search.findings import Conclusion

_NAMED = 3  # Rules in one sentence.
_MINOR = 0.3  # A rule that stands out less than this, relative to the first, is not named.


class Portrait(NamedTuple):
    """One kind or trait: its share, a sentence, and its number for each rule that differs."""

    name: str
    share: float
    sentence: str
    numbers: list[float]


class People(NamedTuple):
    """How people differ.

    Attributes:
        spreads: For each rule: its text, its mean weight, the standard deviation between people,
            and how much a unit of it matters to a choice.
        ranges: By its text, how far they do on each rule where each has a weight of their own.
        differing: The texts of the rules on which the kinds or traits differ.
        portraits: The kinds or traits.
        kinds: Whether those are kinds.
    """

    spreads: list[tuple[str, float, float, float]]
    ranges: dict[str, str]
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
    texts = {rule.rule: short_text(rule.rule, model.definitions) for rule in model.rules}
    spreads = (population.own_weights() or Own({})).spreads
    sizes = [
        (texts[x.rule], x.weight, _deviation(population, x.rule), conclusion.sizes.get(x.rule, 1.0))
        for x in model.rules
    ]
    ranges = {
        texts[x.rule]: _range(x.weight, spreads[x.rule]) for x in model.rules if x.rule in spreads
    }
    if not isinstance(population, Kinds | Traits):
        return People(sizes, ranges, [], [], kinds)
    differing = [rule for rule in model.rules if rule.rule in population.deviations]
    names = population.named(np.array(population.shares))
    portraits = []
    for number, (name, share) in enumerate(zip(names, population.shares, strict=True)):
        moves = np.array([population.deviations[rule.rule][number] for rule in differing])
        effects = abs(moves) * [conclusion.sizes.get(rule.rule, 1.0) for rule in differing]
        named = [i for i in np.argsort(-effects)[:_NAMED] if effects[i] >= _MINOR * effects.max()]
        clauses = [_clause(texts[differing[i].rule], differing[i].weight, moves[i]) for i in named]
        who = (
            f"{name.capitalize()} ({share:.0%} of people) has"
            if kinds
            else f"{name.capitalize()} ({share:.0%} of the differences): someone at +1 has"
        )
        if isinstance(population, Kinds) and population.names:
            clauses = ["the rules that you wrote for it"]
        numbers = moves + kinds * np.array([rule.weight for rule in differing])
        sentence = f"{who} {_listed(clauses) or 'the mean weights'}."
        portraits.append(Portrait(name, share, sentence, numbers.tolist()))
    return People(sizes, ranges, [texts[rule.rule] for rule in differing], portraits, kinds)


def _deviation(population: Population, rule: Rule) -> float:
    """The standard deviation of a rule's weight between people."""
    own = (population.own_weights() or Own({})).spreads.get(rule, Spread())
    variance = own.lasting**2 + own.drifting**2
    if isinstance(population, Kinds | Traits) and rule in population.deviations:
        shares = population.shares if isinstance(population, Kinds) else 1.0  # A trait's is 1.
        variance += np.sum(np.square(population.deviations[rule]) * shares)
    return float(np.sqrt(variance))


def _range(mean: float, spread: Spread) -> str:
    size = float(np.hypot(spread.lasting, spread.drifting))
    words = f"two in three people have a weight from {mean - size:+.3g} to {mean + size:+.3g}."
    if spread.drifting:
        what = "Part of a person's difference" if spread.lasting else "A person's difference"
        words += f" {what} from the mean drifts, with a half-life of {spread.half_life:.0f} steps."
    return words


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
