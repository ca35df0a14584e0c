"""Proposes learned values, and other ways to sum up the past."""

from collections.abc import Sequence
from random import Random

from lfir.choice.problem import Fit
from lfir.logic.formula import Action, Rule, Slope
from lfir.logic.predicates import Count, Fading, Learned, Share
from lfir.logic.terms import Quantity
from lfir.search.chance import some
from lfir.search.scaling import ScaleScreen

Scored = list[tuple[float, Rule]]
_LEADERS = 3


def _sums_the_past(rule: Rule) -> bool:
    return bool(rule.scale and isinstance(rule.scale.quantity, Count | Fading | Share | Learned))


class Pasts:
    """Screens coarse forms. Their rates and half-lives are fitted once one has been taken."""

    def __init__(self, screen: ScaleScreen) -> None:
        self.screen = screen
        self.vocabulary = screen.cost.vocabulary

    def learned(self, fit: Fit, heads: Sequence[Action], most: int, rng: Random) -> Scored:
        """For each head, what its action has brought so far, of each outcome."""
        seeds = [(head, x) for head in heads for x in self.vocabulary.learned(head)]
        return [
            entry
            for head, value in some(seeds, most, rng)
            for entry in self.screen.best(fit, Rule(head), [Slope(value, (0, 1)[: value.arity])])
        ]

    def variants(self, quantity: Quantity, most: int, rng: Random) -> list[Quantity]:
        """Some with another memory, and some of a wider or narrower test."""
        kinds = self.vocabulary.remembered(quantity), self.vocabulary.retested(quantity)
        return [other for kind in kinds for other in some(kind, most, rng)]

    def refined(self, fit: Fit, found: Scored, most: int, rng: Random) -> Scored:
        """The variants of the best rules so far, twice over."""
        everything: Scored = []
        seen = {rule.scale.quantity for _, rule in found if rule.scale}
        parents = some([rule for rule in fit.rules if _sums_the_past(rule)], 1, rng)
        for _ in range(2):
            leaders = [x for _, x in sorted(found, key=lambda x: -x[0]) if _sums_the_past(x)]
            found = []
            for parent in [*parents, *leaders[:_LEADERS]]:
                assert parent.scale
                others = self.variants(parent.scale.quantity, most, rng)
                slopes = [Slope(x, parent.scale.args) for x in others if x not in seen]
                seen.update(others)
                found += self.screen.best(fit, parent._replace(scale=None), slopes)
            everything += found
            parents = []
        return everything
