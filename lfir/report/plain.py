"""A rule in a sentence for someone who knows neither lfir nor logic."""

import re

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.clauses import clause, earlier_clause
from lfir.logic.formula import Formula, Literal, Ramp, Rule
from lfir.logic.printing import number_text
from lfir.logic.signature import Signature
from lfir.logic.terms import Quantity
from lfir.report.wording import change, doubt_text, percent
from lfir.search.effects import Effect

_IT = "\0"  # Stands for the option while a sentence is put together. No name in a file has it.


def about_options(rule: Rule, weight: float, effect: Effect | None, signature: Signature) -> str:
    """For a rule about `choose(X)`, without the X."""
    taken, likes = signature.taken(f.ANY_ACTION), weight >= 0
    if not rule.scale:
        text = f"They tend {'' if likes else 'not '}to {_choosing(rule.body, taken)}"
        if effect:
            text += f": {percent(effect.high)} of the time, against {percent(effect.low)} otherwise"
    else:
        scale = rule.scale
        falling = isinstance(scale, Ramp) and scale.end < scale.start
        text = f"They {'favour' if likes != falling else 'avoid'} {_options(scale.quantity, taken)}"
        if rule.body != f.TRUE:
            text += f", when {clause(rule.body, [_IT])}"
        if effect and isinstance(scale, Ramp):
            ends = " to ".join(map(number_text, scale[2:]))
            text += f". As that goes from {ends}, an option's chance goes from {change(effect)}"
        elif effect:
            more = number_text(effect.amount or 1)
            text += f". With {more} more of that, an option's chance goes from {change(effect)}"
    return _spoken(text, signature) + (doubt_text(effect) if effect else "") + "."


def _choosing(body: Formula, taken: Formula | None) -> str:
    match body:
        case Literal(p.Past(test, "steps", 1) as past, _, False):
            if test == taken:
                return f"repeat their last choice{past.memory.phrase}"
            if (
                isinstance(test, Literal)
                and isinstance(test.predicate, p.Names)
                and not test.negated
            ):
                return f"copy the last {test.predicate.column.name}{past.memory.phrase}"
        case Literal(p.Compare(p.Since(test, "steps", memory=p.EPISODE), ">", 1), _, False):
            if test == taken:
                return "go back to an earlier choice, rather than repeat the last one"
    return f"choose an option if {clause(body, [_IT])}"


def _options(quantity: Quantity, taken: Formula | None) -> str:
    """The options on which a quantity is high."""
    if isinstance(quantity, p.Learned):
        others = f.join("and", [x for x in f.parts_of("and", quantity.test) if x != taken])
        only = f" (counting steps at which {earlier_clause(others, [_IT])})" * (others != f.TRUE)
        brought = f"more {quantity.target.phrase([_IT]).removeprefix('the sign of ')}"
        if taken in f.parts_of("and", quantity.test) and isinstance(
            quantity.target, p.Column | p.Sign
        ):
            return f"options that have lately brought {brought}{quantity.memory.phrase}{only}"
    if isinstance(quantity, p.OfPast) and quantity.test == taken and type(quantity) in _HABITS:
        return f"options that they {_HABITS[type(quantity)]}{quantity.memory.phrase}"
    if isinstance(quantity, p.Column):
        return f"options with a higher {quantity.name}"
    return f"an option more, the higher {quantity.phrase([_IT])} is"


_HABITS: dict[type, str] = {
    p.Fading: "have often chosen lately",
    p.Share: "have often chosen so far",
    p.Count: "have chosen many times",
    p.Since: "have not chosen for long",
}


def _spoken(text: str, signature: Signature) -> str:
    action = signature.outcomes[0] if signature.outcomes else ""
    for written, said in (
        (f"{action} was not {_IT}", "they did not choose it"),
        (f"{action} was {_IT}", "they chose it"),
        (f"{action}({_IT}) did not hold", "they did not choose it"),
        (f"{action}({_IT}) held", "they chose it"),
    ):
        text = re.sub(rf"(?<!\w){re.escape(written)}", said, text)
    for name in sorted(signature.per_object, key=len, reverse=True):
        text = text.replace(f"{name}({_IT})", f"its {name}")
    return text.replace(_IT, "that option")
