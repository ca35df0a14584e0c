"""Relational logs in JSON Lines."""

from lfir.data.task import Task
from lfir.datamodules.base import DemonstrationData
from lfir.sources.facts.task import facts_task


class FactsData(DemonstrationData):
    """One step per line: episode, facts, legal actions and the action taken.

    Args:
        path: A .jsonl or .jsonl.gz file.
        validation: The share of episodes that helps choose the number of rules.
        test: The share held out for the reported figures.
        split_seed: Chooses those episodes.
        objects: Those that rules may name, such as the `red` of `colour(a,red)`. By default all
            the pieces of a small puzzle, and none in any other log.
        history: With true, rules may look back at earlier facts and actions of the episode.
        test_path: A file to hold out instead of a share of this one.
    """

    def __init__(
        self,
        path: str,
        validation: float = 0.15,
        test: float = 0.15,
        split_seed: int = 0,
        objects: list[str] | None = None,
        history: bool = False,
        test_path: str | None = None,
    ) -> None:
        super().__init__()
        self.path = path
        self.options = (validation, test, split_seed, objects, history, test_path)

    def load(self) -> Task:
        return facts_task(self.path, *self.options)
