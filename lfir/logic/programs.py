"""Formulas flattened into postfix programs for the compiled kernel."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lfir.logic import kernel
from lfir.logic.formula import Formula, Junction, Literal
from lfir.logic.packed import ONES, Array
from lfir.logic.states import States
from lfir.logic.terms import Predicate

_QUANTIFIERS = {"exists": kernel.EXISTS_0, "forall": kernel.FORALL_0}
_PROGRAMS_PER_THREAD = 64


class Programs:
    """A batch of formulas, ready to be evaluated on some states."""

    def __init__(self, formulas: Sequence[Formula], states: States) -> None:
        self.states = states
        self._blocks = [states.present, np.full((1, states.words), ONES)]
        self._rows = states.objects + 1
        self._first_row: dict[Predicate, int] = {}
        self._operand: dict[Literal, int] = {}
        self._operands = [(states.objects, 0, 0, 0), (states.objects, 0, 0, -1)]  # true, false
        code: list[int] = []
        bounds = [0]
        for formula in formulas:
            self._emit(formula, code)
            bounds.append(len(code))
        self.code = np.array(code, np.int64)
        self.bounds = np.array(bounds)

    def _emit(self, formula: Formula, code: list[int]) -> None:
        if isinstance(formula, Literal):
            code.append(self._operand.get(formula) or self._add(formula))
        elif isinstance(formula, Junction):
            if not formula.parts:
                code.append(int(formula.op == "or"))
                return
            op = kernel.AND if formula.op == "and" else kernel.OR
            self._emit(formula.parts[-1], code)  # The deepest part first keeps the stack low.
            for part in formula.parts[-2::-1]:
                self._emit(part, code)
                code.append(op)
        else:
            self._emit(formula.body, code)
            code.append(_QUANTIFIERS[formula.op] - formula.var)

    def _add(self, literal: Literal) -> int:
        if literal.predicate not in self._first_row:
            block = self.states.truth(literal.predicate).reshape(-1, self.states.words)
            self._first_row[literal.predicate] = self._rows
            self._blocks.append(block)
            self._rows += len(block)
        strides = [0, 0]
        for position, slot in enumerate(reversed(literal.args)):
            strides[slot] += self.states.objects**position
        self._operand[literal] = len(self._operands)
        row = self._first_row[literal.predicate]
        self._operands.append((row, strides[0], strides[1], -literal.negated))
        return self._operand[literal]

    def _stack_depth(self) -> int:
        pushes = (self.code >= 0).astype(int) - np.isin(self.code, (kernel.AND, kernel.OR))
        finished = np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))
        return int((np.cumsum(pushes) - finished).max(initial=0))

    def sums(
        self,
        places: Array,
        legal: Array,
        chosen: Array,
        mass: Array,
        weight: Array,
        lift: float,
        threads: int = 1,
    ) -> Array:
        """The kernel's four sums for each formula; see `kernel.sum_programs`."""
        operands = np.array(self._operands, np.int64)
        n = self.states.objects
        buffer = n ** int(operands[:, 1:3].any(axis=0).sum())
        scratch = np.empty((2 * self._stack_depth() * buffer, self.states.words), np.uint64)
        shared = (self._rows, buffer, n, places, legal, chosen, mass, weight, float(lift))

        def run(bounds: Array) -> Array:
            memory = np.concatenate([*self._blocks, scratch]).ravel()
            return kernel.sum_programs(self.code, bounds, operands, memory, *shared)

        count = len(self.bounds) - 1
        threads = min(threads, count // _PROGRAMS_PER_THREAD)
        if threads <= 1:
            return run(self.bounds)
        cuts = np.linspace(0, count, threads + 1).astype(int)
        shares = [self.bounds[cuts[i] : cuts[i + 1] + 1] for i in range(threads)]
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(run, shares)))
