"""Rules in plain English."""

import math

from lfir.logic import formula as f
from lfir.logic.clauses import clause
from lfir.logic.formula import Formula, Ramp, Rule
from lfir.logic.printing import call_text, head_text, number_text
from lfir.logic.state_rules import about_states


def effect(rule: Rule, weight: float, reward: bool = False) -> str:
    """The whole rule as a sentence."""
    names = rule.action.variables
    if about_states(rule):
        return _state_effect(rule, weight)
    action = call_text(rule.action.name, names) if rule.action.name.strip() else head_text(rule)
    action = "choosing an option X" if rule.action == f.ANY_ACTION else action
    action = "Every action but the anchor" if rule.action == f.OTHERS else action
    if reward:
        text = f"{action} {'earns' if weight >= 0 else 'costs'} {abs(weight):.3g}"
    elif rule.is_intercept:
        return f"The level for {action}, to which the other rules add. It means little by itself."
    else:
        text = f"The odds of {action} are {'multiplied' if weight >= 0 else 'divided'} by "
        text += "up to " * isinstance(rule.scale, Ramp) + odds(abs(weight))
    if rule.scale:
        text += f" {scaling(rule)}"
    if rule.body != f.TRUE:
        text += "," * isinstance(rule.scale, Ramp)
        text += f" when {condition(rule)}"
    return text + "."


def _state_effect(rule: Rule, weight: float) -> str:
    names = rule.action.variables
    body = condition(rule)
    pays = f"{'earns' if weight >= 0 else 'costs'} {abs(weight):.3g}"
    pays += f" {scaling(rule)}" if rule.scale else ""
    if rule.action.name == f.REACH:
        which = "for each X such that" if names else "if there"
        return f"Arriving in a state {pays}" + ("." if rule.body == f.TRUE else f" {which} {body}.")
    if rule.body == f.TRUE:
        return f"A rise {pays}."
    if names:
        return f"One more X such that {body} {pays}."
    return f"Bringing about that {body} {pays}."


def condition(rule: Rule) -> str:
    """The rule's body as a clause."""
    return clause(rule.body, rule.action.variables)


def subject(rule: Rule) -> str:
    """The quantity that scales a rule."""
    assert rule.scale
    return rule.scale.quantity.phrase([rule.action.variables[slot] for slot in rule.scale.args])


def goal_sentence(goal: Formula) -> str:
    """Where episodes end."""
    return f"Episodes end when {clause(goal, ())}."


def odds(weight: float) -> str:
    """exp(weight), with enough digits to differ from 1."""
    ratio = math.exp(min(weight, 700))
    if abs(weight) < 0.05:
        return f"{ratio:.{min(9, 1 - math.floor(math.log10(abs(weight) or 1)))}f}"
    return f"{ratio:,.0f}" if 100 <= ratio < 1e9 else f"{ratio:.3g}"


def scaling(rule: Rule) -> str:
    """How a rule's effect grows with its quantity, as in `as age rises from 60 to 80`."""
    scale = rule.scale
    assert scale
    if isinstance(scale, Ramp):
        verb = "rises" if scale.end > scale.start else "falls"
        ends = f"from {number_text(scale.start)} to {number_text(scale.end)}"
        return f"as {subject(rule)} {verb} {ends}"
    if scale.quantity.is_share and not scale.origin:
        return f"as {subject(rule)} goes from none to all"
    origin = f" above {number_text(scale.origin)}" if scale.origin else ""
    return f"for each unit of {subject(rule)}{origin}"
