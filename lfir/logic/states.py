"""What is true at each step, for tables and relational logs alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Formula, Junction, Literal, Quantified, Ramp, Scale
from lfir.logic.history import Timeline, places, timeline
from lfir.logic.limits import check_named_tests
from lfir.logic.packed import ONES, Array, Labels, pack, product, unpack
from lfir.logic.terms import Predicate, Quantity, Term

CACHE_BYTES = 128 << 20
_CACHED_CELLS = 8_000_000  # Of timelines.


@dataclass(eq=False)
class States:
    """Steps in time order within consecutive episodes. The last axis of every array is the step.

    Attributes:
        episode: (S,) the episode's number.
        present: (N, W) set where the object exists. A table's objects are its alternatives.
        facts: By name, packed truth values with an object axis per argument.
        columns: (S,) or (N, S) numbers and yes/no values as floats, NaN where missing; or labels.
        identity: (N, S), or (N, 1) if that never changes: the name of each object that has one.
        hours: (S,) the time, where it can be measured in hours.
        tests: The user's named tests.
        tuples: By name, the facts of over two arguments, as rows (n, 1 + arity): step, objects.
        group: (S,) the person whose episode it is. Without it, each episode is a person's only one.
        clock: (S,) puts a person's steps in order. Equal values keep the order that they have.
        levels: For each column of ordered labels, the number that each label stands for.
    """

    episode: Array
    present: Array
    facts: Mapping[str, Array] = field(default_factory=dict)
    columns: Mapping[str, Array | Labels] = field(default_factory=dict)
    identity: Labels = field(default_factory=lambda: Labels(np.full((1, 1), -1), []))
    hours: Array | None = None
    tests: Mapping[str, Formula] = field(default_factory=dict)
    tuples: Mapping[str, Array] = field(default_factory=dict)
    group: Array | None = None
    clock: Array | None = None
    levels: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_named_tests(self.tests)
        self.steps = len(self.episode)
        self.objects, self.words = self.present.shape
        self._cache: dict[Term, Array] = {}
        self._cached_bytes = 0
        self._timelines: dict[tuple[int, p.Memory], Timeline] = {}

    @classmethod
    def of_rows(cls, columns: Mapping[str, Array | Labels], count: int) -> States:
        """Rows without objects or a past."""
        return cls(np.arange(count), pack(np.ones((1, count), bool)), columns=columns)

    def take(self, steps: Array) -> States:
        """The given steps alone. To keep their past, pass whole episodes or their beginnings."""

        def bits(words: Array) -> Array:
            if words.ndim == 3:  # Row by row, to bound the unpacked size.
                return np.stack([bits(row) for row in words])
            return pack(unpack(words, self.steps)[..., steps])

        def labels(cells: Labels) -> Labels:
            return Labels(cells.codes[..., steps], cells.names)

        def rows(table: Array) -> Array:
            starts = np.searchsorted(table[:, 0], np.arange(self.steps + 1))
            counts = np.diff(starts)[steps]
            shift = np.repeat(starts[:-1][steps] - (np.cumsum(counts) - counts), counts)
            kept = table[shift + np.arange(len(shift))]
            kept[:, 0] = np.repeat(np.arange(len(counts)), counts)
            return kept

        return replace(
            self,
            tuples={name: rows(table) for name, table in self.tuples.items()},
            episode=self.episode[steps],
            present=bits(self.present),
            facts={name: bits(truth) for name, truth in self.facts.items()},
            columns={
                name: labels(cells) if isinstance(cells, Labels) else cells[..., steps]
                for name, cells in self.columns.items()
            },
            identity=labels(self.identity) if self.identity.codes.shape[1] > 1 else self.identity,
            hours=None if self.hours is None else self.hours[steps],
            group=None if self.group is None else self.group[steps],
            clock=None if self.clock is None else self.clock[steps],
        )

    def apart(self) -> States:
        """The same steps, none of them in the past of another."""
        return replace(self, episode=np.arange(self.steps), group=None, clock=None)

    def contents(self) -> dict[str, Array]:
        """By a name of its own, every array that the truth values rest on."""
        tests = [(name, repr(test)) for name, test in self.tests.items()]
        found = {f"present {tests}": self.present, **self.facts, **self.tuples}
        found[f"identity {self.identity.names}"] = self.identity.codes
        for name, cells in self.columns.items():
            found[f"{name} {cells.names if isinstance(cells, Labels) else ''}"] = _floats(cells)
        return found if self.hours is None else found | {"the hours": self.hours}

    def readable(self, names: Iterable[str], history: bool = True) -> set[str]:
        """Some names and the named tests that need no other; without `history`, only now."""
        known = set(names)
        for name, test in self.tests.items():
            used = [literal.predicate for literal in f.literals(test)]
            if all(known >= {*x.names} and (history or not x.looks_back) for x in used):
                known.add(name)
        return known

    def numbers(self, name: str) -> Array:
        """A column as floats. Labels give their levels or else their codes; a fact, 1 or 0."""
        if name not in self.columns:
            return 1.0 * unpack(self.truth(p.Fact(name)), self.steps)
        cells = self.columns[name]
        if isinstance(cells, Labels) and (levels := self.levels.get(name)):
            return np.array([*(levels.get(x, np.nan) for x in cells.names), np.nan])[cells.codes]
        return _floats(cells)

    def labels(self, quantity: Quantity) -> Labels | None:
        """The labels of a categorical column, whose `values` are their codes."""
        cells = None if quantity.derived else self.columns[quantity.names[0]]
        return cells if isinstance(cells, Labels) else None

    def truth(self, predicate: Predicate) -> Array:
        """Packed truth values, with one leading object axis per argument."""
        found = self._cache.get(predicate)
        return self._keep(predicate, predicate.evaluate(self)) if found is None else found

    def among(self, fact: p.Projection, step: Array, objects: Sequence[Array]) -> Array:
        """(n,) whether a fact about three or four objects holds at some steps, of some objects."""
        shape = (self.steps, *[self.objects] * len(objects))
        keys = self._cache.get(fact)
        if keys is None:
            rows = self.tuples[fact.name][:, (True, *fact.kept)]
            keys = self._keep(fact, np.sort(np.ravel_multi_index(tuple(rows.T), shape)))
        asked = np.ravel_multi_index((step, *objects), shape)
        return keys.searchsorted(asked, "right") > keys.searchsorted(asked)

    def values(self, quantity: Quantity) -> Array:
        """(..., S) with one leading object axis per argument; NaN where missing."""
        if not quantity.derived:
            return quantity.evaluate(self)
        found = self._cache.get(quantity)
        return self._keep(quantity, quantity.evaluate(self)) if found is None else found

    def values_at(
        self, quantity: Quantity, args: Sequence[int], step: Array, objects: Sequence[Array]
    ) -> Array:
        """(n,) a quantity on the slots `args`, at some steps (n,) with objects (n,) per slot."""
        return self.values(quantity)[(*(objects[slot] for slot in args), step)]

    def factor(self, scale: Scale, step: Array, objects: Sequence[Array]) -> Array:
        """What a scaled rule is multiplied by, at some steps and the objects in each slot."""
        values = self.values_at(scale.quantity, scale.args, step, objects)
        if isinstance(scale, Ramp):
            values = np.clip((values - scale.start) / (scale.end - scale.start), 0, 1)
        else:
            values = values - scale.origin
        return np.where(np.isnan(values), 0.0, values)

    def named_test(self, name: str) -> Array:
        """(W,) its packed truth values."""
        return evaluate(self.tests[name], self)[0, 0]

    def unpacked(self, test: Formula) -> Array:
        """Booleans with an object axis for each free slot, which `over_past` has put first."""
        truth = unpack(evaluate(test, self), self.steps)
        return (truth[0, 0], truth[:, 0], truth, truth)[f.free(test)]

    def timeline(self, arity: int, memory: p.Memory) -> Timeline:
        """The series along which a term about so many objects looks back."""
        if (arity, memory) not in self._timelines:
            if sum(len(x.cells) for x in self._timelines.values()) > _CACHED_CELLS:
                self._timelines = {}
            present = unpack(self.present[: self.objects * bool(arity)], self.steps)
            identity = np.broadcast_to(self.identity.codes, (self.objects, self.steps))
            series = self._remembering(memory)
            self._timelines[arity, memory] = timeline(*series, present, identity, arity)
        return self._timelines[arity, memory]

    def _remembering(self, memory: p.Memory) -> tuple[Array, Array]:
        """(S,) which steps remember one another, and (S,) their places in time."""
        unit, tick = self.episode, np.arange(self.steps)
        if memory.across and self.group is not None and self.clock is not None:
            unit, tick = self.group, places(np.lexsort((self.clock, self.group)))
        if memory.each:
            values = self.values(memory.each)
            distinct, code = np.unique(values, return_inverse=True)
            pairs = np.unique(unit.astype(np.int64) * len(distinct) + code, return_inverse=True)[1]
            unit = np.where(np.isnan(values), -1, pairs)
        return unit, tick

    def _keep(self, key: Term, computed: Array) -> Array:
        if self._cached_bytes > CACHE_BYTES:
            self._cache = {}
            self._cached_bytes = 0
        self._cache[key] = computed
        self._cached_bytes += computed.nbytes
        return computed


def _floats(cells: Array | Labels) -> Array:
    return np.where(cells.codes < 0, np.nan, cells.codes) if isinstance(cells, Labels) else cells


def evaluate(formula: Formula, states: States, known: dict[Formula, Array] | None = None) -> Array:
    """Packed truth values (N or 1, N or 1, W): an axis has length N if its slot is free.

    Args:
        formula: What to evaluate. It is pairwise, and no slot above 1 is free.
        states: Where to evaluate it.
        known: Subformulas whose values are at hand.
    """
    if known and formula in known:
        return known[formula]
    if isinstance(formula, Literal):
        truth = _place(states.truth(formula.predicate), formula.args)
        return ~truth if formula.negated else truth
    if isinstance(formula, Junction):
        conjunction = formula.op == "and"
        result = np.full((1, 1, states.words), ONES if conjunction else 0, np.uint64)
        for part in formula.parts:
            truth = evaluate(part, states, known)
            result = result & truth if conjunction else result | truth
        return result
    if formula.var == 2:
        return _join(formula, states, known)
    body = evaluate(formula.body, states, known)
    present = _place(states.present, (formula.var,))
    if formula.op == "exists":
        return np.bitwise_or.reduce(body & present, axis=formula.var, keepdims=True)
    return np.bitwise_and.reduce(body | ~present, axis=formula.var, keepdims=True)


def _join(formula: Quantified, states: States, known: dict[Formula, Array] | None) -> Array:
    """`exists Z: a(X, Z) and b(Z, Y)`, or the `forall` that denies one."""
    universal = formula.op == "forall"
    left = states.present[None]
    right = states.present[:, None]
    for part in f.parts_of("and", f.negate(formula.body) if universal else formula.body):
        if f.free(part) & 2:
            right = right & evaluate(f.moved(part, 2, 0), states, known)
        else:
            left = left & evaluate(f.moved(part, 2, 1), states, known)
    joined = product(left, right)
    return ~joined if universal else joined


def holds(
    body: Formula,
    states: States,
    step: Array,
    objects: Sequence[Array],
    known: dict[Formula, Array] | None = None,
) -> Array:
    """(n,) whether any rule's body holds at some steps (n,), with objects (n,) in each slot."""
    if isinstance(body, Junction):
        parts = [holds(part, states, step, objects, known) for part in body.parts]
        combine = np.all if body.op == "and" else np.any
        return combine(np.array(parts, bool).reshape(len(parts), len(step)), axis=0)
    if isinstance(body, Literal) and len(body.args) > 2:
        assert isinstance(body.predicate, p.Projection), "no other test has so many arguments"
        found = states.among(body.predicate, step, [objects[slot] for slot in body.args])
        return found != body.negated
    truth = evaluate(f.compact(body), states, known)
    first, second, *_ = *(objects[slot] for slot in f.free_slots(body)), 0, 0
    return (truth[first, second, step >> 6] >> (step & 63).astype(np.uint64) & 1).astype(bool)


def _place(truth: Array, args: tuple[int, ...]) -> Array:
    if not args:
        return truth[None, None]
    if len(args) == 2:
        if args[0] != args[1]:
            return truth if args[0] == 0 else truth.transpose(1, 0, 2)
        truth = truth.diagonal().T
    return truth[:, None] if args[0] == 0 else truth[None]
