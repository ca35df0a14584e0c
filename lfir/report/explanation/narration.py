"""Follows decisions step by step: which rules fired, on which facts, and with what effect."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from lfir.choice.kinds import Kinds
from lfir.choice.population import Population
from lfir.data.demonstrations import feature
from lfir.data.schema import Log
from lfir.errors import InputError, nearest
from lfir.logic.packed import Array
from lfir.logic.printing import Definitions, rule_text
from lfir.logic.weighted import WeightedRule
from lfir.logic.witness import Witness
from lfir.report.explanation.steps import Choice, Contribution, ExplainedStep


class Narrator:
    """Explains the decisions of one log under some rules.

    Attributes:
        data: The log's steps.
        policy: Per decision, (P,) the probability of each option.
    """

    def __init__(
        self,
        rules: Sequence[WeightedRule],
        definitions: Definitions,
        log: Log,
        population: Population | None = None,
    ) -> None:
        self.rules = rules
        self.definitions = definitions
        self.log = log
        self.data = log.demonstrations()
        self._witness = Witness(log.states)
        self._features = [[feature(r.rule, log.states, o) for r in rules] for o in log.options]
        self._population = population or Kinds((1.0,), {})
        self._course = self._population.follow(rules, self.data)
        self.policy = [np.exp(log_p) for log_p in self._course.log_policy]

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
            *self._person(step),
        )

    def _weights(self, step: int) -> Array:
        return self._population.weights(self.rules, self._course.before[step])

    def _person(self, step: int) -> tuple[dict[str, float], dict[str, float]]:
        """The person's position before a step, and their weights on the rules that differ."""
        differing = self._population.differing
        if not differing:
            return {}, {}
        position = self._population.named(self._course.before[step])
        weights = zip(self.rules, self._weights(step).tolist(), strict=True)
        own = {rule_text(r.rule, self.definitions): w for r, w in weights if r.rule in differing}
        return {name: float(value) for name, value in position.items()}, own

    def _doubt(self, decision: int, option: int, step: int) -> float:
        """What the mean of the policies that a person may have adds to that of their weights."""
        first, last = self.log.options[decision].starts[step : step + 2]
        logits = np.zeros(last - first)
        rules = zip(self._weights(step), self._features[decision], strict=True)
        for weight, (where, values) in rules:
            inside = slice(*np.searchsorted(where, [first, last]))
            logits[where[inside] - first] += weight * values[inside]
        plain = log_softmax(logits)[option - first]
        return float(self._course.log_policy[decision][option] - plain)

    def _choice(self, decision: int, option: int, step: int, names: Sequence[str]) -> Choice:
        options = self.log.options[decision]
        action = options.actions[options.kind[option]]
        objects = options.args[option]
        contributions = []
        rules = zip(self.rules, self._weights(step), self._features[decision], strict=True)
        for rule, weight, (where, values) in rules:
            at = np.searchsorted(where, option)
            if at < len(where) and where[at] == option:
                because = self._witness.because(rule.rule.body, step, objects.tolist(), names)
                if scale := rule.rule.scale:
                    because.append(self._witness.amount(scale, step, objects.tolist(), names))
                text = rule_text(rule.rule, self.definitions)
                amount = float(weight * values[at])
                contributions.append(Contribution(text, amount, [*dict.fromkeys(because)]))
        inside = ",".join(names[index] for index in objects[: action.arity])
        label = f"{action.name}({inside})" if inside else action.name
        contributions.sort(key=lambda contribution: -contribution.amount)
        if self._population.differing:
            doubt = self._doubt(decision, option, step)
            contributions.append(Contribution(self._population.doubt, doubt, []))
        logit = sum((contribution.amount for contribution in contributions), 0.0)
        return Choice(label, float(self.policy[decision][option]), logit, contributions)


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
    which = f"{len(pairs)} most surprising decisions"
    return f"The {'most surprising decision' if len(pairs) == 1 else which}", steps, pairs
