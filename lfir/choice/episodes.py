"""Each group's steps as a sequence of tokens, and batches of such sequences for a reader.

The token of a step has two numbers per rule: the rule's mean value over the options, under a fixed
policy, and its surprise, which is its value at the option taken less that mean.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lfir.choice.choices import Choices
from lfir.data.demonstrations import Demonstrations, in_time
from lfir.logic.formula import Rule
from lfir.logic.packed import Array

LONGEST = 512
"""The most steps that are read at once. A longer group is read in windows that overlap by half."""
BATCH_STEPS = 1024
_CLIP = 6.0
_CELLS = 1 << 14  # Padded steps in one pass of prediction.


class Encoding(NamedTuple):
    """How steps become tokens.

    Attributes:
        reference: (R,) the weights of the fixed policy.
        scales: (2, R) the root mean square of each number of a token, in the training steps.
    """

    reference: Array
    scales: Array

    @classmethod
    def of(cls, choices: Choices, reference: Array) -> "Encoding":
        """With the scales of these choices."""
        squares = np.average(_numbers(choices, reference) ** 2, axis=0, weights=choices.weight)
        return cls(reference, np.where(squares > 1e-20, np.sqrt(squares), 1.0))


def _numbers(choices: Choices, reference: Array) -> Array:
    """(N, 2, R) the mean and the surprise at each choice."""
    surprise = choices.scores(np.exp(choices.log_policies(reference[None])[0])).toarray()
    return np.stack([choices.features[choices.chosen].toarray() - surprise, surprise], axis=1)


class EpisodeBatch(NamedTuple):
    """B windows of up to T steps, with the choices that are predicted in them.

    Attributes:
        tokens: (B, T, 2, R), padded with zeros at the end.
        lengths: (B,) each window's steps.
        choices: n of them.
        position: (n,) the places of their traits in a flat (B, T + 1).
        logits: (p,) of their options, before the traits add anything.
    """

    tokens: Array
    lengths: Array
    choices: Choices
    position: Array
    logits: Array


class Episodes:
    """The steps of some groups, cut into windows. A window holds all episodes of a short group.

    Attributes:
        choices: All of them.
        logits: (P,) those that the traits add to, in training.
        windows: (W, 3) places in the order of time: where a window begins, from where on its steps
            are predicted, and where it ends.
    """

    def __init__(self, rules: Sequence[Rule], encoding: Encoding, data: Demonstrations) -> None:
        self.choices = Choices.of(rules, data)
        self.logits = np.zeros(len(self.choices.options))
        self.order = in_time(data)
        numbers = _numbers(self.choices, encoding.reference) / encoding.scales
        tokens = numbers.reshape(len(data.decisions), len(data), 2, len(rules)).sum(0)
        tokens[data.weight == 0, 1] = 0  # No choice is known there.
        self.tokens = tokens[self.order].clip(-_CLIP, _CLIP).astype(np.float32)
        self.ends = np.cumsum(np.unique(data.group, return_counts=True)[1])
        self.windows = np.array(list(_windows(self.ends)))

    def padded(self, windows: Array) -> tuple[Array, Array]:
        """The tokens (B, T, 2, R) and lengths (B,) of some windows (B, 3)."""
        lengths = windows[:, 2] - windows[:, 0]
        real = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.zeros((*real.shape, *self.tokens.shape[1:]), np.float32)
        row, column = np.nonzero(real)
        tokens[row, column] = self.tokens[windows[row, 0] + column]
        return tokens, lengths

    def predicted(self, windows: Array) -> tuple[Array, Array]:
        """The steps that some windows predict, and their places in a flattened (B, T + 1)."""
        first, start, end = windows.T[:, :, None]
        place = first + np.arange((end - first).max() + 1)
        wanted = (start <= place) & (place < end)
        return self.order[place[wanted]], np.flatnonzero(wanted)

    def batch(self, rng: np.random.Generator) -> EpisodeBatch:
        """Windows drawn at random, with about `BATCH_STEPS` steps in all."""
        count = np.ceil(BATCH_STEPS * len(self.windows) / len(self.order))
        drawn = rng.choice(len(self.windows), int(min(count, len(self.windows))), replace=False)
        windows = self.windows[drawn]
        steps, position = self.predicted(windows)
        decisions = np.arange(0, len(self.choices.chosen), len(self.order))
        some = (decisions[:, None] + steps).ravel()
        logits = self.logits[self.choices.options.indices(some)]
        position = np.tile(position, len(decisions))
        return EpisodeBatch(*self.padded(windows), self.choices.take(some), position, logits)

    def in_passes(self) -> Iterator[Array]:
        """All windows, in parts of like length."""
        waiting = self.windows[np.argsort(self.windows[:, 0] - self.windows[:, 2], kind="stable")]
        while len(waiting):
            count = _CELLS // (waiting[0, 2] - waiting[0, 0])
            yield waiting[:count]
            waiting = waiting[count:]


def _windows(ends: Array) -> Iterator[tuple[int, int, int]]:
    half = LONGEST // 2
    for first, end in zip([0, *ends[:-1]], ends, strict=True):
        yield first, first, min(first + LONGEST, end)
        for start in range(first + LONGEST, end, half):
            yield start - half, start, min(start + half, end)
