"""Finds the expert's discount together with the reward rules that suit it.

Rules that were found at a wrong discount make up for it, and their profile then peaks there.
"""

from collections.abc import Callable
from random import Random

from lfir.choice.problem import EXACT, Fit
from lfir.irl.discount import Discount, estimate_discount
from lfir.irl.reward import RewardProblem
from lfir.search.search import Search, Weighted

_TRIED = (0.5, 0.9, 0.99)  # Horizons of 2, 10 and 100 steps.
_ROUNDS = 3


def searched_discount(
    problem: RewardProblem, fit: Fit, search_for: Callable[[RewardProblem], Search], seed: int
) -> Discount:
    """Search on from a fit's rules at some other discounts, and last at the best of them all."""
    scores: dict[Fit, float] = {}

    def offer(search: Search, rules: Weighted) -> None:
        found = search.problem.converge([*rules], [*rules.values()])
        scores[found] = search.selector.settled_score(found)

    def search_at(discount: float) -> None:
        search = search_for(problem.at(discount))
        best = max(scores, key=scores.__getitem__)
        search.current = dict.fromkeys(search.problem.intercepts, 0.0) | best.weighted
        search.archive = [*{rule: None for found in scores for rule in found.rules}]
        search.run(_ROUNDS, Random(seed))
        offer(search, search.best)

    def estimate() -> Discount:
        best = max(scores, key=scores.__getitem__)
        return estimate_discount(problem, problem.converge(best.rules, best.weights, EXACT))

    offer(search_for(problem), fit.weighted)
    for discount in _TRIED:
        if discount != problem.discount:
            search_at(discount)
    search_at(estimate().estimate)
    return estimate()
