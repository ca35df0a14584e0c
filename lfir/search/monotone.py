"""Keeps an action's score rising, or falling, with a column's present value.

A sum of rules is monotone if each rule is. So a rule that moves one way with the column has its
weight's sign fixed, and one that can move both ways is barred.
"""

from collections.abc import Collection, Iterator, Mapping

from lfir.logic import formula as f
from lfir.logic.formula import Formula, Ramp, Rule
from lfir.logic.predicates import Fact
from lfir.logic.terms import EITHER_WAY, Term


class Monotone(Mapping[Rule, int]):
    """The sign that each rule's weight must have. Iterating gives only the user's own marks.

    Actions without a wish of their own must move the other way, so that the chance follows the
    score.

    Args:
        wishes: By column, 1 or -1 for each action that must rise or fall with it.
        tests: The named tests.
        marks: The signs that the user gave to rules.
        broad: The heads that bear on every action, such as `choose`.
    """

    def __init__(
        self,
        wishes: Mapping[str, Mapping[str, int]],
        tests: Mapping[str, Formula],
        marks: Mapping[Rule, int],
        broad: Collection[str] = (f.ANY_ACTION.name,),
    ) -> None:
        self._wishes = wishes
        self._tests = tests
        self._marks = marks
        self._broad = set(broad)

    def __getitem__(self, rule: Rule) -> int:
        return min(self._signs(rule), default=0)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._marks)

    def __len__(self) -> int:
        return len(self._marks)

    def bars(self, rule: Rule) -> bool:
        """Whether no weight but 0 would keep the scores monotone."""
        return len(self._signs(rule)) > 1

    def _signs(self, rule: Rule) -> set[int]:
        signs = {self._marks.get(rule, 0)} - {0}
        for column, wishes in self._wishes.items():
            wanted: Collection[int] = {-x for x in wishes.values()}
            if rule.action.name in wishes:
                wanted = {wishes[rule.action.name]}
            elif self._broad.intersection([rule.action.name, *wishes]):
                wanted = EITHER_WAY  # One of the two bears on every action.
            signs |= {way * wish for way in self._of_rule(rule, column) for wish in wanted}
        return signs

    def _of_rule(self, rule: Rule, column: str) -> set[int]:
        """The ways in which the rule's value can move as the column rises."""
        ways = self._of_formula(rule.body, column)
        if not rule.scale:
            return ways
        along = self._of_term(rule.scale.quantity, column)
        if isinstance(rule.scale, Ramp):
            return ways | {x if rule.scale.end > rule.scale.start else -x for x in along}
        return EITHER_WAY if ways else along  # A slope's factor may have either sign.

    def _of_formula(self, formula: Formula, column: str) -> set[int]:
        return {
            -way if literal.negated else way
            for literal in f.literals(formula)
            for way in self._of_term(literal.predicate, column)
        }

    def _of_term(self, term: Term, column: str) -> set[int]:
        if isinstance(term, Fact) and term.name in self._tests:
            return self._of_formula(self._tests[term.name], column)
        return term.directions(column) if column in term.present_names else set()
