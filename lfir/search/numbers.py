"""The final values of the numbers inside policy rules: the user's `?`, and the search's rates."""

from collections.abc import Sequence

from lfir.choice.inner import Tuning, described
from lfir.choice.problem import Fit, Problem
from lfir.choice.ranges import guessed
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.parameters import OF_MEMORY, Parameter, parameters
from lfir.logic.parsing import Line
from lfir.logic.states import States
from lfir.logic.weighted import Fitted

_PRECISE = 0.01  # Nats.
_PASSES = 5
_STEPS = 3  # In each pass; then the filter runs again.


def _free(lines: Sequence[Line]) -> list[Parameter]:
    return list(dict.fromkeys(x for line in lines for x in line.free))


def _renewed(
    lines: Sequence[Line], rules: dict[Rule, Rule], free: dict[Parameter, Parameter]
) -> list[Line]:
    return [
        line._replace(
            rule=rules.get(line.rule, line.rule), free=tuple(free.get(x, x) for x in line.free)
        )
        for line in lines
    ]


def with_guesses(lines: Sequence[Line], states: States) -> list[Line]:
    """The user's rules with a first guess for each `?`."""
    written = [line.rule for line in lines]
    rules, free = guessed(written, states)
    return _renewed(
        lines, dict(zip(written, rules, strict=True)), dict(zip(_free(lines), free, strict=True))
    )


def refined(
    problem: Problem, fit: Fit, lines: Sequence[Line], settle: bool, anywhere: bool = False
) -> tuple[Fit, list[Line]]:
    """A fit with its best rates and free numbers, and the user's lines with those numbers.

    Args:
        problem: The steps.
        fit: Converged.
        lines: The user's rules. Of a pinned one, only the free numbers move.
        settle: Whether to estimate again how people differ, once the numbers have moved.
        anywhere: Whether a free threshold may be far from its place.
    """
    asked = _free([line for line in lines if line.rule in fit.rules])
    found = [x for x in _discovered(problem, fit) if x.kind in OF_MEMORY]
    if not (free := list(dict.fromkeys([*asked, *found]))):
        return fit, list(lines)
    tuning = Tuning(problem, fit, free)
    for _ in range(_PASSES):
        before = tuning.fit
        tuning.climb(_PRECISE, _STEPS)
        tuning.place_thresholds(anywhere)
        if tuning.fit is before:
            break
        again = problem.converge(tuning.fit.rules, tuning.fit.weights)
        tuning.fit = problem.settle(again) if settle else again
    tuning.round()
    tuning.fit = problem.converge(tuning.fit.rules, tuning.fit.weights)
    rules = dict(zip(fit.rules, tuning.fit.rules, strict=True))
    return tuning.fit, _renewed(lines, rules, dict(zip(free, tuning.free, strict=True)))


def _discovered(problem: Problem, fit: Fit) -> list[Parameter]:
    fixed = parameters(rule for rule in fit.rules if rule in problem.pinned)
    return [x for x in parameters(fit.rules) if x not in fixed]


def with_intervals(
    problem: Problem, fit: Fit, lines: Sequence[Line], group: Array
) -> tuple[dict[Rule, tuple[Fitted, ...]], Array | None]:
    """By rule, its fitted numbers; and (K,) the weights' errors with the doubt about those."""
    asked = {line.rule: line.free for line in lines if line.rule in fit.rules}
    free = list(
        dict.fromkeys([*(x for some in asked.values() for x in some), *_discovered(problem, fit)])
    )
    if not free:
        return {}, None
    errors, bounds = Tuning(problem, fit, free).intervals(group)
    known = dict(zip(free, map(described, free, bounds), strict=True))
    own = {rule: dict.fromkeys([*asked.get(rule, ()), *parameters([rule])]) for rule in fit.rules}
    return {rule: tuple(known[x] for x in own[rule] if x in known) for rule in own}, errors
