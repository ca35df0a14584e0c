"""How deep and how large a formula may be, with its definitions and named tests written out."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from lfir.errors import InputError
from lfir.logic import predicates as p
from lfir.logic.formula import Formula, Literal, Quantified, children

MAX_NESTING = 60
MAX_NODES = 2000
TOO_DEEP = f"nested more than {MAX_NESTING} deep, definitions included. Simplify it."
TOO_LARGE = f"more than {MAX_NODES} nodes, definitions included. Split it."


class Extent(NamedTuple):
    """How deep a formula's text nests, and its nodes, those in tests of the past included."""

    depth: int
    nodes: int

    @property
    def fault(self) -> str | None:
        if self.depth > MAX_NESTING:
            return TOO_DEEP
        return TOO_LARGE if self.nodes > MAX_NODES else None


def extent(formula: Formula, named: Mapping[str, Extent] = MappingProxyType({})) -> Extent:
    """`named` has the extents of the named tests that it may use."""
    inner = [extent(part, named) for part in children(formula)]
    # A `forall` is written with `->`, or as `not exists`.
    levels = 1 + (isinstance(formula, Quantified) and formula.op == "forall")
    if isinstance(formula, Literal):
        test = formula.predicate
        read = test.quantity if isinstance(test, p.Compare) else test
        levels += formula.negated + isinstance(test, p.Compare)
        if isinstance(read, p.OfPast):
            tests = [x.test for x in (read, *read.parts) if x is read or isinstance(x, p.Holds)]
            inner = [extent(test, named) for test in tests]
        elif isinstance(read, p.Fact) and read.name in named:
            inner = [named[read.name]]
    depth = max((part.depth for part in inner), default=0)
    return Extent(levels + depth, 1 + sum(part.nodes for part in inner))


def check_named_tests(tests: Mapping[str, Formula]) -> None:
    """Refuse the first that goes past a limit through the ones before it."""
    named: dict[str, Extent] = {}
    for name, test in tests.items():
        named[name] = extent(test, named)
        if fault := named[name].fault:
            raise InputError(f"--data.predicates {name}: {fault}")
