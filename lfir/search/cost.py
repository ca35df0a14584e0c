"""The code length of rules, in nats: minus the log of a prior over everything the search can write.

A rule is written as a series of choices, and a choice among n things costs log n. So a rule must
gain more, the more others could have stood in its place.

Rules come in two forms: main effects, which are one test, slope or ramp on a recorded value, and
all others. The number of each has a negative binomial prior, and their order is not coded. Where j
rules of a form are in use, the next one therefore costs `log 2 - log(j + 1/2)` beside its own code.
Data in which many things matter gets many rules, and data in which nothing does gets none.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import lru_cache

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import CACHED, Action, Formula, Junction, Literal, Ramp, Rule, Scale
from lfir.logic.terms import Quantity, Term
from lfir.logic.vocabulary import Vocabulary, family

BIT = math.log(2)
_LEAF = math.log(
    4 / 3
)  # Three in four parts of a formula are literals, so that it comes to an end.
_DIGIT = math.log(10)  # A rate or half-life is about as uncertain as its second digit.
_TIE = 0.02  # Makes the plainer of two ways to write the same rule the cheaper.
_BARRED = 1e9


def subject_of(term: Term) -> Term:
    """The quantity that a comparison is about. Any other term is its own subject."""
    return term.quantity if isinstance(term, p.Compare) else term


def is_recorded(term: Term) -> bool:
    """Whether it reads a value of the step as it stands, rather than a past or a pair."""
    return not (term.looks_back or isinstance(subject_of(term), p.Pair))


@lru_cache(CACHED)
def is_main_effect(rule: Rule) -> bool:
    """Whether a rule is one test, slope or ramp on a recorded value."""
    plain = rule.body == f.TRUE or isinstance(rule.body, Literal)
    return plain and len(rule.terms) == 1 and is_recorded(rule.terms[0])


def count_tests(rule: Rule) -> int:
    """How many tests a reader must hold in mind: those inside a test of the past count each."""
    subjects = map(subject_of, rule.terms)
    return sum(len(x.parts) if isinstance(x, p.OfPast) else 1 for x in subjects)


def is_plain(rule: Rule) -> bool:
    """Whether a rule is one term, with no more than one test of the past inside."""
    subjects = [*map(subject_of, rule.terms)]
    inside = [x.test for x in subjects if isinstance(x, p.OfPast)]
    return len(subjects) == 1 and all(f.size(test) == 1 for test in inside)


def _form(term: Term) -> Hashable:
    """Which of the ways to derive a value it is."""
    term = subject_of(term)
    return (term.unit, term.span == 1) if isinstance(term, p.Past) else type(term)


class _Names:
    """Codes a test of a recorded value: by its name, then its type, then which of that type."""

    def __init__(self, literals: Iterable[Literal]) -> None:
        self.tests: dict[tuple[str, ...], dict[type, set[Hashable]]] = defaultdict(dict)
        for predicate, args, _ in literals:
            own = self.tests[predicate.names].setdefault(self._type(predicate), set())
            own.add((family(predicate), args))

    @staticmethod
    def _type(term: Term) -> type:
        return p.Category if isinstance(term, p.Compare) and term.op == "=" else type(term)

    def __call__(self, term: Term) -> float:
        types = self.tests.get(term.names, {})
        return _choice(self.tests) + _choice(types) + _choice(types.get(self._type(term), ()))


def _choice(among: Collection[object]) -> float:
    return math.log(max(len(among), 1))


class Cost:
    """Prices rules.

    Args:
        vocabulary: The tests among which the search chooses.
        heads: The actions that rules may be about.
        penalty: Multiplies every code length.
        direct: False for reward rules. Their effects on behaviour overlap so much that several
            wrong ones can stand in for one right one. So each costs as the first of its form does.

    Attributes:
        formula: Prices a body.
        bars: Each tells rules that no evidence can pay for.
    """

    def __init__(
        self, vocabulary: Vocabulary, heads: Collection[Action], penalty: float, direct: bool = True
    ) -> None:
        self.vocabulary = vocabulary
        self.penalty = penalty
        self._direct = direct
        self.bars: list[Callable[[Rule], bool]] = []
        self._shared = {f.ANY_ACTION}.intersection(heads)
        self._heads = set(heads) - self._shared
        general = [x for x in vocabulary.in_scope[3] if not any(x.places)]
        self._now = _Names(x for x in general if is_recorded(x.predicate))
        own = set(vocabulary.outcomes).issuperset
        self._earlier = [
            _Names(x for x in vocabulary.events if own(x.predicate.names) == wanted)
            for wanted in (False, True)
        ]
        terms = [*vocabulary.arities, *(scale.quantity for scale in vocabulary.scales)]
        derived = {subject_of(term) for term in terms if not is_recorded(term)}
        self._forms = Counter(map(_form, derived))
        self._objects = sum(isinstance(x, p.Identity) for x in vocabulary.arities)
        self._numbers = sum(is_recorded(scale.quantity) for scale in vocabulary.scales)
        self._scaled_forms = {_form(x.quantity) for x in vocabulary.scales} - {p.Column}
        self._scaled_forms |= {p.Learned} if vocabulary.targets and vocabulary.taken else set()
        self.formula = lru_cache(CACHED)(lambda formula: penalty * self._formula(formula))
        self._own = lru_cache(CACHED)(self._rule)
        self._first = self.beside(())

    def __call__(self, rule: Rule) -> float:
        """What a rule costs as the first of its form."""
        return self._first(rule)

    def beside(self, rules: Iterable[Rule]) -> Callable[[Rule], float]:
        """What each further rule costs, where some are in use already."""
        used = Counter(map(is_main_effect, rules if self._direct else ()))
        further = [self.penalty * (BIT - math.log(used[form] + 0.5)) for form in (False, True)]

        def cost(rule: Rule) -> float:
            return 0.0 if rule.is_intercept else self._own(rule) + further[is_main_effect(rule)]

        return cost

    def total(self, rules: Collection[Rule]) -> float:
        """What a set of discovered rules costs."""
        if not self._direct:
            return sum(map(self, rules))
        counts = Counter(map(is_main_effect, rules)).values()
        numbers = sum(n * BIT - math.lgamma(n + 0.5) + math.lgamma(0.5) for n in counts)
        return sum(map(self._own, rules)) + self.penalty * numbers

    def _rule(self, rule: Rule) -> float:
        if any(bars(rule) for bars in self.bars):
            return _BARRED
        cost = BIT * bool(self._shared and self._heads)
        cost += 0.0 if rule.action in self._shared else _choice(self._heads)
        if is_main_effect(rule):
            term = rule.terms[0]
            cost += self._now(term) + self._cut(term)
            cost += BIT * bool(self._numbers and isinstance(term, p.Compare | Quantity))
            if isinstance(rule.body, Literal):
                cost += self._spelling(rule.body)
        else:
            cost += BIT * bool(self.vocabulary.scales) + BIT  # Scaled or not; one term or more.
            cost += self._formula(rule.body) if rule.body != f.TRUE else 0.0
            cost += _LEAF + BIT + self._term(rule.scale.quantity) if rule.scale else 0.0
            if isinstance(rule.scale, Ramp) and rule.body != f.TRUE:
                # Under a condition a ramp competes with a threshold, so its ends are cuts too.
                ends = (p.Compare(rule.scale.quantity, ">", x) for x in rule.scale[2:])
                cost += sum(map(self._cut, ends)) - BIT
            if len(rule.terms) == 1 and not self.vocabulary.relational:
                # The term cannot be a recorded one, and its opposite says the same.
                cost -= _LEAF + 2 * BIT
        return self.penalty * cost + (self.shape(rule.scale) if rule.scale else 0.0)

    def shape(self, scale: Scale) -> float:
        """What it costs to say that a scale is a slope, or where its ramp starts and ends.

        Many ends fit about equally well, and the evidence is their sum. So each costs half a bit,
        as a number does that the data determines no better than its prior; more if finely written.
        """
        cost = BIT
        if isinstance(scale, Ramp):
            known = self.vocabulary.thresholds.get(scale.quantity)
            fine = sum(known.precision(end) for end in (scale.start, scale.end)) if known else 0.0
            cost += BIT + fine / 4 + _TIE * (scale.start > scale.end)
        return self.penalty * cost

    def _formula(self, formula: Formula) -> float:
        if isinstance(formula, Literal):
            return _LEAF + BIT + self._term(formula.predicate) + self._spelling(formula)
        if not isinstance(formula, Junction):
            return 2 * BIT + self._formula(formula.body)
        count = len(formula.parts)
        nested = sum(isinstance(part, Junction) for part in formula.parts)
        length = max(count - 1, 0) * BIT - math.lgamma(count + 1)
        return length + 2 * BIT * nested + sum(map(self._formula, formula.parts))

    def _spelling(self, literal: Literal) -> float:
        """The objects that it names. A chain of links has half the chance of a single one."""
        chained = isinstance(literal.predicate, p.Fact) and bool(literal.predicate.closure)
        named = math.log(max(self._objects, 2)) * sum(map(bool, literal.places))
        return named + _TIE * literal.negated + BIT * chained

    def _term(self, term: Term) -> float:
        cost = BIT * bool(self._forms) + self._cut(term)
        if is_recorded(term):
            return cost + self._now(term)
        subject = subject_of(term)
        cost += _choice(self._scaled_forms if isinstance(term, Quantity) else self._forms)
        if isinstance(subject, p.Earlier) and (others := self.vocabulary.memories[1:]):
            plainest = subject.memory == self.vocabulary.memories[0]
            cost += _LEAF if plainest else 2 * BIT + _choice(others)
        if not isinstance(subject, p.OfPast):
            return cost + math.log(max(self._forms[_form(term)], 1))
        cost += _DIGIT * len(subject.inner)
        if isinstance(subject, p.Learned):  # Whether it forgets; whether it starts at 0.
            cost += _choice(self.vocabulary.targets) + 2 * BIT
        elif isinstance(subject, p.Past) and _form(term) not in (("ever", False), ("steps", True)):
            cost += _choice(self.vocabulary.spans.get(subject.unit, ()))
        inner = f.literals(subject.test)
        # Whether another test follows; a first one's sign is left to the weight.
        cost += BIT * len(inner) + BIT * (len(inner) - 1) - math.lgamma(len(inner) + 1)
        return cost + sum(map(self._event, inner))

    def _event(self, literal: Literal) -> float:
        """A test of an earlier step: as likely of a choice or an outcome as of anything else."""
        test = literal.predicate
        names = self._earlier[set(self.vocabulary.outcomes).issuperset(test.names)]
        pools = BIT * all(pool.tests for pool in self._earlier)
        return pools + names(test) + self._cut(test) + _TIE * literal.negated

    def _cut(self, term: Term) -> float:
        if not isinstance(term, p.Compare) or term.op == "=":
            return 0.0
        known = self.vocabulary.thresholds.get(term.quantity)
        if term.value == 0 and isinstance(term.quantity, p.Change | p.Difference):
            return BIT
        return known.code_length(term.value) + _TIE if known else BIT
