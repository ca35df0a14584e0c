"""How much less a group's steps say than as many independent ones would.

People have leanings of their own. A test that is fixed per person then gains likelihood by chance
as if there were one observation per person, not one per step. Its score has variance larger than
the model says, by the design effect (Moulton's factor)

    1 + rho * (sum_g X_g^2 / sum_t x_t^2 - 1),

where x is the test less its mean, X_g the sum of x in group g, and rho the correlation between the
residuals of two steps of one group. For a test that is fixed in groups of m steps this is
1 + rho (m - 1); for one that varies freely it is 1.
"""

from collections.abc import Collection

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.logic.packed import Array, unpack
from lfir.logic.terms import Predicate, Quantity, Term

_NEGLIGIBLE = 0.1


class Dependence:
    """The design effects for one decision.

    Args:
        data: The steps, none of them merged.
        decision: Which decision.
        exempt: Names of the choices. A test of a person's earlier choices does not correlate with
            their leanings by chance.
        place: (P,) for each option, the option that stands for it in the search, if steps were
            merged.

    Attributes:
        groups: How many there are.
        correlation: rho.
    """

    def __init__(
        self,
        data: Demonstrations,
        decision: int,
        exempt: Collection[str],
        place: Array | None = None,
    ) -> None:
        self.data = data
        self.exempt = set(exempt)
        self.correlation = 0.0
        self._decision = decision
        self._place = place
        self._group = np.unique(data.group, return_inverse=True)[1]
        self.groups = int(self._group.max()) + 1
        self._clustering: dict[Term, float] = {}

    def update(self, policy: Array) -> bool:
        """Estimate rho from the residuals under a policy (P,). Returns whether it changed."""
        made = self.data.decisions[self._decision]
        options = made.options
        p = policy if self._place is None else policy[self._place]
        cell = options.step.astype(np.int64) * len(options.actions) + options.kind
        cells, first, number = np.unique(cell, return_index=True, return_inverse=True)
        chance = np.bincount(number, p).clip(0, 1)  # Of each action at each step.
        residual = np.bincount(number[made.chosen], minlength=len(cells)) - chance
        step = options.step[first]
        owner = self._group[step] * len(options.actions) + options.kind[first]
        weight = self.data.weight[step]

        def over_pairs(values: Array) -> float:
            return float(
                (np.bincount(owner, weight * values) ** 2).sum() - (weight * values**2).sum()
            )

        possible = over_pairs(np.sqrt(chance * (1 - chance)))
        found = over_pairs(residual) / possible if possible > 1e-6 and self.groups > 1 else 0.0
        sizes = np.bincount(self._group, self.data.weight)
        if found * (sizes @ sizes / sizes.sum() - 1) < _NEGLIGIBLE:
            found = 0.0
        changed = min(found, 1.0) != self.correlation
        self.correlation = min(found, 1.0)
        return changed

    def design_effect(self, term: Term) -> float:
        """At least 1."""
        if not self.correlation or not self.exempt.isdisjoint(term.names):
            return 1.0
        if term not in self._clustering:
            self._clustering[term] = self._cluster(term)
        return 1 + self.correlation * max(self._clustering[term] - 1, 0)

    def _cluster(self, term: Term) -> float:
        """sum_g X_g^2 / sum_t x_t^2, pooled over the alternatives if the test is about one."""
        states = self.data.states
        if isinstance(term, Quantity):
            values = states.values(term)
        else:
            assert isinstance(term, Predicate)
            truth = states.truth(term)
            if truth.ndim > 1 and not self.data.decisions[self._decision].options.alternatives:
                return 1.0  # An object's number means nothing from one step to the next.
            values = unpack(truth, states.steps)
        if values.ndim > 2:
            return 1.0
        x = np.atleast_2d(values).astype(float)
        weight = self.data.weight * ~np.isnan(x)
        if values.ndim == 2:  # Only differences between the alternatives of a step matter.
            weight = weight * unpack(states.present, states.steps)
            x = np.nan_to_num(x) - _mean(x, weight, 0)
        x = np.nan_to_num(x) - _mean(x, weight, 1)
        between = sum((np.bincount(self._group, row) ** 2).sum() for row in weight * x)
        return float(between / max((weight * x**2).sum(), 1e-300))


def _mean(values: Array, weight: Array, axis: int) -> Array:
    total = (np.nan_to_num(values) * weight).sum(axis, keepdims=True)
    return total / np.maximum(weight.sum(axis, keepdims=True), 1e-300)
