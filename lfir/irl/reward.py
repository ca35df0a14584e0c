"""Reward rules as a problem for the same search that finds policy rules."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.special import entr

from lfir.choice.logit import Point, tempered_gain
from lfir.choice.problem import ROUGH, Fit, Observed, Problem, Sums
from lfir.data.demonstrations import Feature, by_rule, log_of
from lfir.irl.mdp import Mdp
from lfir.logic.formula import OTHERS, Action, Rule
from lfir.logic.packed import Array

_CACHED_ENTRIES = 20_000_000
_SMALL = 5000


class RewardProblem(Problem):
    """The likelihood of the demonstrations under the soft-optimal policy of a reward.

    Under a fixed policy, Q is linear in the reward weights (eq. 2), so `fit` is an ordinary logit
    whose features are each rule's discounted sum. `converge` alternates that with the policy update
    of eq. 7. Weights are in units of the temperature.

    Args:
        mdp: The states, dynamics and counts.
        policy: (P,) an estimate of the expert's policy. From it, the first iteration fits the
            rules to the anchor estimate.
        discount: Per step.
        l2: Ridge strength.
        splits: Those whose counts are fitted.
    """

    direct = False

    def __init__(
        self,
        mdp: Mdp,
        policy: Array,
        discount: float,
        l2: float,
        splits: Sequence[str] = ("train",),
    ) -> None:
        counts = np.sum([mdp.counts[name] for name in splits], axis=0)
        legal = [a for a in mdp.options.actions if len(mdp.options.groundings[a].where)]
        actions = [action for action in legal if action != mdp.anchor]
        train = Observed(mdp.states, mdp.options, counts)
        heads = actions + mdp.per_unit + [OTHERS] * bool(mdp.anchor and len(actions) > 1)
        super().__init__(train, heads, _costs(mdp, actions, discount), l2)
        self.mdp = mdp
        self._splits = splits
        self._unanchored = len(actions)
        self.start = policy
        self.discount = discount
        # Shaping makes very different rewards nearly equivalent, which fools the cheap scores.
        self.thoroughness = 6 if len(self.options) < _SMALL else 1
        self._most_lost = 0.05 * counts.sum()
        # A bin is taken as often as all the amounts in it, which is no reward.
        widths = next((x.widths for x in self.options.levels if x.widths), None)
        self._breadth = np.log(widths)[self.options.kind] if widths else 0.0
        self._first = self.options.starts[:-1][self.options.step]

    def at(self, discount: float) -> "RewardProblem":
        """The same problem for an expert with another discount."""
        other = RewardProblem(self.mdp, self.start, discount, self.l2, self._splits)
        other.signs = self.signs
        return other

    def _feature(self, rule: Rule) -> Feature:
        return self.mdp.feature(rule)

    def rewards(self, fit: Fit) -> Array:
        """(P,) what each option pays at once."""
        return super().features(fit.rules) @ fit.weights

    def _follow(self, policy: Array) -> None:
        self._policy = policy
        self._mean = self.options.summing(policy)
        self._future = self.mdp.dynamics.future(policy, self.discount)
        entropy = self.options.per_step(entr(policy) + policy * self._breadth)
        later = self._future.after(entropy)
        self.offset = self._relative(later + self._breadth)
        self._sums: dict[Rule, Feature] = {}
        self._errors: dict[Rule | None, Array] = {}
        if self.mdp.dynamics.halves:
            self._errors[None] = self._error(entropy + self._mean @ later)

    def _relative(self, q: Array) -> Array:
        """Q less that of the state's first option: the same policy, from far smaller numbers."""
        return q - q[self._first]

    def _discounted(self, rules: Sequence[Rule]) -> Array:
        now = super().features(rules).toarray()
        return now + self._future.after(self._mean @ now)

    def features(self, rules: Sequence[Rule]) -> sparse.csc_array:
        if not self.discount:
            return super().features(rules)
        if len(self._sums) * len(self.options) > _CACHED_ENTRIES:
            self._sums = {}
        new = [rule for rule in rules if rule not in self._sums]
        for start in range(0, len(new), 32):
            batch = new[start : start + 32]
            total = np.ascontiguousarray(self._relative(self._discounted(batch)).T)
            for rule, values in zip(batch, total, strict=True):
                where = np.flatnonzero(values).astype(np.int32)
                self._sums[rule] = Feature(where, values[where])
        return by_rule([self._sums[rule] for rule in rules], len(self.options))

    def _error(self, values: Array) -> Array:
        """(P,) a draw of the error in Q, scaled so that half its square sum is the nats lost."""
        error = self.discount * self.mdp.dynamics.error(values)
        error += self._future.after(self._mean @ error)
        error -= (self._mean @ error)[self.options.step]
        return error * np.sqrt(self.visits[self.options.step] * self._policy)

    def _error_products(self, rules: Sequence[Rule]) -> Array:
        """(K + 1, K + 1) over the rules and the entropy."""
        for rule in rules:
            if rule not in self._errors:
                self._errors[rule] = self._error(self._mean @ self._discounted([rule])[:, 0])
        errors = np.array([self._errors[rule] for rule in [*rules, None]])
        return errors @ errors.T

    def _lost(self, fit: Fit) -> float:
        """The nats that noise in estimated transitions is expected to take from a fit."""
        if not self.mdp.dynamics.halves:
            return 0.0
        weights = np.append(fit.weights, 1)
        return float(weights @ self._error_products(fit.rules) @ weights) / 2

    def _given_back(self, lost: float) -> float:
        """Where noise is most of what the features hold, giving all back would never stop."""
        return self._most_lost * (1 - np.exp(-lost / self._most_lost))

    def dispersion(self, fit: Fit) -> float:
        lost = self._lost(fit)
        return 1 + 2 * lost / (self.mdp.dynamics.cells * self._unanchored) if lost else 1.0

    def evidence(self, fit: Fit) -> float:
        """With only a share of 1 / dispersion of what `objective` gives back, which bounds it.

        What is given back rests on one draw of the noise. Where it is large, so is its error, and
        rules can gain by that alone. Without it, rules gain by flattening the values. So a change
        of rules must raise both this and `Fit.evidence`.
        """
        return fit.evidence - self._given_back(self._lost(fit)) * (1 - 1 / self.dispersion(fit))

    def objective(self, rules: Sequence[Rule], features: sparse.csr_array) -> Callable[..., Point]:
        """Gives back the likelihood that noise in estimated transitions takes away.

        That loss grows with the differences between states' values. Left in, it would favour
        rewards that flatten the values, as noisy regressors flatten a regression.
        """
        plain = super().objective(rules, features)
        if not self.mdp.dynamics.halves:
            return plain
        products = self._error_products(rules)

        def at(weights: Array) -> Point:
            point = plain(weights)
            slope = products @ np.append(weights, 1)
            lost = float(slope @ np.append(weights, 1)) / 2
            share = np.exp(-lost / self._most_lost)  # The slope of what is given back.
            value = point.value + self._given_back(lost)
            return point._replace(value=value, gradient=point.gradient + share * slope[:-1])

        return at

    def converge(
        self, rules: Sequence[Rule], start: Sequence[float] | Array, tol: float = ROUGH
    ) -> Fit:
        policy = self.start
        damping = 1.0
        before = np.inf
        for _ in range(12 if tol >= ROUGH else 100):
            self._follow(policy)
            fit = self.fit(rules, start, tol)
            start = fit.weights
            change = fit.point.policy - policy
            distance = np.abs(change).max()
            if distance < min(tol**0.5, 0.02):
                break
            damping = damping / 2 if distance > 0.9 * before else damping  # It is oscillating.
            policy = policy + max(damping, 0.25) * change
            before = distance
        return fit

    def _gradient(self, fit: Fit) -> tuple[Array, Array]:
        """(P,) the gradient and rough curvature for a unit of reward on each option."""
        p = fit.point.policy
        step = self.options.step
        surprise = self.counts - self.visits[step] * p
        adjoint = self._future.transposed(surprise)
        gradient = surprise + self._mean.T @ adjoint
        later = p * adjoint[step]
        return gradient, self.visits[step] * p * (1 - p) + np.minimum(
            later**2, p * self.visits[step]
        )

    def residual(self, fit: Fit, index: int | None = None) -> Array:
        gradient, curvature = self._gradient(fit)
        if index is None:
            return gradient
        old = self.fires(fit.rules[index]).dense(len(self.options))
        return gradient + fit.weights[index] * curvature * old

    def addition_gains(self, fit: Fit) -> Callable[[Sums], Array]:
        gradient, curvature = self._gradient(fit)

        def gains(sums: Sums) -> Array:
            sizes = self._sizes(sums.head) / self.unit_of(sums.head)
            return tempered_gain(sums.of(gradient * sizes), sums.of(curvature * sizes**2) + 0.1)

        return gains

    def _sizes(self, head: Action) -> Array | float:
        sizes = self.options.sizes(head, self.states)
        return 1.0 if sizes is None else sizes

    def replacement_gains(self, fit: Fit, index: int) -> Callable[[Sums], Array]:
        """Second order in the options on which old and new rule differ, so linear in the new."""
        gradient, curvature = self._gradient(fit)
        old = self.fires(fit.rules[index]).dense(len(self.options))
        weight, sizes = fit.weights[index], self._sizes(fit.rules[index].action)
        change = sizes * (weight * gradient - weight**2 / 2 * curvature * (sizes - 2 * old))
        return lambda sums: sums.of(change)


def _costs(mdp: Mdp, actions: Sequence[Action], discount: float) -> list[Rule]:
    """The actions' intercepts, as far as choices can reveal them.

    A cost that all actions share shows only in the haste to end an episode. Under a discount, a
    bonus at the goal causes the same haste. So the commonest action is then taken to be free.
    """
    if mdp.measures_progress:
        return []
    if mdp.arrivals:
        ends = (mdp.dynamics.expect(np.ones(mdp.options.steps)) < 1 - 1e-3).any()
        if not (ends and discount) or (mdp.arrivals.goal and discount < 1):
            taken = np.bincount(mdp.options.kind, mdp.counts["train"])
            actions = [x for x in actions if x != mdp.options.actions[taken.argmax()]]
    return [Rule(action) for action in actions]


def log_likelihood(counts: Array, fit: Fit) -> float:
    return float(counts @ log_of(fit.point.policy))
