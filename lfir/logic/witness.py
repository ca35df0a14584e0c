"""The facts and objects that make a formula true at one step."""

from collections.abc import Callable, Sequence

from lfir.logic import formula as f
from lfir.logic.formula import Formula, Junction, Literal, Predicate
from lfir.logic.packed import Array, States, evaluate
from lfir.logic.printing import formula_text, literal_text

_LISTED = 6


class Witness:
    """Looks truth values up step by step.

    Args:
        states: Where formulas are evaluated.
        value: Gives a table test's actual value at a step, as text, or "".
    """

    def __init__(self, states: States, value: Callable[[Predicate, int], str]) -> None:
        self.states, self.value = states, value
        self._truths: dict[Formula, Array] = {}

    def holds(self, formula: Formula, step: int, objects: Sequence[int]) -> bool:
        if formula not in self._truths:
            self._truths[formula] = evaluate(formula, self.states, self._truths)
        truth = self._truths[formula]
        word = truth[objects[0] % truth.shape[0], objects[1] % truth.shape[1], step >> 6]
        return bool(int(word) >> (step & 63) & 1)

    def because(
        self, formula: Formula, step: int, objects: Sequence[int], names: Sequence[str]
    ) -> list[str]:
        """Ground facts that suffice for `formula`, which must hold with `objects` in its slots."""
        if isinstance(formula, Literal):
            if formula.is_identity:
                return []  # That an object is itself, or not another, goes without saying.
            fact = literal_text(formula, [names[index] for index in objects] if names else (), str)
            actual = self.value(formula.predicate, step)
            return [f"{fact} [{actual}]" if actual else fact]
        if isinstance(formula, Junction):
            true = [part for part in formula.parts if self.holds(part, step, objects)]
            needed = true if formula.op == "and" else true[:1]
            return [fact for part in needed for fact in self.because(part, step, objects, names)]
        bindings = [
            (other, objects[1]) if formula.var == 0 else (objects[0], other)
            for other in range(len(names))
        ]
        if formula.op == "exists":
            found = next(b for b in bindings if self.holds(formula.body, step, b))
            return self.because(formula.body, step, found, names)
        guard, _ = f.split_guard(formula)
        covered = [
            names[b[formula.var]] for b in bindings if not guard or self.holds(guard, step, b)
        ]
        listed = ", ".join(covered[:_LISTED]) + ", ..." * (len(covered) > _LISTED)
        text = formula_text(
            formula, names=(names[objects[0]], names[objects[1]]) if names else ("X", "Y")
        )
        return [f"{text} [{f'checked for {listed}' if covered else 'no such object'}]"]
