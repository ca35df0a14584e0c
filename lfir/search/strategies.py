"""Kinds that the user has written as rule sets: reading them, and fitting their shares."""

import re
from collections.abc import Mapping

import numpy as np

from lfir.choice.choices import Choices
from lfir.choice.kinds import Kinds
from lfir.choice.shares import fit_shares
from lfir.data.demonstrations import Demonstrations
from lfir.errors import InputError
from lfir.logic.formula import Rule
from lfir.logic.parsing import parse_rules
from lfir.logic.signature import Signature
from lfir.logic.weighted import WeightedRule, short

Strategies = Mapping[str, Mapping[Rule, float]]
"""By each kind's name, its rules with their relative weights."""

_HEADING = re.compile(r"\s*kind\s+([^:#<]+?)\s*:(.*)")
_LEAST_SHARE = 1e-6  # A new person may be of a kind that nobody was.


def read_strategies(text: str, signature: Signature | None, source: str) -> Strategies:
    """Each kind starts at a line `kind NAME:`. What stands before the first belongs to them all."""
    lines = re.split("\r\n?|\n", text)
    owners: list[str | None] = []
    for number, line in enumerate(lines):
        heading = _HEADING.fullmatch(line)
        if heading and heading[1] in owners:
            raise InputError(f"{source}, line {number + 1}: {heading[1]!r} is a kind already.")
        owners.append(heading[1] if heading else owners[-1] if owners else None)
        lines[number] = " " * heading.start(2) + heading[2] if heading else line
    found: dict[str, dict[Rule, float]] = {}
    for name in filter(None, dict.fromkeys(owners)):
        own = [x * (owner in (None, name)) for x, owner in zip(lines, owners, strict=True)]
        found[name] = {}
        for rule in parse_rules("\n".join(own), signature, source).lines:
            if rule.reward or rule.free or rule.sign:
                raise InputError(f"{source}, kind {name}: write plain rules, without marks or a ?.")
            found[name][rule.rule] = found[name].get(rule.rule, 0.0) + (rule.weight or 1.0)
    if len(found) < 2 or not any(found.values()):
        raise InputError(f"{source}: write two kinds or more, each after a line 'kind NAME:'.")
    return found


def fitted(strategies: Strategies, data: Demonstrations) -> tuple[list[WeightedRule], Kinds]:
    """All the kinds' rules with their mean weights, and the kinds."""
    rules = list(dict.fromkeys(rule for own in strategies.values() for rule in own))
    written = np.array([[own.get(rule, 0.0) for rule in rules] for own in strategies.values()])
    shares, sharpness, _ = fit_shares(Choices.of(rules, data), written, sharpen=True)
    weights = sharpness * written
    means = shares @ weights
    deviations = {
        rule: tuple(map(short, own - mean))
        for rule, own, mean in zip(rules, weights.T, means, strict=True)
        if np.ptp(own)
    }
    kinds = Kinds(tuple(map(short, shares.clip(_LEAST_SHARE))), deviations, tuple(strategies))
    return [WeightedRule(x, short(mean)) for x, mean in zip(rules, means, strict=True)], kinds
