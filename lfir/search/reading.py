"""The last part of a fit with `people: reader`: the rules are fixed, and the reader is trained."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from lfir.choice.choices import Choices, varies_within
from lfir.choice.episodes import BATCH_STEPS, Encoding, EpisodeBatch, Episodes
from lfir.choice.forecasts import step_losses
from lfir.choice.network import MOST_RULES, TRAITS, PersonalWeights
from lfir.choice.own import Own
from lfir.choice.population import means
from lfir.choice.traits import Traits
from lfir.data.demonstrations import in_time
from lfir.data.task import Task
from lfir.logic.packed import Array
from lfir.logic.weighted import short
from lfir.model import Model
from lfir.search.conclusion import UNREAD
from lfir.search.findings import Conclusion

READER_EPOCHS = 10
"""How many of a fit's epochs, but at most half, the search leaves to the reader."""
_BATCHES = (30, 300)
_PATIENCE = 3
_MOST_EPOCHS = 30
_SAMPLE = 20_000


class Reading:
    """Trains a network on the training groups, and keeps the best model for the validation groups.

    Args:
        conclusion: The chosen rules. The reader learns what their filter leaves, on the rules on
            which people differ. Its model is replaced by the best one so far.
        task: The data.
        network: What is trained.
        reader: The `class_path` and `init_args` of its trajectory reader.

    Attributes:
        episodes: What batches are drawn from.
        batches: How many make an epoch.
    """

    def __init__(
        self,
        conclusion: Conclusion,
        task: Task,
        network: PersonalWeights,
        reader: Mapping[str, Any],
    ) -> None:
        start = conclusion.model
        self.conclusion = conclusion
        self.network = network
        self.reader = reader
        self.validation = task.part("validation") or task.train
        self.rules = [rule.rule for rule in start.rules]
        self.sample = task.train.sample(_SAMPLE)
        choices = Choices.of(self.rules, self.sample)
        self.encoding = Encoding.of(choices, means(start.rules))
        self.scale = 2 * self.encoding.scales[1]
        self.episodes = Episodes(self.rules, self.encoding, task.train)
        self.episodes.logits = np.concatenate(start.log_policy(task.train))
        self.batches = int(np.clip(len(task.train) // BATCH_STEPS, *_BATCHES))
        self.epoch = 0
        self.idle = 0
        self.best_loss = float("inf")
        self._start = start
        self._template = deepcopy(network.encoder.reader).cpu()
        self._sums: dict[str, Tensor] = {}
        self._summed = 0
        self._own = start.population if isinstance(start.population, Own) else Own({})
        free = self._own.differing or [x for x in self.rules if varies_within(x, self.sample)]
        self.differs = np.array([x in free and x not in conclusion.signed for x in self.rules])

    @classmethod
    def of(
        cls, conclusion: Conclusion, task: Task, network: PersonalWeights, reader: Mapping[str, Any]
    ) -> Reading | None:
        """None, and a note, if the network has no room for the rules or there are none."""
        if 0 < len(conclusion.model.rules) <= MOST_RULES:
            return cls(conclusion, task, network, reader)
        conclusion.notes.remove(UNREAD)
        conclusion.notes.append(f"No reader was trained: it needs 1 to {MOST_RULES} rules.")
        return None

    @property
    def done(self) -> bool:
        """Whether further epochs are unlikely to help."""
        return self.idle >= _PATIENCE or self.epoch >= _MOST_EPOCHS

    def begin(self, state: Mapping[str, Any] | None, best: Model) -> None:
        """Go on from a checkpoint's `state` and `best` model, if they are for these rules."""
        if state and state["epoch"] and [rule.rule for rule in best.rules] == self.rules:
            self.epoch = state["epoch"]
            self.idle = state["idle"]
            self._keep(replace(best, metrics=self._start.metrics), state["best_loss"])
            return
        directions = 0.3 * np.random.default_rng(0).normal(size=(TRAITS, len(self.rules)))
        self.network.begin(directions * self.differs)

    def loss(self, batch: EpisodeBatch) -> Tensor:
        """The log loss of a batch's choices, each given its group's earlier steps."""
        return self.network(batch, self.scale, self.differs)

    def note_step(self) -> None:
        """Add the parameters to the epoch's mean, which is steadier than their latest values."""
        for name, values in self.network.state_dict().items():
            if name in self._sums and values.is_floating_point():
                self._sums[name] += values
            else:
                self._sums[name] = values.clone()
        self._summed += 1

    def review(self) -> tuple[Model, float]:
        """End an epoch. Returns its model, and that model's log loss on the validation steps."""
        mean = {
            name: (x / self._summed if x.is_floating_point() else x).cpu().numpy()
            for name, x in self._sums.items()
        }
        self._sums = {}
        self._summed = 0
        model = self._model(mean)
        data = self.validation
        losses = step_losses(data, model.log_policy(data))
        return model, float(np.average(losses, weights=data.weight))

    def offer(self, model: Model, loss: float) -> None:
        """Keep an epoch's model if it is the best so far."""
        self.epoch += 1
        self.idle = 0 if loss < self.best_loss - 1e-4 else self.idle + 1
        if loss < self.best_loss:
            self._keep(model, loss)

    def _keep(self, model: Model, loss: float) -> None:
        self.best_loss = loss
        self.conclusion.model = model
        self.conclusion.notes = [note for note in self.conclusion.notes if note != UNREAD]
        self.conclusion.sizes = dict(zip(self.rules, self.scale.tolist(), strict=True))

    def _model(self, trained: Mapping[str, Array]) -> Model:
        """The same policy, with traits that are of unit size, orthogonal and in order of size."""
        count = len(self.rules)
        own = {
            k.removeprefix("encoder."): x for k, x in trained.items() if k.startswith("encoder.")
        }
        own["embedding"] = own["embedding"][:, :count]
        raw = Traits((), {}, self.reader, self.encoding, own, self._own, self._template)
        traits, _ = raw.encoder.follow(Episodes(self.rules, self.encoding, self.sample))
        loadings = trained["loadings"][:, :count] * self.differs
        centre = traits[in_time(self.sample)[0]]  # Those of a stranger.
        turn, loadings_after = principal_traits(traits - centre, loadings)
        own["head.weight"] = (turn.T @ own["head.weight"]).astype(np.float32)
        own["head.bias"] = ((own["head.bias"] - centre) @ turn).astype(np.float32)
        variance = (loadings_after**2).sum(1) + 1e-30
        deviations = {
            self.rules[index]: tuple(map(short, loadings_after[:, index] / self.scale[index]))
            for index in np.flatnonzero(self.differs)
        }
        shares = tuple(map(short, variance / variance.sum()))
        return replace(self._start, population=replace(raw, shares=shares, deviations=deviations))

    def state(self) -> dict[str, Any]:
        """What one epoch hands to the next, beside the network and the best model."""
        return {"epoch": self.epoch, "idle": self.idle, "best_loss": self.best_loss}


def principal_traits(traits: Array, loadings: Array) -> tuple[Array, Array]:
    """For `traits` (S, K) and `loadings` (K, R): a map M (K, J) and loadings B (J, R).

    `traits @ M` are orthogonal with mean square 1, `traits @ M @ B` is `traits @ loadings`, and the
    rows of B are orthogonal and ever shorter. A trait without effect is left out.
    """
    variances, axes = np.linalg.eigh(traits.T @ traits / len(traits))
    deviation = np.sqrt(np.maximum(variances, 1e-10))
    left, sizes, right = np.linalg.svd(
        deviation[:, None] * (axes.T @ loadings), full_matrices=False
    )
    kept = sizes >= 1e-4 * sizes[0]
    sign = np.where(right.max(1) >= -right.min(1), 1.0, -1.0)
    return (axes / deviation @ left * sign)[:, kept], ((sign * sizes)[:, None] * right)[kept]
