"""Prediction by traits, which a trained reader finds in a group's earlier steps.

PyTorch is imported, and the reader built, only at the first prediction.
"""

from __future__ import annotations

import base64
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lfir.choice.choices import Choices, by_decision
from lfir.choice.episodes import Encoding, Episodes
from lfir.choice.own import Own
from lfir.choice.population import Course, Population, check_deviations, moved
from lfir.configuration import imported_class
from lfir.data.demonstrations import Demonstrations
from lfir.errors import InputError
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule

if TYPE_CHECKING:
    from lfir.choice.network import TraitEncoder
    from lfir.generator import TrajectoryReader


@dataclass(frozen=True, eq=False)
class Traits(Population):
    """Traits that move the weights on from where the filter puts them. Their mean square is 1.

    Attributes:
        shares: (K,) each trait's share of the variance that they all bring to the logits.
        deviations: For each rule on which people differ, what a unit of each trait adds to it.
        reader: The trajectory reader's `class_path` and `init_args`.
        encoding: For the model's rules, in their order.
        parameters: Those of the `TraitEncoder`.
        own: The filter's spreads. Without any, the traits move the mean weights.
        template: In the process that fitted it, a reader to copy instead of building one.
    """

    shares: tuple[float, ...]
    deviations: Mapping[Rule, tuple[float, ...]]
    reader: Mapping[str, Any]
    encoding: Encoding
    parameters: Mapping[str, Array]
    own: Own
    template: TrajectoryReader | None = None

    def __post_init__(self) -> None:
        check_deviations(self.deviations, len(self.shares))

    @property
    def differing(self) -> Collection[Rule]:
        return {*self.deviations, *self.own.differing}

    def weights(self, rules: Sequence[WeightedRule], position: Array) -> Array:
        traits, own = np.split(position, [len(self.shares)], axis=-1)
        return self.own.weights(rules, own) + moved(rules, self.deviations, traits)

    def own_weights(self) -> Own:
        return self.own

    def draw(
        self, rules: Sequence[WeightedRule], data: Demonstrations, rng: np.random.Generator
    ) -> Array:
        """Traits are a summary of the past, and no account of where people come from."""
        return self.own.draw(rules, data, rng)

    def named(self, position: Array) -> dict[str, Array]:
        return {f"trait {n}": x for n, x in enumerate(position.T[: len(self.shares)], 1)}

    @cached_property
    def encoder(self) -> TraitEncoder:
        """Built from the stored parameters. It imports no module that they name."""
        import torch

        from lfir.choice.network import restored
        from lfir.generator import TrajectoryReader

        try:
            with torch.random.fork_rng([]):
                reader = deepcopy(self.template)
                if reader is None:
                    path = self.reader["class_path"]
                    kind = imported_class("people_reader", path, TrajectoryReader)
                    reader = kind(**self.reader["init_args"])
                return restored(reader, self.parameters)
        except (RuntimeError, TypeError, LookupError) as error:
            raise InputError(
                f"The stored reader does not fit {self.reader['class_path']} as it is now "
                f"({str(error).splitlines()[-1].strip()[:200]}). Restore that class, or fit again."
            ) from error

    def follow(self, rules: Sequence[WeightedRule], data: Demonstrations) -> Course:
        own = self.own.follow(rules, data)
        episodes = Episodes([rule.rule for rule in rules], self.encoding, data)
        before, after = self.encoder.follow(episodes)
        further = moved(rules, self.deviations, before)
        log_p = personal_policy(episodes.choices, np.concatenate(own.log_policy), further)
        positions = np.hstack([before, own.before]), np.hstack([after, own.after])
        return Course(by_decision(log_p, data), *positions)

    def describe_rule(self, rule: Rule) -> dict[str, Any]:
        found = {"deviations": self.deviations[rule]} if rule in self.deviations else {}
        return found | self.own.describe_rule(rule)

    def describe(self) -> dict[str, Any]:
        return {
            "model": "reader",
            "shares": self.shares,
            "reader": self.reader,
            "encoding": {name: values.tolist() for name, values in self.encoding._asdict().items()},
            "parameters": {name: _packed(values) for name, values in self.parameters.items()},
        }

    @classmethod
    def restore(
        cls,
        stored: Mapping[str, Any],
        deviations: Mapping[Rule, tuple[float, ...]],
        own: Own | None,
    ) -> Traits:
        """From what `describe` gave."""
        encoding = Encoding(**{name: np.array(x, float) for name, x in stored["encoding"].items()})
        parameters = {name: _unpacked(*packed) for name, packed in stored["parameters"].items()}
        reader = {"class_path": str(stored["reader"]["class_path"])}
        reader |= {"init_args": stored["reader"].get("init_args", {})}
        return cls(
            tuple(stored["shares"]), deviations, reader, encoding, parameters, own or Own({})
        )


def personal_policy(choices: Choices, logits: Array, weights: Array) -> Array:
    """(P,) log-probabilities, where each step adds weights (S, R) of its own to `logits` (P,)."""
    entries = choices.features.tocoo()
    step = choices.options.step[entries.row] % len(weights)
    terms = entries.data * weights[step, entries.col]
    return choices.options.log_softmax(logits + np.bincount(entries.row, terms, len(logits)))


def _packed(values: Array) -> tuple[str, str, str]:
    """An array as three strings, which take three lines of a JSON file."""
    shape = " ".join(map(str, values.shape))
    return values.dtype.str, shape, base64.b64encode(values.tobytes()).decode()


def _unpacked(kind: str, shape: str, text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), kind).reshape([*map(int, shape.split())])
