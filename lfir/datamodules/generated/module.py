"""Generated tasks, for pretraining the generator."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from lfir.datamodules.generated.task import Generated, generate
from lfir.errors import InputError
from lfir.files import replacing
from lfir.generator.batches import TreeBatch, tree_batch
from lfir.irl.objectives import Likelihood
from lfir.logic.formula import negate
from lfir.search.residuals import DenseSteps
from lfir.search.sampling import TreeSampler

_EDITION = 1  # Names the cache. Raise it when the tasks or their evidence change.
_log = logging.getLogger(__name__)


def lesson(task: Generated, rng: np.random.Generator) -> TreeBatch | None:
    """The planted rules that a fit still lacks, each with the evidence along its tree.

    The fit first knows none of the rules, and then some. None if the grammar can write no rule.
    """
    problem = Likelihood().problem(task.data, 0, None)
    sampler = TreeSampler(problem, task.vocabulary, task.data.episode)
    steps = DenseSteps(problem, sampler.grammar, torch.device("cpu"), rng)
    planted = list(task.rules)
    residuals = []
    trees = []
    for number, known in enumerate(sorted({0, int(rng.integers(len(planted)))})):
        rules = [*problem.intercepts, *planted[:known]]
        fit = problem.fit(rules, np.zeros(len(rules)))
        residuals.append(steps.residual(problem.residual(fit), problem.actions, rules))
        for rule in planted[known:]:
            turned = task.rules[rule] < 0 and not rule.scale
            if tree := sampler.grammar.encode(
                rule._replace(body=negate(rule.body)) if turned else rule
            ):
                trees.append((number, *tree))
    if not trees:
        return None
    evidence = steps.evidence(residuals).along(trees).half()
    windows = sampler.windows_for(fit.point.policy, len(trees), rng)
    return tree_batch(sampler.grammar, sampler.spelling, windows, [x[1:] for x in trees], evidence)


class Lessons(Dataset[TreeBatch]):
    """One batch for each task. A task depends only on the seed and its number, and is made once."""

    def __init__(self, count: int, seed: tuple[int, ...], folder: Path) -> None:
        self.count = count
        self.seed = seed
        self.folder = folder

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> TreeBatch:
        key = (*self.seed, index)
        path = self.folder / f"{'-'.join(map(str, key))}.npz"
        if path.exists():
            with np.load(path, allow_pickle=False) as arrays:
                return TreeBatch.from_arrays(arrays)
        rng = np.random.default_rng(key)
        while not (batch := lesson(generate(rng), rng)):
            pass
        with replacing(path) as partial:
            self.folder.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                np.savez_compressed(file, **batch.arrays())  # type: ignore[arg-type]
        return batch


def _unchanged(batch: Any) -> Any:
    return batch


class GeneratedData(LightningDataModule):
    """Random relational logs and simulated decision makers. No real log is among them.

    Args:
        tasks: How many to train on. The first epoch makes them, and keeps 15 kB of each on disk.
        validation_tasks: How many others to validate on.
        seed: For the tasks. It is apart from `seed_everything`, which sets the first weights.
        cache_dir: Where to keep the tasks for later runs. By default they go when this run ends.
        workers: Further processes, for each device, that make and read tasks.
    """

    def __init__(
        self,
        tasks: int = 6000,
        validation_tasks: int = 100,
        seed: int = 0,
        cache_dir: str | None = None,
        workers: int = 0,
    ) -> None:
        super().__init__()
        if min(tasks, validation_tasks) < 1 or min(seed, workers) < 0:
            raise InputError(
                "Keep the numbers of tasks above 0, and seed and workers at 0 or more."
            )
        self._scratch = None if cache_dir else TemporaryDirectory(prefix="lfir-tasks-")
        root = self._scratch.name if self._scratch else str(cache_dir)
        folder = Path(root) / f"tasks-{_EDITION}"
        self.training = Lessons(tasks, (seed, 0), folder)
        self.validation = Lessons(validation_tasks, (seed, 1), folder)
        self.workers = workers

    def train_dataloader(self) -> DataLoader[TreeBatch]:
        return self._loader(self.training)

    def val_dataloader(self) -> DataLoader[TreeBatch]:
        return self._loader(self.validation)

    def _loader(self, lessons: Lessons) -> DataLoader[TreeBatch]:
        """Unshuffled, so that each process meets its own tasks again."""
        assert self.trainer
        size, rank = self.trainer.world_size, self.trainer.global_rank
        share = DistributedSampler[int](lessons, size, rank, shuffle=False)
        if size > 1 and not self.workers:  # Made between steps, each would wait for the slowest.
            _log.info(f"Process {rank} prepares {len(share):,} tasks.")
            for index in share:
                lessons[index]
        return DataLoader(
            lessons,
            None,
            sampler=share,
            num_workers=self.workers,
            collate_fn=_unchanged,
            persistent_workers=bool(self.workers),
        )

    def transfer_batch_to_device(
        self, batch: TreeBatch, device: torch.device, dataloader_idx: int
    ) -> TreeBatch:
        """The generator moves the arrays that it needs."""
        return batch
