"""What all DataModules share: the task, and the loaders that serve it to the learner."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from lfir.choice.episodes import EpisodeBatch, Episodes
from lfir.data.demonstrations import Demonstrations
from lfir.data.task import Task
from lfir.data.transitions import Environment, Simulation
from lfir.generator.batches import TreeBatch
from lfir.search.privacy import impersonal
from lfir.search.sampling import TreeSampler

BATCHES_PER_ROUND = 6


@dataclass(frozen=True)
class GeneratorBatch:
    """A training batch: windows of steps, each with the trees that explain it best.

    Attributes:
        trees: None after a round that found no tree to learn from.
    """

    trees: TreeBatch | None


@dataclass(frozen=True)
class HeldOutBatch:
    """All that one validation or test measures.

    Attributes:
        steps: Whole splits, by the prefix under which their figures are logged.
        simulation: New problems to play, if there is a simulator.
        environment: New episodes to play, if the steps are an agent's.
    """

    steps: Mapping[str, Demonstrations]
    simulation: Simulation | None = None
    environment: Environment | None = None


class TreeBuffer(Dataset[GeneratorBatch]):
    """The best trees of the latest round, from which the training batches are drawn.

    As with a replay buffer, the learner fills it and a DataLoader reads it. A batch depends only
    on the seed, the round, its index and the rank, so a resumed run draws the same ones.
    """

    def __init__(self) -> None:
        self.fill([], seed=0, round_number=0, rank=0)

    def fill(
        self, samplers: Sequence[TreeSampler], seed: int, round_number: int, rank: int
    ) -> None:
        """Replace the contents with the trees of these searches, which then take turns."""
        self.samplers = [sampler for sampler in samplers if sampler.trees]
        self.seed = seed
        self.round_number = round_number
        self.rank = rank

    def __len__(self) -> int:
        return BATCHES_PER_ROUND

    def __getitem__(self, index: int) -> GeneratorBatch:
        if not self.samplers:
            return GeneratorBatch(None)
        sampler = self.samplers[(index + self.round_number) % len(self.samplers)]
        rng = np.random.default_rng([self.seed, self.round_number, index, self.rank])
        return GeneratorBatch(sampler.batch(rng))


@dataclass(frozen=True)
class ReaderBatch:
    """A training batch for the reader of people: the steps of some groups."""

    episodes: EpisodeBatch


@dataclass(frozen=True)
class ReaderEpoch(Dataset[ReaderBatch]):
    """Batches of training groups. They depend on `key` alone: the seed, the epoch and the rank."""

    episodes: Episodes
    batches: int
    key: tuple[int, int, int]

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> ReaderBatch:
        return ReaderBatch(self.episodes.batch(np.random.default_rng([*self.key, index])))


class DemonstrationData(LightningDataModule, ABC):
    """Serves a `Task`, which every process holds whole. A subclass implements `load`.

    Args:
        seed: For data that is simulated. By default it follows `seed_everything`.

    Attributes:
        trees: What the training loader draws from.
        reader_epoch: What it serves instead, while a reader of people is trained.
        evaluated: The task that the validation and test loaders serve. It is `task`, unless the
            learner has put the split of its own fit in place.
    """

    def __init__(self, seed: int | None = None) -> None:
        super().__init__()
        self.seed = (torch.initial_seed() if seed is None else seed) % (1 << 32)
        self.trees = TreeBuffer()
        self.reader_epoch: ReaderEpoch | None = None
        self.evaluated: Task

    @abstractmethod
    def load(self) -> Task:
        """Read or simulate the demonstrations. It is called once in each process."""

    @cached_property
    def task(self) -> Task:
        """What `load` returns, but that the search may test no label of a single person."""
        return impersonal(self.load())

    def name_objects(self, names: Collection[str]) -> None:
        """Let rules name some objects, if this data names objects on request."""

    def export(self, run_dir: Path) -> None:
        """Leave the steps in the run folder, if they are not in a file of the user's."""

    def prepare_data(self) -> None:
        """Load in one process first, so that a source with a cache on disk fills it once."""
        self.evaluated = self.task

    def setup(self, stage: str) -> None:
        """Load in every process, all with the first one's seed."""
        if self.trainer:
            self.seed = self.trainer.strategy.broadcast(self.seed)
        self.evaluated = self.task

    def train_dataloader(self) -> DataLoader[GeneratorBatch | ReaderBatch]:
        """Batches for the generator, drawn anew after each round; or for the reader of people."""
        return _loader(self.reader_epoch or self.trees)

    def val_dataloader(self) -> DataLoader[HeldOutBatch]:
        """One batch: the validation steps."""
        return _loader([HeldOutBatch(self._splits(val="validation"))])

    def test_dataloader(self) -> DataLoader[HeldOutBatch]:
        """One batch: the test steps, those of a later period, and the simulator."""
        steps = self._splits(test="test", later="later")
        return _loader([HeldOutBatch(steps, self.task.simulation, self.task.environment)])

    def predict_dataloader(self) -> DataLoader[Demonstrations]:
        """One batch: every step."""
        return _loader([self.task.data])

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        """Rules are evaluated on the CPU, and the generator moves the arrays that it needs."""
        return batch

    def _splits(self, **names: str) -> dict[str, Demonstrations]:
        parts = {prefix: self.evaluated.part(name) for prefix, name in names.items()}
        return {prefix: steps for prefix, steps in parts.items() if steps}


def _loader(batches: Any) -> DataLoader[Any]:
    """Gives every process every batch, so that under DDP no step is padded or counted twice."""
    # Lightning leaves a DistributedSampler in place, and one with a single replica divides nothing.
    whole = DistributedSampler[int](batches, num_replicas=1, rank=0, shuffle=False)
    return DataLoader(batches, batch_size=None, sampler=whole, generator=torch.Generator())
