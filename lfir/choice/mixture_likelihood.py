"""The likelihood of a mixture of softmax policies, and its derivatives.

Group g has the likelihood sum_k pi_k L_gk, where L_gk is that of all its choices under kind k. The
parameters of kind k are its R weights and the logit of its share. If each group's kind were known,
the information would be that of K separate fits. Not knowing it takes away the variance, over the
kinds that a group may be, of the group's gradient: the "missing information".
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from lfir.choice.choices import Choices
from lfir.logic.kernel import compiled
from lfir.logic.packed import Array

_NEGLIGIBLE = 1e-5  # A chance of a kind below which a group adds nothing to that kind's fit.


class Assignment(NamedTuple):
    """Each group's log-likelihood (G,) and chance of each kind (G, K); each policy (K, P)."""

    log_likelihood: Array
    chances: Array
    policies: Array


class Information(NamedTuple):
    """Derivatives in the U = K (R + 1) parameters, kind by kind, the share's logit last.

    Attributes:
        gradients: (G, U) of each group's log-likelihood.
        complete: (U, U) the negative Hessian if the kinds were known.
        missing: (U, U) by how much the true one is smaller.
        scores: (K, G, R) each group's gradient under each kind alone.
        curvature: (K, R, R) the blocks of `complete` that belong to the weights.
    """

    gradients: Array
    complete: Array
    missing: Array
    scores: Array
    curvature: Array


@compiled
def _normalise(logits: Array, starts: Array, chosen: Array) -> Array:
    """Turns logits (K, P) into probabilities in place. Returns (K, N) log p of each choice."""
    taken = np.zeros((len(logits), len(chosen)))
    for kind in range(len(logits)):
        row = logits[kind]
        for n in range(len(chosen)):
            top = row[starts[n]]
            for i in range(starts[n] + 1, starts[n + 1]):
                top = max(top, row[i])
            lead = row[chosen[n]] - top
            total = 0.0
            for i in range(starts[n], starts[n + 1]):
                row[i] = 1.0 if row[i] == top else np.exp(row[i] - top)
                total += row[i]
            for i in range(starts[n], starts[n + 1]):
                row[i] /= total
            taken[kind, n] = lead - np.log(total)
    return taken


def assign(choices: Choices, shares: Array, weights: Array) -> Assignment:
    """Bayes' rule for each group, given shares (K,) and weights (K, R)."""
    policies = np.ascontiguousarray((choices.features @ weights.T).T)
    taken = _normalise(policies, choices.options.starts, choices.chosen)
    joint = choices.membership @ taken.T + np.log(shares)
    total = logsumexp(joint, axis=1)
    return Assignment(total, np.exp(joint - total[:, None]), policies)


@compiled
def _accumulate(
    features: tuple[Array, Array, Array],
    membership: tuple[Array, Array, Array],
    starts: Array,
    chosen: Array,
    p: Array,
    chances: Array,
    scores: Array,
    half: Array,
) -> None:
    """For one kind, adds to `scores` (G, R) and to one triangle of the curvature (R, R)."""
    rows, rule, value = features
    members, group, weight = membership
    mean = np.zeros(len(half))
    score = np.zeros(len(half))
    firing = np.zeros(len(half), np.uint32)
    stamp = np.full(len(half), -1)
    for n in range(len(chosen)):
        mass = 0.0
        for m in range(members[n], members[n + 1]):
            mass += weight[m] * chances[group[m]]
        if mass == 0:
            continue
        count = 0
        for i in range(starts[n], starts[n + 1]):
            for a in range(rows[i], rows[i + 1]):
                j = np.uint32(rule[a])
                if stamp[j] != n:
                    stamp[j] = n
                    firing[count] = j
                    count += 1
                mean[j] += p[i] * value[a]
                score[j] += ((i == chosen[n]) - p[i]) * value[a]
                factor = mass * p[i] * value[a]
                for b in range(np.uint32(rows[i]), np.uint32(a + 1)):
                    half[j, np.uint32(rule[b])] += factor * value[b]
        for m in range(members[n], members[n + 1]):
            for a in range(count if chances[group[m]] else 0):
                scores[group[m], firing[a]] += weight[m] * score[firing[a]]
        for a in range(count):
            j = firing[a]
            factor = mass * mean[j]
            for b in range(a, count):
                half[j, firing[b]] -= factor * mean[firing[b]]
            mean[j] = 0.0
            score[j] = 0.0


def information(choices: Choices, shares: Array, assignment: Assignment) -> Information:
    """The derivatives at the parameters that gave the assignment."""
    chances = np.ascontiguousarray(assignment.chances.T)  # (K, G)
    kinds, groups = chances.shape
    rules = choices.features.shape[1]
    scores = np.zeros((kinds, groups, rules))
    half = np.zeros((kinds, rules, rules))
    features = choices.features.indptr, choices.features.indices, choices.features.data
    members = choices.membership.indptr, choices.membership.indices, choices.membership.data
    made = choices.options.starts, choices.chosen
    counted = chances * (chances > _NEGLIGIBLE)
    for kind, p in enumerate(assignment.policies):
        _accumulate(features, members, *made, p, counted[kind], scores[kind], half[kind])
    curvature = half + half.transpose(0, 2, 1) - half * np.eye(rules)
    extended = np.concatenate([scores, np.ones((kinds, groups, 1))], axis=2)
    weighted = extended * chances[..., None]
    gradients = weighted.transpose(1, 0, 2).reshape(groups, -1)
    missing = block_diag(*(weighted.transpose(0, 2, 1) @ extended)) - gradients.T @ gradients
    complete = block_diag(*np.pad(curvature, ((0, 0), (0, 1), (0, 1))))
    logits = slice(rules, None, rules + 1)
    complete[logits, logits] = groups * (np.diag(shares) - np.outer(shares, shares))
    gradients[:, logits] -= shares
    return Information(gradients, complete, missing, scores, curvature)
