"""Whether rules about ordered levels should keep to that order."""

from collections.abc import Callable, Collection

from lfir.data.demonstrations import Options
from lfir.logic.formula import Action
from lfir.search.search import Search

_OFFERED = 150


def single_levels(options: Options) -> list[Action]:
    """The heads that rules along the order do without. None at all keeps its own."""
    values = zip(*(levels.values for levels in options.levels), strict=True)
    return [action for action, own in zip(options.actions, values, strict=True) if any(own)]


def order_is_better(search: Callable[[Collection[Action]], Search], options: Options) -> bool:
    """Whether a few rules about more or less score higher than as many about single levels.

    Enough rules about single levels can say all that the order does, and a long log would pay for
    them, but they would be harder to read. `search` gives a new search without some heads.
    """
    scores = []
    for barred in (options.actions, options.graded):
        trial = search(barred)
        fit = trial.problem.converge(list(trial.current), list(trial.current.values()))
        offered = [*trial.proposer.main_effects(fit, _OFFERED), *trial.proposer.simple_rules()]
        fit = trial.selector.add(fit, list(dict.fromkeys(offered)))
        used = any(rule.action in options.graded for rule in fit.rules)
        scores.append((trial.selector.score(fit), used))
    (ordered, used), (single, _) = scores
    return used and ordered > single
