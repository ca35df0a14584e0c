"""Each rule's card in the report: its effect, its text and tree, and the evidence for it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lfir.data.demonstrations import Options
from lfir.data.task import Task
from lfir.logic.formula import ANY_ACTION, GAIN, OTHERS, REACH, TRUE, Rule
from lfir.logic.printing import head_text, short_text
from lfir.logic.sentences import effect
from lfir.logic.weighted import WeightedRule
from lfir.report import amounts
from lfir.report.evidence import evidence
from lfir.report.plain import about_options
from lfir.report.raw_rates import against_raw_rates
from lfir.report.trees import Branch, tree
from lfir.report.wording import curve_sentences, doubts, effect_sentence, shown_effect
from lfir.search.cost import subject_of
from lfir.search.effects import MOST_STEPS
from lfir.search.findings import Conclusion

_HEADINGS = {GAIN: "Changes in the state", REACH: "States", OTHERS.name: "All but the anchor"}

Card = dict[str, Any]


def _card(rule: WeightedRule, conclusion: Conclusion, sentence: str, facts: dict[str, str]) -> Card:
    inner = rule.rule
    branch = Branch(head_text(inner), [tree(inner.body, inner.action.variables)])
    return {
        "action": _HEADINGS[rule.action] if inner.action.special else rule.action,
        "sentence": sentence,
        "plain": sentence,
        "formula": f"{rule.weight:+.3g}  {short_text(inner, conclusion.model.definitions)}",
        "tone": "base" if inner.is_intercept else "for" if rule.weight >= 0 else "against",
        "tree": branch if inner.body != TRUE else None,
        "glosses": conclusion.model.schema.glosses(inner),
        "facts": facts,
        "doubts": [],
        "vague": False,
    }


def _graded(rule: WeightedRule, task: Task) -> Options | None:
    """The options of a rule whose head belongs to an amount or to levels."""
    every = (made.options for made in task.data.decisions)
    return next((options for options in every if rule.rule.action in options.graded), None)


def _by_weight(rule: WeightedRule, task: Task, reward: bool = False) -> str:
    if options := _graded(rule, task):
        return amounts.sentence(rule.rule, rule.weight, options, reward)
    return effect(rule.rule, rule.weight, reward)


def reward_cards(conclusion: Conclusion, task: Task) -> list[Card]:
    cards = []
    task = replace(task, data=task.data.discrete)
    for rule in conclusion.model.reward_rules:
        facts = {"Standard error": f"{rule.standard_error or 0:.2g}"}
        facts |= {} if rule.rule.action.special else evidence(rule.rule, task)
        cards.append(_card(rule, conclusion, _by_weight(rule, task, reward=True), facts))
    return cards


def policy_cards(
    conclusion: Conclusion, task: Task, losses: Mapping[Rule, float], discovered: bool
) -> list[Card]:
    """`losses` is the held-out log loss that each rule's removal adds.

    Only rules that were `discovered` have their intervals from held-out steps.
    """
    interval = "Weight in held-out data (95%)" if discovered else "Weight in the fitted data (95%)"
    model = conclusion.model
    sample = task.seen.sample(MOST_STEPS)
    given = conclusion.given
    together = curve_sentences(model.rules)
    cards = []
    for rule in model.rules:
        inner = rule.rule
        facts = evidence(inner, task)
        if rule.interval:
            facts[interval] = "{:+.3g} to {:+.3g}".format(*rule.interval)
        if rule.parameters:
            facts["Fitted numbers (95%)"] = ", ".join(map(str, rule.parameters))
        if model.population:
            differs = inner in model.population.differing
            facts["People"] = "differ; this is their mean" if differs else "all share it"
        if inner in losses:
            facts["Log loss added without it"] = f"{losses[inner]:+.4f}"
        if inner in conclusion.stability:
            facts["Found again"] = f"{conclusion.stability[inner]:.0%}"
        if given and not inner.is_intercept:
            facts["Source"] = "your rules" if inner in given else "discovered"
        found = shown_effect(rule, conclusion)
        graded = _graded(rule, task)
        sentence = _by_weight(rule, task)
        if found and not (graded and graded.amount and found.of):  # There the weight says it.
            event = amounts.event(inner.action, graded) if graded else None
            sentence = effect_sentence(inner, found, event)
        plain = sentence
        if inner.action == ANY_ACTION and task.vocabulary.alternatives:
            plain = sentence = about_options(inner, rule.weight, found, task.schema.signature)
        elif found and graded and graded.amount and found.of and rule.interval:
            ends = sorted(x * np.sign(rule.weight) for x in rule.interval)
            plain = sentence = sentence[:-1] + " (95%: {:.2g} to {:.2g}).".format(*ends)
        others = [x.rule for x in model.rules if x is not rule and x.action == rule.action]
        if inner in together:
            sentence += f" {together[inner]}"
        elif inner.scale and any(inner.scale.quantity in map(subject_of, x.terms) for x in others):
            sentence += " Other rules add to this."
        card = _card(rule, conclusion, sentence, facts)
        vague = bool(rule.interval and rule.interval[0] <= 0 <= rule.interval[1])
        card |= {"doubts": doubts(rule, conclusion), "plain": plain, "vague": vague}
        if not graded and (reason := against_raw_rates(rule, model.rules, sample)):
            card["glosses"].append(reason)
        cards.append(card)
    return cards
