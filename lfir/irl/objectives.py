"""The swappable objective for policy rules."""

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.transitions import Simulation
from lfir.irl.problem import Observed, Problem
from lfir.logic.formula import ANY_ACTION, Action, Rule


def observed(data: Demonstrations, decision: int) -> Observed:
    return Observed(data.states, data.decisions[decision].options, data.counts(decision))


def ruled_actions(data: Demonstrations, decision: int) -> tuple[list[Action], list[Rule]]:
    """The actions worth rules, and the intercepts.

    A softmax ignores a shift of all logits, so one action needs no intercept; and between two
    plain actions, a rule for one is a rule against the other.
    """
    made = data.decisions[decision]
    actions = made.options.actions
    taken = np.bincount(made.options.kind[made.chosen], data.weight, len(actions))
    reference = actions[0 if made.binary else int(taken.argmax())]
    legal = [action for action in actions if len(made.options.groundings[action].where)]
    others = [action for action in legal if action != reference]
    plain_pair = len(actions) == 2 and not any(action.arity for action in actions)
    heads = others if plain_pair else legal
    shared = [ANY_ACTION] * (made.options.alternatives and ANY_ACTION not in heads)
    return heads + shared, [Rule(action) for action in others]


class Likelihood:
    """Maximum likelihood of the demonstrated actions.

    Args:
        l2: The least ridge strength on a rule's weight. A discovered rule gets more, as estimated
            from the data. With 0, no weight is shrunk.
    """

    def __init__(self, l2: float = 0.05) -> None:
        if l2 < 0:
            raise ValueError("l2 must be 0 or more")
        self.l2 = l2

    def problem(
        self, data: Demonstrations, decision: int, simulation: Simulation | None
    ) -> Problem:
        """Bind the objective to one decision's data."""
        return Problem(observed(data, decision), *ruled_actions(data, decision), self.l2)
