"""Follows decisions step by step: which rules fired, on which facts, and with what effect."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, log_softmax

from lfir.choice.forecasts import OfAmount, log_chances
from lfir.choice.kinds import Kinds
from lfir.choice.population import Population
from lfir.data.amounts import NOISE, SAME, last_of
from lfir.data.demonstrations import feature
from lfir.data.schema import Log
from lfir.errors import InputError, nearest
from lfir.logic.formula import Action
from lfir.logic.packed import Array
from lfir.logic.printing import Definitions, number_text, rule_text
from lfir.logic.weighted import WeightedRule
from lfir.logic.witness import Witness
from lfir.report.amounts import event
from lfir.report.explanation.steps import Choice, Contribution, ExplainedStep, Score


class Narrator:
    """Explains the decisions of one log under some rules.

    Attributes:
        data: The log's steps.
        chances: Per decision, (S,) the probability of what was done.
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
        self._log_policy = self._course.log_policy
        self.chances = [np.exp(log_chances(self.data, *x)) for x in enumerate(self._log_policy)]
        self._quantiles: dict[int, Array] = {}

    def step(self, step: int, decision: int) -> ExplainedStep:
        """The action taken at a step, and the likeliest of the others."""
        made = self.data.decisions[decision]
        time, facts, names = self.log.labels(step)
        taken = made.chosen[step]
        episode = self.data.episode
        others = [i for i in range(*made.options.starts[step : step + 2]) if i != taken]
        rivals = () if made.options.amount else others
        rival = max(rivals, key=self._log_policy[decision].__getitem__, default=None)
        told = ExplainedStep(
            self.log.episodes[episode[step]],
            step - int(np.searchsorted(episode, episode[step])) + 1,
            time,
            self._choice(decision, taken, step, names),
            None if rival is None else self._choice(decision, rival, step, names),
            facts,
            *self._person(step),
        )
        return self._with_amount(told, decision, step, others) if made.options.amount else told

    def _with_amount(
        self, told: ExplainedStep, decision: int, step: int, heads: Sequence[int]
    ) -> ExplainedStep:
        """`heads` are the step's options beside the centre."""
        options, states = self.log.options[decision], self.log.states
        amount = options.amount
        assert amount
        if decision not in self._quantiles:
            forecast = OfAmount(amount, self._log_policy[decision], states)
            self._quantiles[decision] = np.array([*map(forecast.quantile, (0.1, 0.5, 0.9))])
        low, median, high = map(number_text, self._quantiles[decision][:, step])
        scores = []
        nothing_to_keep = amount.same and np.isnan(last_of(amount.name, states)[step])
        for option in heads:
            head, _, value, contributions = vars(self._choice(decision, option, step, ())).values()
            meaning = f"a standard deviation of {np.exp(value):.3g}"
            if amount.role(Action(head)) != NOISE:
                meaning = f"a chance of {expit(value):.3g} of {event(Action(head), options)}"
            if not (nothing_to_keep and amount.role(Action(head)) == SAME):
                scores.append(Score(head, meaning, value, contributions))
        label = f"{amount.name} = {number_text(states.numbers(amount.name)[step])}"
        taken = replace(told.taken, action=label, probability=float(self.chances[decision][step]))
        expected = f"{median}, and 80% from {low} to {high}"
        return replace(told, taken=taken, expected=expected, scores=scores)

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
        plain = logits if self.log.options[decision].amount else log_softmax(logits)
        return float(self._log_policy[decision][option] - plain[option - first])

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
        chance = 1.0 if options.amount else float(np.exp(self._log_policy[decision][option]))
        return Choice(label, chance, logit, contributions)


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
    chances = [p[decided] for p in narrator.chances]
    pairs = [pairs[i] for i in np.argsort(np.array(chances).T.ravel(), kind="stable")[:surprising]]
    which = f"{len(pairs)} most surprising decisions"
    return f"The {'most surprising decision' if len(pairs) == 1 else which}", steps, pairs
