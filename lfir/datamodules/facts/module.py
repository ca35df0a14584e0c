"""Relational logs in JSON Lines."""

from collections.abc import Collection

from lfir.data.task import Task
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.facts.task import facts_task


class FactsData(DemonstrationData):
    """One step per line: episode, facts, legal actions and the action taken.

    Args:
        path: A .jsonl or .jsonl.gz file.
        validation: The share of episodes that helps choose the number of rules.
        test: The share held out for the reported figures.
        split_seed: Chooses those episodes.
        objects: Those that rules may name, such as the `red` of `colour(a,red)`. Those that
            your own rules mention need no listing.
        history: With true, rules may look back at earlier facts and actions of the episode.
        test_path: A file to hold out instead of a share of this one.
        folds: Cross-validate in this many folds instead of holding out a test share.
        test_renumbered: The test file has its own numbering, so that a name in both files is two
            different people.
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
        folds: int = 0,
        test_renumbered: bool = False,
    ) -> None:
        super().__init__()
        self.path = path
        self.shares = (validation, test, split_seed)
        self.objects = objects or []
        self.history = history
        self.test_path = test_path
        self.test_renumbered = test_renumbered
        self.folds = folds
        self.mentioned: set[str] = set()

    def name_objects(self, names: Collection[str]) -> None:
        if new := set(names) - {*self.objects, *self.mentioned}:
            self.mentioned |= new
            vars(self).pop("task", None)

    def load(self) -> Task:
        return facts_task(
            self.path,
            *self.shares,
            objects=self.objects,
            history=self.history,
            test_path=self.test_path,
            folds=self.folds,
            mentioned=sorted(self.mentioned),
            test_renumbered=self.test_renumbered,
        )
