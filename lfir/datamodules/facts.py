"""Relational logs in JSON Lines."""

from dataclasses import replace

from lfir.data.dataset import Dataset, split_groups
from lfir.data.demonstrations import Demonstrations
from lfir.datamodules.base import DemonstrationData
from lfir.logic.packed import Array
from lfir.sources.facts.naming import check_named, puzzle_pieces
from lfir.sources.facts.records import demonstrations_of, infer_schema, read_steps
from lfir.sources.facts.scenes import FactSchema, fact_vocabulary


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
        objects: Those that rules may name, such as the `red` of `colour(a,red)`. By default all
            the pieces of a small puzzle, and none in any other log.
    """

    def __init__(
        self,
        path: str,
        validation: float = 0.15,
        test: float = 0.15,
        split_seed: int = 0,
        objects: list[str] | None = None,
    ) -> None:
        super().__init__()
        self.path, self.shares, self.objects = path, (validation, test, split_seed), objects

    def load(self) -> Dataset:
        steps = read_steps(self.path)
        schema = infer_schema(steps)
        data = demonstrations_of(steps, schema)
        split = split_groups(data.group, *self.shares)
        pieces = puzzle_pieces([steps[row] for row in data.row[split == 0]])
        check_named(self.objects or [], steps, self.path)
        if objects := pieces if self.objects is None else self.objects:
            schema = replace(schema, objects=sorted(set(objects)))
            data = demonstrations_of(steps, schema)
        dataset = relational_dataset(data, schema, split)
        if pieces and self.objects is None:
            dataset.notes.append(
                f"The same {len(pieces)} objects and few states recur, so rules may name objects. "
                "For rules that carry over to other objects, pass --data.objects '[]'."
            )
        return replace(dataset, vocabulary=replace(dataset.vocabulary, few_states=bool(pieces)))
