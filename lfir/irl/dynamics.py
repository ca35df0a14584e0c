"""How actions lead to next states: a matrix, or a regression for states that never repeat.

`T` maps values on states to their expectation after each option. Probability that a row lacks is
the chance that the episode ends there, after which the value is zero.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from lfir.data.demonstrations import Options
from lfir.logic.packed import Array

ENDED = -1


class Future(NamedTuple):
    """`F = discount * T (I - discount * policy * T)^-1`, from states (S, K) to options (P, K).

    `F c` is the discounted sum of a per-step quantity `c` over all steps after each option.
    """

    after: Callable[[Array], Array]
    transposed: Callable[[Array], Array]


class Dynamics(ABC):
    """Transitions. Estimated ones keep `halves`: the same estimate from each half of the data."""

    options: Options
    halves: "tuple[Dynamics, Dynamics] | None" = None

    @property
    @abstractmethod
    def cells(self) -> int:
        """How many numbers per action make up an expectation."""

    def error(self, values: Array) -> Array:
        """A draw of the sampling error in `expect(values)`."""
        assert self.halves
        return (self.halves[0].expect(values) - self.halves[1].expect(values)) / 2

    @abstractmethod
    def expect(self, values: Array) -> Array:
        """(P,) E[V(s')] after each option."""

    @abstractmethod
    def future(self, policy: Array, discount: float) -> Future:
        """Factorises once, as sweeps do not converge for a discount near 1."""


def with_halves(
    estimate: Callable[[Array, Array], Dynamics], taken: Array, reached: Array
) -> Dynamics:
    """Estimate from all transitions, and from alternate ones of each option."""
    dynamics = estimate(taken, reached)
    order = np.argsort(taken, kind="stable")
    first, second = (estimate(taken[some], reached[some]) for some in (order[::2], order[1::2]))
    dynamics.halves = first, second
    return dynamics


class MatrixDynamics(Dynamics):
    def __init__(self, options: Options, matrix: sparse.sparray) -> None:
        self.options = options
        self.matrix = sparse.csr_array(matrix)

    @property
    def cells(self) -> int:
        return self.options.steps

    def expect(self, values: Array) -> Array:
        return self.matrix @ values

    def future(self, policy: Array, discount: float) -> Future:
        chain = self.options.summing(policy) @ self.matrix
        factors = splu(sparse.csc_array(sparse.eye_array(self.options.steps) - discount * chain))
        return Future(
            lambda c: discount * (self.matrix @ factors.solve(np.asarray(c, float))),
            lambda u: discount * factors.solve(self.matrix.T @ u, "T"),
        )


class FittedDynamics(Dynamics):
    """Regresses the next state's value on a basis of this state, per action (as in LSTD).

    Where an action was never seen, a weak prior has it change nothing.

    Args:
        options: The options of the S states.
        basis: (S, D), with a constant first column.
        taken: The options whose outcome was seen.
        reached: The state that each led to, or `ENDED`.
    """

    _RIDGE = 0.01
    _STAYS = 0.1

    def __init__(self, options: Options, basis: Array, taken: Array, reached: Array) -> None:
        self.options = options
        self.basis = basis
        self._actions = len(options.actions)
        width = basis.shape[1]
        still = np.unique(options.step[taken])
        still = still[:: 1 + len(still) // 1000]
        imagined = self._STAYS * width / len(still) * basis[still]
        prior = imagined.T @ basis[still] + np.diag(np.r_[0, np.full(width - 1, self._RIDGE)])
        self._moves = []
        grams = []
        for kind in range(self._actions):
            mine = options.kind[taken] == kind
            before = basis[options.step[taken[mine]]]
            going = reached[mine] != ENDED
            grams.append(before.T @ before + prior)
            self._moves.append((np.r_[before[going], imagined], np.r_[reached[mine][going], still]))
        self._gram = linalg.block_diag(*grams)
        self._factors = linalg.lu_factor(self._gram)

    @property
    def cells(self) -> int:
        return self.basis.shape[1]

    def _landing(self, values: Array) -> Array:
        return np.concatenate([before.T @ values[reached] for before, reached in self._moves])

    def _predict(self, coefficients: Array) -> Array:
        by_action = coefficients.reshape(self._actions, self.basis.shape[1], -1)
        predicted = (self.basis @ by_action)[self.options.kind, self.options.step]
        return predicted if coefficients.ndim == 2 else predicted[:, 0]

    def _by_action(self, values: Array) -> Array:
        table = np.zeros((self.options.steps, self._actions))
        table[self.options.step, self.options.kind] = values
        return table

    def expect(self, values: Array) -> Array:
        return self._predict(linalg.lu_solve(self._factors, self._landing(values)))

    def future(self, policy: Array, discount: float) -> Future:
        table = self._by_action(policy)
        blocks = []
        for before, reached in self._moves:
            after = self.basis[reached]
            blocks.append([before.T @ (after * share[:, None]) for share in table[reached].T])
        factors = linalg.lu_factor(self._gram - discount * np.block(blocks))

        def transposed(u: Array) -> Array:
            pulled = linalg.lu_solve(factors, (self._by_action(u).T @ self.basis).ravel(), 1)
            parts = zip(self._moves, pulled.reshape(self._actions, -1), strict=True)
            size = self.options.steps
            return discount * np.sum([np.bincount(to, at @ c, size) for (at, to), c in parts], 0)

        return Future(
            lambda c: discount * self._predict(linalg.lu_solve(factors, self._landing(c))),
            transposed,
        )
