"""Reads PDDL with unified-planning, and refuses by name whatever lies beyond STRIPS."""

import warnings
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any, NoReturn

from lfir.errors import InputError
from lfir.logic.formula import MAX_ACTION_ARITY, MAX_FACT_ARITY
from lfir.sources.pddl.strips import Atom, Operator, Problem, type_test

ANY_TYPE = "object"
_TOTAL_COST = "total-cost"
_BEYOND_STRIPS = {
    ":derived": "derived predicates",
    ":durative-action": "durative actions",
    "(:process": "processes",
    "(:event": "events",
    "(:task": "hierarchical tasks",
    "(:constraints": "constraints",
    ":observe": "sensing actions",
    "(either ": "either types",
    "(preference ": "preferences",
}
_CONDITIONS = {
    "OR": "disjunctive conditions (or)",
    "IMPLIES": "disjunctive conditions (imply)",
    "AND": "disjunctive conditions (not and)",
    "EXISTS": "existential conditions (exists)",
    "FORALL": "universal conditions (forall)",
    "EQUALS": "equality (=)",
}


def _read(domain: str, problem: str | None) -> Any:
    from unified_planning.environment import get_environment
    from unified_planning.io import PDDLReader

    environment = get_environment()  # The reader mixes this one up with any other.
    strict = environment.error_used_name
    environment.error_used_name = False  # PDDL lets an action share a predicate's name.
    try:
        with warnings.catch_warnings(action="ignore"):
            return PDDLReader().parse_problem_string(domain, problem)
    finally:
        environment.error_used_name = strict


def parse(domain: str, problem: str | None, source: object) -> Problem:
    """A problem from the text of two files; without the second, one with no facts or goal.

    `source` names the file that is blamed for a fault, so check the domain alone first.
    """
    if not find_spec("unified_planning"):
        raise InputError("Reading PDDL needs an extra. Run: pip install 'lfir[pddl]'")
    code = " ".join(x.partition(";")[0] for x in (problem or domain).lower().splitlines())
    for keyword, feature in _BEYOND_STRIPS.items():
        if keyword in code:
            _refuse(source, feature)
    try:
        parsed = _read(domain, problem)
    except Exception as error:  # The library raises many kinds, assertions among them.
        reason = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{source} is not valid PDDL: {reason}. Correct it there.") from error
    return _Converter(parsed, source).problem()


def _refuse(place: object, feature: str) -> NoReturn:
    raise InputError(
        f"{place} uses {feature}, which lfir does not read. Rewrite it in STRIPS with types, "
        "constants, negative preconditions and action costs."
    )


class _Converter:
    def __init__(self, parsed: Any, source: object) -> None:
        self.parsed = parsed
        self.source = source
        self.number = {item.name: index for index, item in enumerate(parsed.all_objects)}
        self.costs = None
        for metric in parsed.quality_metrics:
            if metric.is_minimize_action_costs():
                self.costs = metric
            elif not metric.is_minimize_sequential_plan_length():
                _refuse(
                    source, "a metric other than (minimize (total-cost)) from a total-cost of 0"
                )
        if parsed.timed_effects:
            _refuse(source, "timed initial literals")

    def problem(self) -> Problem:
        parsed = self.parsed
        predicates = {x.name: x.arity for x in parsed.fluents if x.type.is_bool_type()}
        for name, arity in predicates.items():
            self._check_arity(f"the predicate {name}", arity, MAX_FACT_ARITY)
        initial: set[Atom] = set()
        for number, item in enumerate(parsed.all_objects):
            types = [ANY_TYPE, *(kind.name for kind in item.type.ancestors)]
            initial |= {(type_test(name), (number,)) for name in types}
        amounts = {}
        for node, value in parsed.explicit_initial_values.items():
            if value.is_true():
                initial.add(_atom(node, self.number))
            elif not value.is_bool_constant():
                amounts[_atom(node, self.number)] = float(value.constant_value())
        goals = [x for goal in parsed.goals for x in _literals(goal, f"{self.source}: the goal")]
        return Problem(
            predicates,
            [kind.name for kind in parsed.user_types if kind.name != ANY_TYPE],
            [self._operator(action) for action in parsed.actions],
            list(self.number),
            frozenset(initial),
            frozenset(_atom(node, self.number) for node, negated in goals if not negated),
            frozenset(_atom(node, self.number) for node, negated in goals if negated),
            amounts,
        )

    def _check_arity(self, what: str, arity: int, most: int) -> None:
        if arity > most:
            raise InputError(
                f"{self.source}: {what} has {arity} parameters, and the limit is {most}. Split it."
            )

    def _operator(self, action: Any) -> Operator:
        place = f"{self.source}: the action {action.name}"
        parameters = tuple(f"?{parameter.name}" for parameter in action.parameters)
        self._check_arity(f"the action {action.name}", len(parameters), MAX_ACTION_ARITY)
        tests = [x for condition in action.preconditions for x in _literals(condition, place)]
        changes = []
        for effect in action.effects:
            if effect.is_conditional():
                _refuse(place, "conditional effects (when)")
            if effect.is_forall():
                _refuse(place, "universal effects (forall)")
            if effect.value.is_bool_constant():
                changes.append((effect.fluent, effect.value.is_false()))
            elif not effect.is_increase() or effect.fluent.fluent().name != _TOTAL_COST:
                _refuse(place, "numeric fluents")
        price = self.costs.get_action_cost(action) if self.costs else None
        if price is not None and not (price.is_constant() or price.is_fluent_exp()):
            _refuse(place, "arithmetic in a cost")
        nodes = [node for node, _ in tests + changes] + ([] if price is None else [price])
        named = dict.fromkeys(str(x) for node in nodes for x in node.args if x.is_object_exp())
        slots = {name: slot for slot, name in enumerate([*parameters, *named])}
        cost: float | Atom = 0.0 if self.costs else 1.0
        if price is not None:
            cost = float(price.constant_value()) if price.is_constant() else _atom(price, slots)

        def atoms(literals: list[tuple[Any, bool]], wanted: bool) -> tuple[Atom, ...]:
            return tuple(_atom(node, slots) for node, negated in literals if negated != wanted)

        types = tuple((type_test(x.type.name), (i,)) for i, x in enumerate(action.parameters))
        return Operator(
            action.name,
            parameters,
            tuple(self.number[name] for name in named),
            types + atoms(tests, True),
            atoms(tests, False),
            atoms(changes, True),
            atoms(changes, False),
            cost,
        )


def _literals(node: Any, place: str, negated: bool = False) -> Iterator[tuple[Any, bool]]:
    """The atoms of a conjunction, each with whether it is negated."""
    if node.is_not():
        yield from _literals(node.arg(0), place, not negated)
    elif node.is_and() and not negated:
        for part in node.args:
            yield from _literals(part, place)
    elif node.is_fluent_exp():
        yield node, negated
    elif negated or not node.is_true():
        _refuse(place, _CONDITIONS.get(node.node_type.name, "numeric conditions"))


def _atom(node: Any, numbers: Mapping[str, int]) -> Atom:
    names = (f"?{x}" if x.is_parameter_exp() else str(x) for x in node.args)
    return node.fluent().name, tuple(numbers[name] for name in names)
