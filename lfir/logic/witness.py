"""The facts and objects that make a formula true at one step."""

from collections.abc import Sequence

import numpy as np

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Formula, Junction, Literal, Scale
from lfir.logic.packed import Array
from lfir.logic.printing import formula_text, ground_text, number_text, quantity_text
from lfir.logic.states import States, evaluate, holds
from lfir.logic.terms import Quantity

_LISTED = 6


class Witness:
    """Looks truth values up step by step."""

    def __init__(self, states: States) -> None:
        self.states = states
        self._truths: dict[Formula, Array] = {}

    def holds(self, formula: Formula, step: int, objects: Sequence[int]) -> bool:
        if isinstance(formula, Junction):
            found = (self.holds(part, step, objects) for part in formula.parts)
            return all(found) if formula.op == "and" else any(found)
        if not f.is_pairwise(formula):
            return bool(holds(formula, self.states, np.array([step]), _slots(objects))[0])
        key = f.compact(formula)
        if key not in self._truths:
            self._truths[key] = evaluate(key, self.states, self._truths)
        first, second, *_ = *(objects[slot] for slot in f.free_slots(formula)), 0, 0
        word = self._truths[key][first, second, step >> 6]
        return bool(int(word) >> int(step & 63) & 1)

    def _value(
        self, quantity: Quantity, args: Sequence[int], step: int, objects: Sequence[int]
    ) -> str:
        value = self.states.values_at(quantity, args, np.array([step]), _slots(objects))[0]
        if np.isnan(value):
            return "not measured"
        if labels := self.states.labels(quantity):
            return labels.names[int(value)]
        return number_text(float(f"{value:.4g}") if quantity.derived else value)

    def amount(self, scale: Scale, step: int, objects: Sequence[int], names: Sequence[str]) -> str:
        """The quantity that scales a rule, with its value."""
        text = quantity_text(scale.quantity, [names[objects[slot]] for slot in scale.args])
        return f"{text} [{self._value(scale.quantity, scale.args, step, objects)}]"

    def because(
        self, formula: Formula, step: int, objects: Sequence[int], names: Sequence[str]
    ) -> list[str]:
        """Ground facts that suffice for `formula`, which must hold with `objects` in its slots."""
        if isinstance(formula, Literal):
            if isinstance(formula.predicate, p.Identity):
                return []  # That an object is itself, or not another, goes without saying.
            fact = ground_text(formula, [names[index] for index in objects] if names else ())
            if shown := formula.predicate.shown:
                return [f"{fact} [{self._value(shown, formula.args, step, objects)}]"]
            return [fact]
        if isinstance(formula, Junction):
            true = [part for part in formula.parts if self.holds(part, step, objects)]
            needed = true if formula.op == "and" else true[:1]
            return [fact for part in needed for fact in self.because(part, step, objects, names)]
        bindings = [
            (*objects[: formula.var], other, *objects[formula.var + 1 :])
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
            formula, names=[names[index] for index in objects] if names else ("X", "Y")
        )
        return [f"{text} [{f'checked for {listed}' if covered else 'no such object'}]"]


def _slots(objects: Sequence[int]) -> list[Array]:
    """One option's objects, as `states` takes those of many."""
    return [np.array([index]) for index in objects]
