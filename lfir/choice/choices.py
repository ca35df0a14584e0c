"""What a model of people reads: each group's choices, and the rules' values at the options."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from lfir.data.demonstrations import Demonstrations, Options, by_rule, feature, in_time
from lfir.logic.formula import Rule
from lfir.logic.packed import Array


@dataclass(frozen=True, eq=False)
class Choices:
    """The choices of all decisions, one decision after the other.

    Attributes:
        features: (P, R) what a unit of each rule's weight adds to each option's logit.
        options: The options of the N choices. Only where they start is meaningful.
        chosen: (N,) the option taken.
        membership: (G, N) how many times each group made each choice. The groups are in the order
            of the source's numbers.
    """

    features: sparse.csr_array
    options: Options
    chosen: Array
    membership: sparse.csc_array

    @classmethod
    def of(cls, rules: Sequence[Rule], data: Demonstrations) -> Choices:
        """Evaluate the rules on the steps."""
        parts = [decision.options for decision in data.decisions]
        ends = np.cumsum([0, *map(len, parts)])
        shifted = list(zip(data.decisions, ends[:-1], strict=True))
        starts = np.concatenate([*(d.options.starts[:-1] + at for d, at in shifted), ends[-1:]])
        unused = np.zeros(ends[-1], np.int8)
        groups, group = np.unique(data.group, return_inverse=True)
        count = len(parts) * len(data)
        made = np.tile(data.weight, len(parts)).astype(float), np.tile(group, len(parts))
        return cls(
            sparse.vstack([_features(rules, data, options) for options in parts], format="csr"),
            Options((), starts, unused, unused),
            np.concatenate([decision.chosen + at for decision, at in shifted]),
            sparse.csc_array((*made, np.arange(count + 1)), shape=(len(groups), count)),
        )

    @property
    def groups(self) -> int:
        """G."""
        return self.membership.shape[0]

    @cached_property
    def weight(self) -> Array:
        """(N,) how many times each choice counts."""
        return self.membership.sum(0)

    def merged(self) -> Choices:
        """One choice for all that the rules cannot tell apart. The order of time is lost."""
        sizes = np.sqrt(self.features.power(2).sum(0)) + 1e-300
        mix = self.features @ (np.random.default_rng(0).uniform(1, 2, len(sizes)) / sizes)
        digests = pd.util.hash_array(mix)  # Equal for equal options; for others, next to never.
        keys = self.options.per_step(digests) + pd.util.hash_array(digests[self.chosen])
        _, first, number = np.unique(keys, return_index=True, return_inverse=True)
        same = sparse.csc_array((np.ones(len(number)), (np.arange(len(number)), number)))
        return replace(self.take(first), membership=(self.membership @ same).tocsc())

    def log_policies(self, weights: Array) -> Array:
        """(K, P) the policy under each row of weights (K, R)."""
        return np.array([self.options.log_softmax(self.features @ row) for row in weights])

    def scores(self, p: Array) -> sparse.csr_array:
        """(N, R) each rule's value at the option taken, less its mean under a policy (P,)."""
        surprise = -p
        surprise[self.chosen] += 1
        return self.options.summing(surprise) @ self.features

    def of_groups(self, kept: Array) -> Choices:
        """Only the groups at which `kept` (G,) is true."""
        own = replace(self, membership=self.membership[kept])
        return own.take(np.flatnonzero(own.weight))

    def take(self, some: Array) -> Choices:
        """Some of the choices."""
        options = self.options.take(some)
        return Choices(
            self.features[self.options.indices(some)],
            options,
            (self.chosen - self.options.starts[:-1])[some] + options.starts[:-1],
            self.membership[:, some],
        )

    def of_rules(self, kept: Array) -> Choices:
        """Only some rules, given by their indices or by a mask (R,)."""
        return replace(self, features=self.features[:, kept].sorted_indices())


def _features(rules: Sequence[Rule], data: Demonstrations, options: Options) -> sparse.csr_array:
    return by_rule([feature(rule, data.states, options) for rule in rules], len(options)).tocsr()


def by_decision(values: Array, data: Demonstrations) -> list[Array]:
    """Values at the options of `Choices` (P,), divided among the decisions."""
    return np.split(values, np.cumsum([len(d.options) for d in data.decisions])[:-1])


def varies_within(rule: Rule, data: Demonstrations) -> bool:
    """Whether a rule says more than who is deciding: a tenth of its variance is within groups.

    A kind's weight on a rule that is fixed for each person would only repeat its intercept.
    """
    if rule.is_intercept:
        return True
    options = next(d.options for d in data.decisions if rule.action in d.options.groundings)
    where, step, *_ = options.groundings[rule.action]
    values = feature(rule, data.states, options).dense(len(options))[where]
    group = data.group[step]
    means = np.bincount(group, values) / np.maximum(np.bincount(group), 1)
    return bool(len(values) and ((values - means[group]) ** 2).mean() > values.var() / 10)


def sum_of_earlier(values: Array, data: Demonstrations) -> Array:
    """(S, K) at each step, the sum of `values` (S, K) over the earlier steps of its group."""
    order = in_time(data)
    group = data.group[order]
    before = pd.DataFrame(values[order]).groupby(group).shift(fill_value=0.0)
    return before.groupby(group).cumsum().to_numpy()[np.argsort(order)]


def as_strangers(data: Demonstrations) -> Demonstrations:
    """Each step as the first that is seen of a new person: no past, for rules or for weights."""
    return replace(data, states=data.states.apart(), group=np.arange(len(data)))
