"""A rule's effect and its doubts, in the words of the report and the terminal."""

import math
from collections.abc import Sequence

from lfir.data.episodes import FEWEST
from lfir.errors import first_few
from lfir.logic.curves import curves, height, span
from lfir.logic.formula import ANY_ACTION, TRUE, Action, Ramp, Rule, Slope
from lfir.logic.printing import call_text, head_text, number_text
from lfir.logic.sentences import condition, scaling, subject
from lfir.logic.weighted import WeightedRule
from lfir.report.scores import Scores
from lfir.search.effects import Effect
from lfir.search.findings import Conclusion

STABLE = 0.5
"""A rule that comes back in a smaller share of refits or folds is unstable."""


def known_before_sentence(columns: Sequence[str], most: int | None = None) -> str:
    """Which columns rules may read on the row of a choice; at `most` so many by name."""
    return f"Taken as known before each choice: {first_few(columns, most or len(columns))}."


def percent(chance: float) -> str:
    """To a whole percent, or finer where that would hide a small chance."""
    return f"{chance:.0%}" if 0.095 <= chance < 0.995 else f"{chance:.1%}"


def shown_effect(rule: WeightedRule, conclusion: Conclusion) -> Effect | None:
    """The rule's effect, unless it rests on too few groups."""
    effect = conclusion.effects.get(rule.rule)
    return effect if effect and effect.groups >= FEWEST else None


def change(effect: Effect) -> str:
    if effect.of:
        return f"{effect.low:.3g} to {effect.high:.3g}"
    return f"{percent(effect.low)} to {percent(effect.high)}"


def doubt_text(effect: Effect) -> str:
    """The change with its 95% interval, in brackets; nothing if it has none."""
    if not effect.interval:
        return ""
    numbers = effect.high - effect.low, *effect.interval
    if effect.of:
        return " ({:+.2g}; 95%: {:+.2g} to {:+.2g})".format(*numbers)
    form = "+.1f" if max(map(abs, numbers)) < 0.1 else "+.0f"
    points, low, high = (format(100 * x, form) for x in numbers)
    return f" ({points} points; 95%: {low} to {high})"


def action_words(action: Action | str) -> str:
    """An action within a sentence. A bare number would read as an amount."""
    if action in (ANY_ACTION, ANY_ACTION.name):
        return "choosing an option"
    name = action if isinstance(action, str) else call_text(action.name, action.variables)
    return f"choice {name}" if name.lstrip("-").replace(".", "").isdigit() else name


def effect_sentence(rule: Rule, effect: Effect, event: str | None = None) -> str:
    """Such as: When x is above 2, the chance of treat, or of an `event`, goes from 10% to 40%."""
    what = "choosing X" if rule.action == ANY_ACTION else action_words(rule.action)
    if rule.action.arity and not rule.scale:
        what = "choosing such an X" if rule.action == ANY_ACTION else f"some such {what}"
    verb = "rises" if effect.high >= effect.low else "falls"
    causes = [f"when {condition(rule)}"] * (rule.body != TRUE)
    if isinstance(rule.scale, Ramp):
        causes.append(scaling(rule))
    elif effect.amount:
        causes.append(f"if {subject(rule)} is {number_text(effect.amount)} higher")
    what = f"mean {effect.of}" if effect.of else f"chance of {event or what}"
    text = f"{' and '.join(causes)}, the {what} {verb} from {change(effect)}{doubt_text(effect)}"
    if effect.rival:
        how = "at the expense" if verb == "rises" else "in favour"
        text += f", chiefly {how} of {action_words(effect.rival)}"
    return f"{text[0].upper()}{text[1:]}."


def curve_sentences(rules: Sequence[WeightedRule]) -> dict[Rule, str]:
    """For each rule that shares its quantity with others, the one curve that they make."""
    weights = {rule.rule: rule.weight for rule in rules}
    found: dict[Rule, str] = {}
    for axis, some in curves(weights).items():
        points = []
        for x in sorted({end for rule in some for end in span(rule) if math.isfinite(end)}):
            sides = (sum(weights[r] * height(r, x, above) for r in some) for above in (False, True))
            levels = dict.fromkeys(f"{level + 0.0:+.3g}" for level in sides)
            points.append(f"{' then '.join(levels)} at {number_text(x)}")
        if slope := sum(weights[rule] for rule in some if isinstance(rule.scale, Slope)):
            points.append(f"{slope:+.3g} more per unit{' outside these' * bool(points)}")
        sentence = f"Together, the rules on {axis.name} add to {head_text(some[0])}: "
        sentence += f"{', '.join(points)}."
        found |= dict.fromkeys(some, sentence)
    return found


def doubts(rule: WeightedRule, conclusion: Conclusion) -> list[str]:
    """Whether held-out groups fail to confirm a policy rule, and whether it seldom comes back."""
    if rule.rule.is_intercept:
        return []
    unconfirmed = rule.interval and min(rule.weight * end for end in rule.interval) <= 0
    people = conclusion.model.population
    if people and rule.rule in people.differing:  # It can matter although its mean is 0.
        unconfirmed = unconfirmed and conclusion.losses_without.get(rule.rule, 0.0) <= 0
    unconfirmed = unconfirmed and rule.rule not in conclusion.clear
    unstable = conclusion.stability.get(rule.rule, 1.0) < STABLE
    return ["not confirmed"] * bool(unconfirmed) + ["unstable"] * unstable


def quality_sentence(scores: Scores) -> str:
    """How the rules compare with each of the others, allowing for chance."""
    sentences = []
    for other, lead in zip(scores.rows[1:], scores.lead, strict=True):
        share = abs(lead.loss) / max(other.loss, 1e-12)
        name = other.name.lower()
        if lead.low <= 0 <= lead.high:
            sentences.append(f"cannot be told apart from {name}")
        else:
            sentences.append(
                f"do {percent(share)} {'better' if lead.loss > 0 else 'worse'} than {name}"
            )
    return f"The rules {', and '.join(sentences)}."
