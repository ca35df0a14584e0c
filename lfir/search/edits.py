"""Small changes to a rule's body."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

from lfir.logic import formula as f
from lfir.logic.formula import Formula, Junction, Literal, Quantified, Rule
from lfir.logic.predicates import Fact, Identity
from lfir.logic.vocabulary import Vocabulary
from lfir.search.concepts import Concepts


def reductions(body: Formula) -> Iterator[Formula]:
    """Every way to drop one part, closure or variable, or to hoist a subtree to the root."""
    for position, node in enumerate(f.walk(body)):
        if isinstance(node, Junction):
            for part in node.parts:
                rest = f.join(node.op, [other for other in node.parts if other != part])
                yield f.replace_at(body, position, rest)
        elif isinstance(node, Literal) and isinstance(node.predicate, Fact):
            if node.predicate.closure:
                plain = node._replace(predicate=replace(node.predicate, closure=""))
                yield f.replace_at(body, position, plain)
        elif isinstance(node, Quantified) and _only_facts(node):
            for part in f.parts_of(f.GUARD_JUNCTION[node.op], node.body):
                if isinstance(part, Literal) and isinstance(part.predicate, Identity):
                    named = said_of(node.body, node.var, part.predicate.name)
                    yield f.replace_at(body, position, named)
        if position and not f.free(node) & ~f.free(body):
            yield node


def _only_facts(formula: Formula) -> bool:
    return all(isinstance(x.predicate, Fact | Identity) for x in f.literals(formula) if x.args)


def said_of(formula: Formula, slot: int, name: str) -> Formula:
    """The formula with a named object in place of a free variable."""
    if not f.free(formula) >> slot & 1:
        return formula
    if isinstance(formula, Junction):
        return f.join(formula.op, [said_of(part, slot, name) for part in formula.parts])
    if isinstance(formula, Quantified):
        return f.quantify(formula.op, formula.var, said_of(formula.body, slot, name))
    predicate, args, negated = formula
    if isinstance(predicate, Identity):
        return f.TRUE if (predicate.name == name) != negated else f.FALSE
    assert isinstance(predicate, Fact), "only a fact can be said of a named object"
    filled = (name if arg == slot else "" for arg in args)
    places = [place or next(filled) for place in formula.places]
    return Literal(predicate.about(*places), tuple(a for a in args if a != slot), negated)


def shifts(
    body: Formula,
    vocabulary: Vocabulary,
    others: Callable[[Literal], Iterable[Formula]] | None = None,
) -> Iterator[Formula]:
    """Every way to move one threshold or span, or to exchange one literal about objects.

    `others` gives what may take such a literal's place; by default, any on the same slots.
    """

    def on_same_slots(node: Literal) -> Iterator[Formula]:
        for other in vocabulary.literals[f.free(node)][:40]:
            yield other._replace(negated=node.negated)
            yield other._replace(negated=not node.negated)

    for position, node in enumerate(f.walk(body)):
        if not isinstance(node, Literal):
            continue
        for neighbour in vocabulary.neighbours(node):
            yield f.replace_at(body, position, neighbour)
        for other in (others or on_same_slots)(node) if node.places else ():
            yield f.replace_at(body, position, other)


def factor_out(first: Formula, second: Formula) -> tuple[list[Formula], Formula, Formula]:
    """The conjuncts that two bodies share, and what is left of each."""
    mine = f.parts_of("and", first)
    theirs = f.parts_of("and", second)
    shared = [part for part in mine if part in theirs]
    own, other = (f.join("and", [p for p in some if p not in shared]) for some in (mine, theirs))
    return shared, own, other


def merges(first: Formula, second: Formula) -> Iterator[Formula]:
    """Single bodies that might do the work of two."""
    yield f.join("or", [first, second])
    yield f.conjoin(first, second)
    yield f.conjoin(first, f.negate(second))
    shared, own, other = factor_out(first, second)
    if shared:
        yield f.conjoin(*shared)
        yield f.conjoin(*shared, f.join("or", [own, other]))
        yield f.conjoin(first, f.negate(other))


class Mutator:
    """Random edits: regrow, extend, wrap, hoist, negate or reuse a subtree."""

    def __init__(self, concepts: Concepts, donors: Sequence[Rule], rng: Random) -> None:
        self.concepts = concepts
        self.vocabulary = concepts.vocabulary
        self.rng = rng
        self.donated = [node for rule in donors for node in f.walk(rule.body) if node != f.TRUE]

    def __call__(self, rule: Rule) -> Formula:
        body = self._edit(rule.body, f.scope_of(rule.action))
        return self._edit(body, f.scope_of(rule.action)) if self.rng.random() < 0.25 else body

    def _edit(self, body: Formula, root_scope: int) -> Formula:
        position = self.rng.randrange(f.size(body))
        node, scope = list(f.scoped(body, root_scope))[position]
        roll = self.rng.random()
        if roll < 0.3:
            new = self._fresh(scope)
        elif roll < 0.65:
            new = f.join("and" if self.rng.random() < 0.6 else "or", [node, self._fresh(scope)])
        elif roll < 0.8:
            new = self._wrap(node, scope)
        elif roll < 0.9:
            new = self._fit(self.rng.choice(list(f.walk(node))), scope) or node
        elif roll < 0.95 and isinstance(node, Quantified):
            guard, rest = f.split_guard(node)
            new = f.guarded(f.DUAL[node.op], node.var, guard or f.TRUE, rest)
        else:
            new = f.negate(node)
        return f.replace_at(body, position, new)

    def _fit(self, formula: Formula, scope: int) -> Formula | None:
        """The formula or its mirror image, if either lies within the scope."""
        fitting = [form for form in (formula, f.swap(formula)) if not f.free(form) & ~scope]
        return self.rng.choice(fitting) if fitting else None

    def _fresh(self, scope: int) -> Formula:
        roll = self.rng.random()
        literals = self.vocabulary.in_scope[scope]
        found: Formula | None
        if roll < 0.25 and self.donated:
            found = self._fit(self.rng.choice(self.donated), scope)
        elif roll < 0.65 and literals:
            found = self.rng.choice(literals)
        else:
            found = self.concepts.pick(scope, self.rng)
        return f.negate(found or f.TRUE) if self.rng.random() < 0.5 else found or f.TRUE

    def _wrap(self, node: Formula, scope: int) -> Formula:
        """Say the same of a related object, or of some or every object."""
        op = self.rng.choice(["exists", "forall"])
        relations = self.vocabulary.literals[3]
        if not f.free(node) or not self.vocabulary.relational:
            return f.conjoin(node, self._fresh(scope))
        if f.free(node) == 3 or not relations:
            var = self.rng.choice([slot for slot in (0, 1) if f.free(node) >> slot & 1])
            return f.guarded(op, var, self._fresh(f.free(node)), node)
        return f.guarded(op, 2 - f.free(node), self.rng.choice(relations), f.swap(node))
