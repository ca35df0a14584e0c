"""Relational logs in JSON Lines."""

from lfir.data.dataset import Dataset, split_groups
from lfir.data.demonstrations import Demonstrations
from lfir.data.facts import demonstrations_of, infer_schema, read_steps
from lfir.data.scenes import FactSchema, fact_vocabulary
from lfir.datamodules.base import DemonstrationData
from lfir.logic.packed import Array


def relational_dataset(data: Demonstrations, schema: FactSchema, split: Array) -> Dataset:
    train = data.states.take((split == 0).nonzero()[0])
    return Dataset(schema, fact_vocabulary(train, schema), data, split)


class FactsData(DemonstrationData):
    """One step per line: episode, facts, legal actions and the action taken.

    Args:
        path: A .jsonl or .jsonl.gz file.
        validation: The share of episodes that helps choose the number of rules.
        test: The share held out for the reported figures.
        split_seed: Chooses those episodes.
    """

    def __init__(
        self, path: str, validation: float = 0.15, test: float = 0.15, split_seed: int = 0
    ) -> None:
        super().__init__()
        self.path, self.shares = path, (validation, test, split_seed)

    def load(self) -> Dataset:
        steps = read_steps(self.path)
        schema = infer_schema(steps)
        data = demonstrations_of(steps, schema)
        return relational_dataset(data, schema, split_groups(data.group, *self.shares))
