"""Follows decisions step by step: which rules fired, on which facts, and with what effect."""

from collections.abc import Sequence

import numpy as np

from lfir.data.demonstrations import feature, total
from lfir.data.schema import Log
from lfir.errors import InputError, nearest
from lfir.explanation.steps import Choice, Contribution, ExplainedStep
from lfir.logic.packed import Array
from lfir.logic.printing import Definitions, rule_text
from lfir.logic.weighted import WeightedRule
from lfir.logic.witness import Witness


class Narrator:
    """Explains the decisions of one log under some rules.

    Attributes:
        data: The log's steps.
        policy: Per decision, (P,) the probability of each option.
    """

    def __init__(self, rules: Sequence[WeightedRule], definitions: Definitions, log: Log) -> None:
        self.rules = rules
        self.definitions = definitions
        self.log = log
        self.data = log.demonstrations()
        self._witness = Witness(log.states)
        self._logits = [total(rules, log.states, options) for options in log.options]
        self._features = [[feature(r.rule, log.states, o) for r in rules] for o in log.options]
        self.policy = [
            np.exp(options.log_softmax(logits))
            for options, logits in zip(log.options, self._logits, strict=True)
        ]

    def step(self, step: int, decision: int) -> ExplainedStep:
        """The action taken at a step, and the likeliest of the others."""
        made = self.data.decisions[decision]
        time, facts, names = self.log.labels(step)
        taken = made.chosen[step]
        episode = self.data.episode
        others = [i for i in range(*made.options.starts[step : step + 2]) if i != taken]
        rival = max(others, key=lambda option: self.policy[decision][option], default=None)
        return ExplainedStep(
            self.log.episodes[episode[step]],
            step - int(np.searchsorted(episode, episode[step])) + 1,
            time,
            self._choice(decision, taken, step, names),
            None if rival is None else self._choice(decision, rival, step, names),
            facts,
        )

    def _choice(self, decision: int, option: int, step: int, names: Sequence[str]) -> Choice:
        options = self.log.options[decision]
        action = options.actions[options.kind[option]]
        objects = options.args[option]
        contributions = []
        for rule, (where, values) in zip(self.rules, self._features[decision], strict=True):
            at = np.searchsorted(where, option)
            if at < len(where) and where[at] == option:
                because = self._witness.because(rule.rule.body, step, objects.tolist(), names)
                if scale := rule.rule.scale:
                    because.append(self._witness.amount(scale, step, objects.tolist(), names))
                text = rule_text(rule.rule, self.definitions)
                amount = float(rule.weight * values[at])
                contributions.append(Contribution(text, amount, [*dict.fromkeys(because)]))
        inside = ",".join(names[index] for index in objects[: action.arity])
        label = f"{action.name}({inside})" if inside else action.name
        contributions.sort(key=lambda contribution: -contribution.amount)
        probability = float(self.policy[decision][option])
        return Choice(label, probability, float(self._logits[decision][option]), contributions)


def pick_decisions(
    narrator: Narrator, episode: object, surprising: int | None
) -> tuple[str, Array, list[tuple[int, int]]]:
    """A title, the steps of the episode or of the whole log, and (step, decision) pairs to tell."""
    data = narrator.data
    names = narrator.log.episodes
    steps = np.arange(len(data))
    if episode is not None:
        label = str(episode) if str(episode) in names else str(episode).removesuffix(".0")
        if label not in names:
            raise InputError(f"There is no episode {label!r}. {nearest(label, names)}")
        steps = steps[data.episode == names.index(label)]
    elif not surprising and len(names) > 1:
        raise InputError(f"Choose an --episode, such as {names[0]}, or ask for --surprising 10.")
    decided = steps[data.weight[steps] > 0]
    pairs = [(int(step), d) for step in decided for d in range(len(data.decisions))]
    if not surprising:
        return f"Episode {names[data.episode[steps[0]]]}", steps, pairs
    chances = [
        p[made.chosen[decided]] for p, made in zip(narrator.policy, data.decisions, strict=True)
    ]
    pairs = [pairs[i] for i in np.argsort(np.array(chances).T.ravel(), kind="stable")[:surprising]]
    return f"The {len(pairs)} most surprising decisions", steps, pairs
