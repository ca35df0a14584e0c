"""Reads a PDDL domain and problem, and refuses by name whatever lies beyond STRIPS."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from lfir.errors import InputError, nearest
from lfir.logic.formula import MAX_ACTION_ARITY, MAX_FACT_ARITY
from lfir.planning.pddl.forms import ANY_TYPE, VARIABLE, Form, definition
from lfir.planning.pddl.strips import EQUAL, Atom, Operator, Problem, type_test, value_test

_TOTAL_COST = "total-cost"
_SECTIONS = {
    "domain": (":requirements", ":types", ":constants", ":predicates", ":functions", ":action"),
    "problem": (":domain", ":requirements", ":objects", ":init", ":goal", ":metric", ":length"),
}
_ACTION_PARTS = (":parameters", ":precondition", ":effect")
_BEYOND_STRIPS = {
    **dict.fromkeys((":derived", ":axiom"), "derived predicates"),
    **dict.fromkeys((":durative-action", ":process", ":event"), "time (durative actions, events)"),
    **dict.fromkeys((":task", ":method", ":htn"), "hierarchical tasks"),
    **dict.fromkeys(("or", "imply", "and"), "disjunctive conditions (or, imply, not and)"),
    **dict.fromkeys(("<", "<=", ">", ">="), "numeric conditions"),
    **dict.fromkeys(
        ("increase", "decrease", "assign", "scale-up", "scale-down"), "numeric fluents"
    ),
    **dict.fromkeys(("-", "*", "/"), "arithmetic other than + in a cost"),
    **dict.fromkeys(("oneof", "probabilistic", "unknown", ":observe"), "uncertainty"),
    ":constraints": "constraints",
    ":vars": "local variables (:vars)",
    "exists": "existential conditions (exists)",
    "forall": "universal conditions or effects (forall)",
    "when": "conditional effects (when)",
    "preference": "preferences",
}

Declared = dict[str, list[set[str]]]
"""By predicate or function, the types that each argument may have."""

_EQUALITY: Declared = {EQUAL: [{ANY_TYPE}, {ANY_TYPE}]}


def parse(domain: str, problem: str | None, source: object) -> Problem:
    """A problem from the text of two files; without the second, one with no facts or goal.

    `source` names the file that is blamed for a fault, so check the domain alone first.
    """
    sections: dict[str, list[Form]] = defaultdict(list)
    for kind, text in (("domain", domain), ("problem", problem)):
        for form in [] if text is None else definition(text, kind, source).forms(2):
            if form.head in _BEYOND_STRIPS:
                form.refuse(_BEYOND_STRIPS[form.head])
            if form.head not in _SECTIONS[kind]:
                form.fail(f"a {kind} has no {form.head!r}. {nearest(form.head, _SECTIONS[kind])}")
            sections[form.head].append(form)
    if problem is not None and not sections[":goal"]:
        raise InputError(f"{source} has no (:goal ...). Add one.")
    return _Reader(sections, source).problem()


class _Reader:
    """Holds what the files declare, and checks each use of a name against it.

    Attributes:
        above: For each type, itself and all that it is a kind of.
        objects: For each object, all its types.
        unions: The `either` types of the actions' parameters.
    """

    def __init__(self, sections: Mapping[str, list[Form]], source: object) -> None:
        self.sections = sections
        self.source = source
        self.above = _ancestry(sections[":types"])
        self.objects: dict[str, set[str]] = {}
        for form in sections[":constants"] + sections[":objects"]:
            for name, types in form.typed(1):
                kinds = self.above[self._types(form, types).pop()]
                known = self.objects.get(name, kinds)
                if not (known <= kinds or kinds <= known):
                    form.fail(f"{name} is listed with two types. Rename one of the objects.")
                self.objects[name] = known | kinds
        self.number = {name: number for number, name in enumerate(self.objects)}
        self.predicates = self._declared([x for s in sections[":predicates"] for x in s.forms()])
        functions = [x for s in sections[":functions"] for x in s if isinstance(x, Form)]
        self.functions: Declared = {_TOTAL_COST: []} | self._declared(functions)
        self.unions: set[frozenset[str]] = set()

    def problem(self) -> Problem:
        for name, places in self.predicates.items():
            self._check_arity(f"the predicate {name}", len(places), MAX_FACT_ARITY)
        operators: dict[str, Operator] = {}
        for form in self.sections[":action"]:
            operator = self._operator(form)
            if operators.setdefault(operator.name, operator) is not operator:
                form.fail(f"there are two actions {operator.name}. Rename one.")
        facts, amounts = self._initial()
        facts |= {(value_test(name), objects) for name, objects in amounts}
        for number, types in enumerate(self.objects.values()):
            facts.add((EQUAL, (number, number)))
            facts |= {(type_test(name), (number,)) for name in types}
            facts |= {(type_test(*union), (number,)) for union in self.unions if union & types}
        goals = self._goals()
        metrics = [_minimises_cost(form) for form in self.sections[":metric"]]
        return Problem(
            {name: len(places) for name, places in self.predicates.items()},
            [name for name in self.above if name != ANY_TYPE],
            list(operators.values()),
            list(self.objects),
            frozenset(facts),
            frozenset(goals[True]),
            frozenset(goals[False]),
            amounts,
            any(metrics),
            str(self.source),
        )

    def _types(self, form: Form, types: list[str]) -> set[str]:
        for name in types:
            if name not in self.above:
                form.fail(f"{name!r} is not among the :types. {nearest(name, self.above)}")
        return set(types)

    def _declared(self, forms: list[Form]) -> Declared:
        found: Declared = {}
        for form in forms:
            places = [self._types(form, types) for _, types in form.typed(1, VARIABLE)]
            if found.setdefault(form.word(form.head), places) != places:
                form.fail(f"{form.head} is declared in two ways. Rename one.")
        return found

    def _check_arity(self, what: str, arity: int, most: int) -> None:
        if arity > most:
            raise InputError(
                f"{self.source}: {what} has {arity} parameters, and the limit is {most}. Split it."
            )

    def _arguments(
        self, form: Form, declared: Declared, user: str, scope: Mapping[str, set[str]]
    ) -> list[str]:
        """Those of a predicate or function. `scope` has the types that each name may have."""
        name, given = form.head, form[1:]
        nested = any(isinstance(x, Form) for x in given)
        if name in _BEYOND_STRIPS and (nested or name not in declared):
            form.refuse(_BEYOND_STRIPS[name], user)
        if nested and name in (EQUAL, "at"):
            form.refuse("numeric conditions" if name == EQUAL else "timed literals", user)
        if name not in declared:
            form.fail(f"{name!r} is not declared. {nearest(name, declared)}")
        if nested or len(given) != len(declared[name]):
            form.fail(f"{name} takes {len(declared[name])} name(s). Check them, and the brackets.")
        for word, types in zip(given, declared[name], strict=True):
            if word not in scope:
                form.fail(f"{word!r} is not declared. {nearest(word, scope)}")
            if types.isdisjoint(scope[word]):
                form.fail(f"{word} is no {' or '.join(sorted(types))}, as {name} needs. Check it.")
        return given

    def _ground(self, form: Form, declared: Declared, user: str) -> Atom:
        names = self._arguments(form, declared, user, self.objects)
        return form.head, tuple(self.number[name] for name in names)

    def _initial(self) -> tuple[set[Atom], dict[Atom, float]]:
        facts: dict[Atom, bool] = {}
        amounts: dict[Atom, float] = {}
        for form, holds in _literals([x for s in self.sections[":init"] for x in s.forms()]):
            if form.head == EQUAL and holds and len(form) == 3:
                atom = self._ground(_term(form, form[1]), self.functions, ":init")
                agrees = amounts.setdefault(atom, value := _number(form, form[2])) == value
            else:
                atom = self._ground(form, self.predicates, ":init")
                agrees = facts.setdefault(atom, holds) == holds
            if not agrees:
                form.fail(f"this contradicts an earlier ({atom[0]} ...) in :init. Remove one.")
        return {atom for atom, holds in facts.items() if holds}, amounts

    def _goals(self) -> dict[bool, list[Atom]]:
        """What must hold, and what must not."""
        goals: dict[bool, list[Atom]] = {True: [], False: []}
        for form, holds in _literals([x for s in self.sections[":goal"] for x in s.forms()]):
            name, objects = self._ground(form, self.predicates | _EQUALITY, "the goal")
            if name != EQUAL:
                goals[holds].append((name, objects))
            elif (objects[0] == objects[1]) != holds:
                form.fail("this goal can never hold. Remove it.")
        return goals

    def _operator(self, form: Form) -> Operator:
        name = form.word(form[1] if form[1:] else "")
        user = f"the action {name}"
        head, condition, effect = _action_parts(form, user)
        typed = list(head.typed(0, VARIABLE))
        parameters = {variable: self._types(head, types) for variable, types in typed}
        self._check_arity(user, len(typed), MAX_ACTION_ARITY)
        if len(parameters) < len(typed):
            head.fail(f"two parameters of {name} have one name. Rename one.")
        self.unions |= {frozenset(types) for types in parameters.values() if len(types) > 1}
        scope = self.objects | {x: self._overlapping(types) for x, types in parameters.items()}
        slots = {variable: slot for slot, variable in enumerate(parameters)}

        def atom(part: Form, declared: Declared) -> Atom:
            names = self._arguments(part, declared, user, scope)
            return part.head, tuple(slots.setdefault(x, len(slots)) for x in names)

        tests: dict[bool, list[Atom]] = {False: []}
        tests[True] = [(type_test(*types), (slots[x],)) for x, types in parameters.items()]
        for part, holds in _literals([condition]):
            tests[holds].append(atom(part, self.predicates | _EQUALITY))
        changes: dict[bool, list[Atom]] = {True: [], False: []}
        costs: list[float | Atom] = []
        for part, holds in _literals([effect]):
            if holds and part.head == "increase" and part[1:2] in ([[_TOTAL_COST]], [_TOTAL_COST]):
                for term in self._summands(part, user):
                    costs.append(atom(term, self.functions) if isinstance(term, Form) else term)
            else:
                changes[holds].append(atom(part, self.predicates))
        # PDDL does not apply an action whose cost is undefined.
        tests[True] += [(value_test(x[0]), x[1]) for x in costs if isinstance(x, tuple)]
        constants = tuple(self.number[x] for x in slots if x not in parameters)
        lists = (tests[True], tests[False], changes[True], changes[False])
        needs, forbids, adds, deletes = map(tuple, lists)
        return Operator(name, (*parameters,), constants, needs, forbids, adds, deletes, (*costs,))

    def _overlapping(self, types: set[str]) -> set[str]:
        """The types that some object of these types may have."""
        return {name for above in self.above.values() if above & types for name in above}

    def _summands(self, increase: Form, user: str) -> Iterator[float | Form]:
        if len(increase) != 3:
            increase.fail("write a cost as in (increase (total-cost) 2).")
        terms = [increase[2]]
        for term in terms:
            if isinstance(term, str) and term not in self.functions:
                yield _number(increase, term)
            elif (term := _term(increase, term)).head == "+":
                terms += term[1:]
            elif term.head == _TOTAL_COST:
                increase.refuse("numeric fluents", user)
            else:
                yield term


def _ancestry(sections: list[Form]) -> dict[str, set[str]]:
    """For each type, itself and all that it is a kind of. A parent needs no line of its own."""
    above = {ANY_TYPE: {ANY_TYPE}}
    for name, (parent,) in (entry for form in sections for entry in form.typed(1)):
        for kind in (name, parent):
            above.setdefault(kind, {kind, ANY_TYPE})
        for kinds in above.values():
            if name in kinds:
                kinds |= above[parent]
    return above


def _action_parts(form: Form, user: str) -> list[Form]:
    """An action's parameters, precondition and effect. One that it leaves out is empty."""
    parts = {}
    items = iter(form[2:])
    for key in items:
        if isinstance(key, Form):
            key.fail(f"this belongs to no part of {user}. Check the brackets, or add (and ...).")
        if key in _BEYOND_STRIPS:
            form.refuse(_BEYOND_STRIPS[key], user)
        if key not in _ACTION_PARTS or key in parts:
            form.fail(f"unexpected {key!r} in {user}. Give {', '.join(_ACTION_PARTS)} once each.")
        parts[key] = form.form(next(items, key))
    return [parts.get(key, Form(form.source, form.line)) for key in _ACTION_PARTS]


