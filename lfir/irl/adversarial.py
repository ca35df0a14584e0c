"""The adversarial objective: an energy and a sampler policy trained against each other."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from lfir.choice.logit import Point, likelihood
from lfir.choice.problem import ROUGH, Fit, Observed, Problem, observed, ruled_actions
from lfir.data.demonstrations import Demonstrations, by_rule, feature, log_of, logits
from lfir.data.transitions import Simulation
from lfir.irl.objectives import Likelihood
from lfir.logic.formula import Rule
from lfir.logic.packed import Array

_DRAWS = 32
_ROUGH_TURNS = 3
_MOST_TURNS = 20
_SAMPLING_NOISE = 1e-4  # Nats. A finite sample of actions cannot place the weights more exactly.


class Adversarial(Likelihood):
    """A discriminator tells the expert's actions from a sampler's.

    Its logit is `log softmax(-energy) - log sampler`. The sampler maximises negative energy plus
    entropy at each step, which makes it the softmax of the energy as it last stood.

    Args:
        l2: Ridge strength on the rules' weights.
        rollouts: Episodes that the sampler plays per turn, where there is a simulator. It also
            draws actions at the demonstrated steps; with 0 that is all it does.
    """

    def __init__(self, l2: float = 0.05, rollouts: int = 100) -> None:
        super().__init__(l2)
        self.rollouts = rollouts

    def problem(
        self, data: Demonstrations, decision: int, simulation: Simulation | None
    ) -> Problem:
        heads = ruled_actions(data, decision)
        problem = AdversarialProblem(observed(data, decision), *heads, self.l2)
        problem.simulation = simulation
        problem.rollouts = self.rollouts
        return problem


def discriminate(
    features: sparse.csr_array, expert: Observed, sampled: Array, sampler: Array, weights: Array
) -> tuple[float, Array]:
    """The discriminator's log-likelihood and its gradient, doubled to be on the scale of nats.

    `sampled` (P,) counts the sampler's actions, and `sampler` (P,) is its log-policy.
    """
    options = expert.options
    log_policy = options.log_softmax(features @ weights)
    logit = log_policy - sampler
    value = expert.counts @ log_expit(logit) + sampled @ log_expit(-logit)
    pull = expert.counts * expit(-logit) - sampled * expit(logit)
    gradient = features.T @ (pull - np.exp(log_policy) * options.per_step(pull)[options.step])
    return 2 * float(value), 2 * gradient


class AdversarialProblem(Problem):
    """Proposals are screened as for the likelihood, whose gradient this shares at equilibrium."""

    simulation: Simulation | None = None
    rollouts = 0

    def _sample(self, rules: Sequence[Rule], weights: Array, rng: np.random.Generator) -> None:
        score = partial(logits, rules, weights)
        self._sampler = self.options.log_softmax(score(self.states, self.options))
        self._sampled = np.zeros(len(self.options))
        cumulative = np.cumsum(np.exp(self._sampler))
        steps = np.arange(self.options.steps)
        for stratum in range(_DRAWS):
            drawn = np.searchsorted(cumulative, steps + (stratum + rng.random(len(steps))) / _DRAWS)
            drawn = drawn.clip(self.options.starts[:-1], self.options.starts[1:] - 1)
            self._sampled[drawn] += self.visits / _DRAWS
        self._played = None
        if self.simulation and self.rollouts:
            played = observed(self.simulation.rollouts(score, self.rollouts, rng), 0)
            share = min(
                0.25, played.options.steps / self.visits.sum()
            )  # Of all the sampler's actions.
            self._sampled *= 1 - share
            self._played = (
                played._replace(counts=0 * played.counts),
                played.counts * share * self.visits.sum() / played.options.steps,
                played.options.log_softmax(score(played.states, played.options)),
            )

    def objective(self, rules: Sequence[Rule], features: sparse.csr_array) -> Callable[..., Point]:
        demonstrated = Observed(self.states, self.options, self.counts)
        games = [(features, demonstrated, self._sampled, self._sampler)]
        if self._played:
            states, options, _ = self._played[0]
            columns = [feature(rule, states, options) for rule in rules]
            games.append((by_rule(columns, len(options)).tocsr(), *self._played))

        def at(weights: Array) -> Point:
            values, gradients = zip(*(discriminate(*game, weights) for game in games), strict=True)
            point = likelihood(features, self.options, self.counts, features @ weights, weights)
            return point._replace(value=sum(values), gradient=np.sum(gradients, axis=0))

        return at

    def converge(
        self, rules: Sequence[Rule], start: Sequence[float] | Array, tol: float = ROUGH
    ) -> Fit:
        weights = np.array(start, float)
        for turn in range(1, _MOST_TURNS + 1):
            # Every turn takes the same random numbers, so that the turns can come to rest.
            self._sample(rules, weights, np.random.default_rng(0))
            fit = self.fit(rules, weights, tol)
            moved = fit.weights - weights
            weights = fit.weights
            rough = tol >= ROUGH and turn == _ROUGH_TURNS
            if rough or moved @ fit.point.curvature @ moved < 2 * max(tol, _SAMPLING_NOISE):
                break
        return fit

    def comparable_evidence(self, fit: Fit) -> float:
        """At equilibrium every discriminator is at chance, so restarts compare by likelihood."""
        return float(self.counts @ log_of(fit.point.policy)) - fit.occam
