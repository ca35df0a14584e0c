"""The swappable objective for policy rules."""

from lfir.choice.problem import Problem, observed, ruled_actions
from lfir.data.demonstrations import Demonstrations
from lfir.data.transitions import Simulation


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