def _literals(forms: list[Form]) -> Iterator[tuple[Form, bool]]:
    """The atoms of a conjunction, each with whether it is to hold."""
    waiting = [(form, True) for form in reversed(forms)]
    while waiting:
        form, holds = waiting.pop()
        alone = form.head in ("and", "or") and len(form) == 2
        if form.head == "not":
            if len(form) != 2:
                form.fail("not takes one condition. Give each a (not ...) of its own.")
            waiting.append((form.form(form[1]), not holds))
        elif form.head == ("and" if holds else "or") or alone:
            waiting += [(part, holds) for part in reversed(form.forms())]
        elif form or not holds:
            yield form, holds


def _term(within: Form, item: Any) -> Form:
    """A function with its arguments. One that takes none may be written without brackets."""
    if isinstance(item, Form):
        return item
    term = Form(within.source, within.line)
    term.append(item)
    return term


def _number(within: Form, item: Any) -> float:
    try:
        value = float(item)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        within.fail(f"({within.head} ...) must end in a number. Correct it.")
    return value


def _minimises_cost(metric: Form) -> bool:
    """Without durations, `total-time` is the number of actions, as with no metric."""
    for name in (_TOTAL_COST, "total-time"):
        if metric[1:] in (["minimize", name], ["minimize", [name]]):
            return name == _TOTAL_COST
    metric.refuse("a metric other than to minimize total-cost or total-time")
