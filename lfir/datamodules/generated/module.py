"""Generated tasks, for pretraining the generator."""

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from lfir.datamodules.generated.task import Generated, generate
from lfir.errors import InputError
from lfir.generator.generator import TreeBatch
from lfir.irl.objectives import Likelihood
from lfir.logic.formula import negate
from lfir.search.residuals import DenseSteps
from lfir.search.sampling import TreeSampler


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
        residuals.append(steps.residual(problem.residual(fit), problem.actions))
        for rule in planted[known:]:
            # Between two plain actions, only one has rules.
            action = rule.action if rule.action in problem.actions else problem.actions[0]
            raises = (task.rules[rule] > 0) == (action == rule.action)
            body = rule.body if raises else negate(rule.body)
            if tree := sampler.grammar.encode(rule._replace(action=action, body=body)):
                trees.append((number, *tree))
    if not trees:
        return None
    evidence = steps.evidence(residuals).along(trees).half()
    windows = sampler.windows_for(fit.point.policy, len(trees), rng)
    return TreeBatch(sampler.grammar, sampler.spelling, windows, [x[1:] for x in trees], evidence)


class Lessons(Dataset[TreeBatch]):
    """One batch for each task. A task depends only on the seed and its number, and is made once."""

    def __init__(self, count: int, seed: tuple[int, ...]) -> None:
        self.count = count
        self.seed = seed
        self._made: dict[int, TreeBatch] = {}

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> TreeBatch:
        rng = np.random.default_rng([*self.seed, index])
        while index not in self._made:
            if batch := lesson(generate(rng), rng):
                self._made[index] = batch
        return self._made[index]


class GeneratedData(LightningDataModule):
    """Random tables and relational logs with planted rules. No benchmark is among them.

    Args:
        tasks: How many to train on. The first epoch makes them, and keeps about 0.2 MB of each.
        validation_tasks: How many others to validate on.
        seed: For the tasks. It is apart from `seed_everything`, which sets the first weights.
    """

    def __init__(self, tasks: int = 4000, validation_tasks: int = 100, seed: int = 0) -> None:
        super().__init__()
        if min(tasks, validation_tasks) < 1 or seed < 0:
            raise InputError("Keep both numbers of tasks above 0, and --data.seed at 0 or more.")
        self.training = Lessons(tasks, (seed, 0))
        self.validation = Lessons(validation_tasks, (seed, 1))

    def train_dataloader(self) -> DataLoader[TreeBatch]:
        return self._loader(self.training)

    def val_dataloader(self) -> DataLoader[TreeBatch]:
        return self._loader(self.validation)

    def _loader(self, lessons: Lessons) -> DataLoader[TreeBatch]:
        """Unshuffled, so that each process meets its own tasks again."""
        assert self.trainer
        size, rank = self.trainer.world_size, self.trainer.global_rank
        share = DistributedSampler[int](lessons, size, rank, shuffle=False)
        return DataLoader(lessons, batch_size=None, sampler=share, collate_fn=lambda batch: batch)

    def transfer_batch_to_device(
        self, batch: TreeBatch, device: torch.device, dataloader_idx: int
    ) -> TreeBatch:
        """The generator moves the arrays that it needs."""
        return batch
