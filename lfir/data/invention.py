"""Invents predicates and quantities from the columns, facts and choices of the training steps.

They are coarse starting points: the search moves thresholds and spans from there, and adds to the
tests of the past.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.memories import learnable, memories, taken
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Formula, Literal, Slope
from lfir.logic.packed import Array, Labels, unpack
from lfir.logic.signature import Signature
from lfir.logic.terms import FUNCTIONS, Predicate, Quantity
from lfir.logic.thresholds import Thresholds, in_order
from lfir.logic.vocabulary import Vocabulary

_LEVELS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
_STEP_SPANS = (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 10.0, 12.0, 14.0, 20.0, 30.0)
_HOUR_SPANS = (0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 168, 336, 720, 2160, 8760)
_MOST_CATEGORIES = 200
_MOST_EVENTS = 30  # Of a column, that rules look back at; and of all, that are summed up.
_MOST_PAIRS = 24
_FEW_VALUES = 12
_SAMPLE_CELLS = 200_000  # Steps times objects, from which derived quantities get their thresholds.


def invent(
    train: Demonstrations,
    signature: Signature,
    summaries: Collection[str] = (),
    timers: Collection[str] = (),
    facts: Vocabulary | None = None,
    carried: Collection[str] = (),
) -> Vocabulary:
    """The vocabulary for some training steps.

    Args:
        train: The steps.
        signature: The names in them.
        summaries: Columns at which rules need not look back.
        timers: Those of them that are missing until something happens, which `ever` says better.
        facts: What a relational log's facts offer already.
        carried: The summaries that carry a recorded value forward. They may be learned.
    """
    inventor = _Inventor(train, signature, summaries, timers)
    for name in [*train.states.tests, *train.states.columns]:
        inventor.column(name)
    for name in signature.relations:
        inventor.relation(name)
    inventor.alternatives()
    inventor.pairs()
    inventor.targets()
    inventor.sum_up_the_past()
    facts = facts or Vocabulary({})
    return replace(
        facts,
        arities={**facts.arities, **inventor.arities},
        thresholds=inventor.thresholds,
        scales=inventor.scales,
        complete=inventor.complete,
        spans=inventor.spans,
        events=inventor.events,
        memories=inventor.memories or (p.EPISODE,),
        targets=learnable(inventor.sample, signature, {*summaries} - {*carried})
        if inventor.spans
        else {},
        taken=taken(inventor.sample, signature) if inventor.spans else {},
        outcomes=signature.outcomes,
        alternatives=signature.alternatives,
    )


class _Inventor:
    def __init__(
        self,
        train: Demonstrations,
        signature: Signature,
        summaries: Collection[str],
        timers: Collection[str],
    ) -> None:
        self.train = train
        self.sample = train.sample(max(_SAMPLE_CELLS // train.states.objects, 500))
        self.signature = signature
        self.summaries = summaries
        self.timers = timers
        self.memories = memories(self.sample, signature, summaries) if signature.history else []
        self.spans = _spans(train, self.memories[0]) if self.memories else {}
        self.looks = [("steps", 1.0), ("steps", 3.0), ("ever", 0.0)] if self.spans else []
        self.looks += [("hours", span) for span in self.spans.get("hours", ())[1::2]]
        self.arities: dict[Predicate, int] = {}
        self.thresholds: dict[Quantity, Thresholds] = {}
        self.scales: list[Slope] = []
        self.complete: set[Quantity] = set()
        self.events: list[Literal] = []
        self._tallied: list[Formula] = []

    def column(self, name: str) -> None:
        """Tests on one column or named test, now and in the past."""
        column = self.signature.column(name)
        now = name not in self.signature.outcomes
        back = bool(self.spans) and name not in self.summaries and (not now or self._varies(name))
        if name in self.signature.numbers:
            events = self._number(column, now, back)
        else:
            events = list(self._labels(column))
            self._offer(events if now else (), column.arity)
        if (
            now
            and name not in (*self.train.states.tests, *self.timers)
            and self._has_gaps(self.train, column)
        ):
            self._offer([p.Missing(column)], column.arity)
        tests = [Literal(event, (0,) * column.arity) for event in events[:_MOST_EVENTS] if back]
        self._look_back(tests, tally=name not in self.signature.numbers or not now)

    def relation(self, name: str) -> None:
        """The past of a relational log's fact or action, if it ever changes."""
        truth = self.train.states.facts[name]
        holds = unpack(truth[..., :16], min(self.train.states.steps, 1024))
        within = np.diff(self.train.episode[: holds.shape[-1]]) == 0
        if self.spans and (np.diff(holds, axis=-1) & within).any():
            fact = Literal(p.Fact(name), (0, 1)[: truth.ndim - 1])
            ends = (
                [f.quantify("exists", 1, x) for x in (fact, f.swap(fact))] if fact.args[1:] else []
            )
            self._look_back([fact, *ends], tally=name in self.signature.outcomes)

    def alternatives(self) -> None:
        """Tests on whichever alternative X is: its name, and the columns that name one."""
        signature = self.signature
        if signature.alternatives and signature.per_object:
            self._offer(map(p.Identity, signature.objects[:_MOST_CATEGORIES]), 1)
        for name, values in signature.categories.items() if signature.alternatives else ():
            if len({*values} & {*signature.objects}) > 1 and name not in signature.per_object:
                names = p.Names(p.Column(name))
                self._offer([] if name in signature.outcomes else [names], 1)
                if self.spans and name in signature.outcomes:
                    self._look_back([Literal(names, (0,))], tally=True)

    def pairs(self) -> None:
        """Comparisons, differences and ratios of the columns that are most alike."""
        columns = [x for x in self.thresholds if isinstance(x, p.Column)]
        columns = [x for x in columns if x.name not in (*self.signature.outcomes, *self.summaries)]
        columns = [x for x in columns if self.thresholds[x].spread > self.thresholds[x].resolution]
        pairs = list(combinations(columns[:100], 2))
        likeness = [self._likeness(*pair) for pair in pairs]
        for index in np.argsort(likeness, kind="stable")[::-1][:_MOST_PAIRS]:
            if likeness[index] >= 0:
                self._compare(*pairs[index])
        for column in columns if self.signature.relations else ():
            if column.per_object:
                self._compare(column, column, apart=True)

    def targets(self) -> None:
        """For an amount, how far each number of its kind lies from the last one that was taken.

        A weight on that is the share of the way that the amount moves toward the number.
        """
        columns = self.train.states.columns
        for name in (x for x in self.signature.ordered if x in columns and self.spans):
            last = p.Last(p.Column(name), memory=self.memories[0])
            if name not in self.signature.numbers:
                self._quantity(last, (0.2, 0.5, 0.8))
                continue
            for other in [x for x in self.thresholds if isinstance(x, p.Column) and x.name != name]:
                if self._likeness(p.Column(name), other) >= 0:
                    known = other.name not in self.signature.outcomes
                    target = other if known else p.Last(other, memory=last.memory)
                    if not self._is_recorded(way := p.Difference(target, last)):
                        self._quantity(way, (0.2, 0.8))
                    self._quantity(p.Distance(target, last), (0.5,))

    def _is_recorded(self, quantity: Quantity) -> bool:
        """Whether a scale has its values already, as a log's own column of errors may."""
        values = self.sample.states.values
        others = (values(x.quantity) for x in self.scales if not x.args)
        return any(np.allclose(values(quantity), x, atol=0, equal_nan=True) for x in others)

    def sum_up_the_past(self) -> None:
        """Counts, shares, fading means and the time since, of choices first and of other events."""
        outcomes = {name: place for place, name in enumerate(self.signature.outcomes)}

        def rank(test: Formula) -> tuple[bool, int, int]:
            name = f.literals(test)[0].predicate.names[0]
            return name not in outcomes, -f.free(test), outcomes.get(name, 0)

        tests = sorted((test for test in self._tallied if f.free(test) < 3), key=rank)
        unit = "hours" if "hours" in self.spans else "steps"
        if self.signature.alternatives and len(self.signature.objects) == 2:
            # Between two actions, the sums for X say all that those for each action would.
            tests = [
                x
                for x in tests
                if f.free(x) or self.signature.outcomes[0] not in f.literals(x)[0].predicate.names
            ]
        for test in tests[:_MOST_EVENTS]:
            for kind in dict.fromkeys(FUNCTIONS.values()):
                if issubclass(kind, p.OfPast) and kind.cuts is not None:
                    summed = kind.offered(test, unit, self.memories[0])
                    assert isinstance(summed, Quantity)
                    self._quantity(summed, kind.cuts)
        # A habit may show only under another memory, so that no edit would lead to it.
        for chosen in [test for test in tests if rank(test)[0] is False][:1]:
            for memory in self.memories[1:]:
                previous = p.past(chosen, memory=memory)
                self._offer([previous.predicate], len(previous.args))
                self._quantity(p.Fading(chosen, 3.0, memory=memory), ())

    def _offer(self, predicates: Iterable[Predicate], arity: int) -> None:
        self.arities |= dict.fromkeys(predicates, arity)

    def _look_back(self, tests: Sequence[Formula], tally: bool) -> None:
        for test in tests:
            for unit, span in self.looks:
                literal = p.past(test, unit, span, self.memories[0])
                self._offer([literal.predicate], len(literal.args))
        self.events += [test for test in tests if isinstance(test, Literal)]
        self._tallied += tests if tally else ()

    def _cells(self, data: Demonstrations, quantity: Quantity) -> Array:
        """A quantity's values wherever something was decided and its objects were there."""
        there = data.weight > 0
        if quantity.arity:
            there = unpack(data.states.present, len(data)) & there
        return data.states.values(quantity)[
            there[:, None] & there if quantity.arity == 2 else there
        ]

    def _has_gaps(self, data: Demonstrations, quantity: Quantity) -> bool:
        return bool(np.isnan(self._cells(data, quantity)).any())

    def _varies(self, name: str) -> bool:
        if name in self.train.states.tests:
            return True
        if name in self.signature.per_object and self.signature.alternatives:
            return False  # What the alternatives were like last time seldom matters, and is vast.
        values = np.nan_to_num(self.train.states.numbers(name), nan=np.pi)
        unit = self.train.group if self.memories[0].across else self.train.episode
        return bool(((np.diff(values) != 0) & (np.diff(unit) == 0)).any())

    def _measure(self, quantity: Quantity) -> tuple[Array, Thresholds | None]:
        """The quantity's sorted values and thresholds, which the vocabulary then knows."""
        cells = self._cells(self.train if isinstance(quantity, p.Column) else self.sample, quantity)
        ordered = in_order(cells)
        if thresholds := Thresholds.of(ordered):
            self.thresholds[quantity] = thresholds
            self.complete |= {quantity} if len(ordered) == len(cells) else set()
        return ordered, thresholds

    def _quantity(self, quantity: Quantity, levels: Sequence[float]) -> None:
        """Offer a quantity as a scale, and cut at some quantiles."""
        ordered, thresholds = self._measure(quantity)
        if not thresholds:
            return
        gaps = quantity not in self.complete
        from_zero = isinstance(quantity, p.OfPast | p.Pair) or (quantity.arity and not gaps)
        origin = 0.0 if from_zero else thresholds.origin(ordered, gaps)
        if isinstance(quantity, p.Last) and self.signature.ordered:
            # At a first step the origin stands in for it, and an amount takes that at its word.
            origin = next(iter(thresholds.at(ordered, [0.5])), origin)
        if ((ordered > ordered[0]) & (ordered < ordered[-1])).any():  # Else it is a step.
            self.scales.append(Slope(quantity, (0, 1)[: quantity.arity], origin))
        ops = (">", "<=") if gaps and isinstance(quantity, p.Column) else (">",)
        cuts = thresholds.at(ordered, levels)
        self._offer((p.Compare(quantity, op, cut) for cut in cuts for op in ops), quantity.arity)

    def _number(self, column: p.Column, now: bool, back: bool) -> list[Predicate]:
        """Offers the tests on a numeric column. Returns those for its extremes, to look back at."""
        ordered, thresholds = self._measure(column)
        if not thresholds:
            return []
        if now:
            self._quantity(column, _LEVELS)
            distinct = np.unique(ordered).tolist()
            if (
                len(distinct) <= _FEW_VALUES
                and not column.per_object
                and column.name not in self.summaries
            ):
                # Perhaps codes rather than amounts.
                self._offer((p.Compare(column, "=", x) for x in distinct[1:-1]), column.arity)
                self._offer((p.Compare(column, ">", x) for x in distinct[:-1]), column.arity)
            if column.per_object:
                self._offer((p.Extreme(column, end) for end in ("least", "greatest")), 1)
        if back:
            middle = [p.Compare(column, ">", cut) for cut in thresholds.at(ordered, [0.5])]
            args = (0,) * column.arity
            memory = self.memories[0]
            self._offer((p.Past(Literal(x, args), memory=memory) for x in middle), column.arity)
            if now:
                self._trends(p.Change(column, memory=memory))
            else:
                self._quantity(p.Last(column, memory=memory), (0.2, 0.5, 0.8))
        ends = (("<=", 0.1), (">", 0.9))
        return [p.Compare(column, op, c) for op, q in ends for c in thresholds.at(ordered, [q])]

    def _trends(self, change: p.Change) -> None:
        ordered, thresholds = self._measure(change)
        for op, quantile in (("<=", 0.15), (">", 0.85)) if thresholds else ():
            assert thresholds
            cuts = [p.Compare(change, op, cut) for cut in thresholds.at(ordered, [quantile])]
            self._offer([p.Compare(change, op[0], 0.0), *cuts], change.arity)

    def _labels(self, column: p.Column) -> Iterator[Predicate]:
        cells = self.train.states.columns.get(column.name)
        if not isinstance(cells, Labels):
            yield p.Fact(column.name)
            return
        counts = np.bincount(cells.codes[cells.codes >= 0], minlength=len(cells.names))
        for code in np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]:
            if counts[code] > 1:
                yield p.Category(column, cells.names[code])

    def _likeness(self, first: p.Column, second: p.Column) -> float:
        """Negative unless either column is often the greater, and their spreads are alike.

        Otherwise their correlation, plus 1 if their names share a word.
        """
        spreads = self.thresholds[first].spread / self.thresholds[second].spread
        if not 1 / 3 < spreads < 3:
            return -1.0
        a, b = np.broadcast_arrays(
            *(self.sample.states.values(x)[..., :5000] for x in (first, second))
        )
        known = ~np.isnan(a - b)
        a = a[known]
        b = b[known]
        if len(a) < 20 or min((a > b).mean(), (a < b).mean()) < 0.03 or not a.std() * b.std():
            return -1.0
        words = [set(re.findall(r"[^\W_\d]+", x.name.lower())) for x in (first, second)]
        return abs(float(np.corrcoef(a, b)[0, 1])) + bool(words[0] & words[1])

    def _compare(self, first: p.Column, second: p.Column, apart: bool = False) -> None:
        difference = p.Difference(first, second, apart)
        self._quantity(difference, (0.2, 0.8))
        self._offer((p.Compare(difference, op, 0.0) for op in "<>"), difference.arity)
        if self.thresholds[first].low >= 0 and self.thresholds[second].low >= 0:
            self._quantity(p.Ratio(first, second, apart), (0.2, 0.5, 0.8))
            if first != second:  # The same thresholds, but another slope.
                self._quantity(p.Ratio(second, first), ())


def _spans(train: Demonstrations, memory: p.Memory) -> dict[str, tuple[float, ...]]:
    longest = np.bincount(train.group if memory.across else train.episode).max()
    spans = {"steps": tuple(span for span in _STEP_SPANS if span < longest)}
    if train.states.hours is not None and not memory.across:
        gaps = np.diff(train.states.hours)[np.diff(train.episode) == 0]
        if np.ptp(gaps) > 1e-6:  # With even spacing, hours say nothing that steps do not.
            usual = np.median(gaps)
            spans["hours"] = tuple(float(h) for h in _HOUR_SPANS if usual / 3 <= h <= usual * 12)
    return spans
