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
    searches = [search_for(problem)]
    searches[0].best = fit.weighted
    searches[0].best_score = searches[0].selector.settled_score(fit)

    def best() -> Weighted:
        return max(searches, key=lambda search: search.best_score).best

    def search_at(discount: float) -> None:
        search = search_for(problem.at(discount))
        search.current = dict.fromkeys(search.problem.intercepts, 0.0) | best()
        search.archive = [*{rule: None for x in searches for rule in x.best}]
        search.run(_ROUNDS, Random(seed))
        searches.append(search)

    def estimate() -> Discount:
        rules = best()
        return estimate_discount(problem, problem.converge([*rules], [*rules.values()], EXACT))

    for discount in _TRIED:
        if discount != problem.discount:
            search_at(discount)
    search_at(estimate().estimate)
    return estimate()
