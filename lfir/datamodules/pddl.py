"""Planning problems and their plans, in PDDL."""

from pathlib import Path

from lfir.data.task import Task
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.worlds import write_visited
from lfir.errors import InputError
from lfir.files import read_text, write_text
from lfir.planning.pddl.task import pddl_task


class PddlData(DemonstrationData):
    """Learns from plans, and tests the rules by playing held-out problems.

    Args:
        domain: The domain file.
        problems: A folder of problems, such as p01.pddl.
        plans: A folder with their plans, such as p01.plan.
        validation: The share of problems that helps choose the number of rules.
        test: The share held out for the reported figures.
        split_seed: Chooses those problems.
        practice: Rounds in which the rules play the training problems, and are then fitted to
            the best plans so far. With 0, the rules only imitate the given plans.
    """

    def __init__(
        self,
        domain: str,
        problems: str,
        plans: str,
        validation: float = 0.1,
        test: float = 0.1,
        split_seed: int = 0,
        practice: int = 5,
    ) -> None:
        super().__init__()
        if practice < 0:
            raise InputError("--data.practice must be at least 0.")
        self.domain = domain
        self.options = (problems, plans, validation, test, split_seed, practice)

    def load(self) -> Task:
        return pddl_task(self.domain, *self.options)

    def export(self, run_dir: Path) -> None:
        write_text(run_dir / "domain.pddl", read_text(self.domain))
        write_visited(run_dir, self.task, lambda state, _: state.problem.objects)
