"""What a model of people reads: each group's choices, and the rules' values at the options."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from lfir.data.demonstrations import Demonstrations, Options, feature
from lfir.logic.formula import Rule
from lfir.logic.packed import Array


@dataclass(frozen=True, eq=False)
class Choices:
    """The choices of all decisions, one decision after the other.

    Attributes:
        features: (P, R) what a unit of each rule's weight adds to each option's logit.
        options: The options of the N choices. Only where they start is meaningful.
        chosen: (N,) the option taken.
        weight: (N,) how many times the choice counts.
        group: (N,) who made it, numbered from 0 in the order of the source's numbers.
    """

    features: sparse.csr_array
    options: Options
    chosen: Array
    weight: Array
    group: Array

    @classmethod
    def of(cls, rules: Sequence[Rule], data: Demonstrations) -> Choices:
        """Evaluate the rules on the steps."""
        parts = [decision.options for decision in data.decisions]
        ends = np.cumsum([0, *map(len, parts)])
        shifted = list(zip(data.decisions, ends[:-1], strict=True))
        starts = np.concatenate([*(d.options.starts[:-1] + at for d, at in shifted), ends[-1:]])
        unused = np.zeros(ends[-1], np.int8)
        return cls(
            sparse.vstack([_features(rules, data, options) for options in parts], format="csr"),
            Options((), starts, unused, unused),
            np.concatenate([decision.chosen + at for decision, at in shifted]),
            np.tile(data.weight, len(parts)).astype(float),
            np.tile(np.unique(data.group, return_inverse=True)[1], len(parts)),
        )

    @cached_property
    def groups(self) -> int:
        """G."""
        return int(self.group.max()) + 1

    @cached_property
    def membership(self) -> sparse.csr_array:
        """(G, N) sums values over each group's choices, by their weights."""
        return sparse.csr_array((self.weight, (self.group, np.arange(len(self.group)))))

    def log_policies(self, weights: Array) -> Array:
        """(K, P) the policy under each row of weights (K, R)."""
        return np.array([self.options.log_softmax(self.features @ row) for row in weights])

    def scores(self, p: Array) -> sparse.csr_array:
        """(N, R) each rule's value at the option taken, less its mean under a policy (P,)."""
        surprise = -p
        surprise[self.chosen] += 1
        return sparse.csr_array((surprise, np.arange(len(p)), self.options.starts)) @ self.features

    def of_groups(self, kept: Array) -> Choices:
        """Only the groups at which `kept` (G,) is true."""
        return self.take(np.flatnonzero(kept[self.group]))

    def take(self, some: Array) -> Choices:
        """Some of the choices. Their groups are numbered anew."""
        options = self.options.take(some)
        return Choices(
            self.features[self.options.indices(some)],
            options,
            (self.chosen - self.options.starts[:-1])[some] + options.starts[:-1],
            self.weight[some],
            np.unique(self.group[some], return_inverse=True)[1],
        )

    def of_rules(self, kept: Array) -> Choices:
        """Only some rules, given by their indices or by a mask (R,)."""
        return replace(self, features=self.features[:, kept].sorted_indices())


def _features(rules: Sequence[Rule], data: Demonstrations, options: Options) -> sparse.csr_array:
    columns = [feature(rule, data.states, options) for rule in rules]
    rule = np.repeat(np.arange(len(rules)), [len(column.where) for column in columns])
    where = np.concatenate([np.zeros(0, int), *(column.where for column in columns)])
    values = np.concatenate([np.zeros(0), *(column.values for column in columns)])
    places = where.astype(np.int32), rule.astype(np.int32)
    return sparse.csr_array((values, places), shape=(len(options), len(rules)))


def by_decision(values: Array, data: Demonstrations) -> list[Array]:
    """Values at the options of `Choices` (P,), divided among the decisions."""
    return np.split(values, np.cumsum([len(d.options) for d in data.decisions])[:-1])


def in_time(data: Demonstrations) -> Array:
    """(S,) the steps group by group, each group's from its first to its last."""
    return np.lexsort((data.clock, data.group))


def sum_of_earlier(values: Array, data: Demonstrations) -> Array:
    """(S, K) at each step, the sum of `values` (S, K) over the earlier steps of its group."""
    order = in_time(data)
    group = data.group[order]
    before = pd.DataFrame(values[order]).groupby(group).shift(fill_value=0.0)
    return before.groupby(group).cumsum().to_numpy()[np.argsort(order)]


def as_strangers(data: Demonstrations) -> Demonstrations:
    """Each step as the first that is seen of a new person: no past, for rules or for weights."""
    alone = np.arange(len(data))
    return replace(data, states=replace(data.states, episode=alone), group=alone)
