"""A simulator of the user's own, with demonstrations by its expert or from a log."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from lfir.data.task import Task
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.facts.schema import FactSchema
from lfir.datamodules.facts.task import facts_task
from lfir.datamodules.worlds import check_recording, check_sizes, write_steps
from lfir.planning.simulation import WorldSimulation
from lfir.planning.worlds.adapter import ParsedState, SimulatorWorld, try_out
from lfir.planning.worlds.experts import ExpertLog, record_expert
from lfir.planning.worlds.simulator import Simulator


class SimulatorData(DemonstrationData):
    """Learns from demonstrations, and tests the rules on a simulator's new problems.

    Args:
        simulator: A subclass of lfir.datamodules.Simulator.
        path: A facts file of demonstrations. Without it, the simulator's expert is recorded.
        steps: How many steps of the expert to record.
        sizes: The least and the greatest size of a training problem.
        noise: The share of steps at which the recorded expert acts at random.
        test_sizes: The sizes of the new problems.
        test_problems: How many of each size.
        validation: The share of episodes that helps choose the number of rules.
        test: The share held out for the log loss and accuracy.
        split_seed: Chooses those episodes.
        objects: Those that rules may name, such as the `red` of `colour(a,red)`. By default none.
        seed: For the recorded and the new problems. By default it follows `seed_everything`.
    """

    def __init__(
        self,
        simulator: Simulator,
        path: str | None = None,
        steps: int = 4000,
        sizes: tuple[int, int] = (4, 12),
        noise: float = 0.05,
        test_sizes: tuple[int, ...] = (10, 50),
        test_problems: int = 200,
        validation: float = 0.15,
        test: float = 0.15,
        split_seed: int = 0,
        objects: list[str] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        check_sizes(sizes, test_sizes, smallest=1)
        check_recording(steps, noise, test_problems)
        self.simulator = simulator
        self.path = path
        self.steps = steps
        self.sizes = sizes
        self.noise = noise
        self.test_sizes = test_sizes
        self.test_problems = test_problems
        self.shares = (validation, test, split_seed)
        self.objects = objects or []

    @cached_property
    def _expert_log(self) -> ExpertLog:
        return record_expert(self.simulator, self.steps, self.sizes, self.noise, self.seed)

    def load(self) -> Task:
        task = facts_task(self.path or self._expert_log.records, *self.shares, self.objects)
        assert isinstance(task.schema, FactSchema)
        world = SimulatorWorld(self.simulator, task.schema, self.sizes)
        notes = [*task.notes, *try_out(world, [*self.sizes, *self.test_sizes])]
        visited = None
        if not self.path:
            visited = [ParsedState(self._expert_log.visited[row], world) for row in task.data.row]
            notes += self._expert_log.notes
        simulation = WorldSimulation(world, visited, self.test_sizes, self.test_problems, self.seed)
        return replace(task, simulation=simulation, notes=notes)

    def export(self, run_dir: Path) -> None:
        if not self.path:
            write_steps(run_dir, self._expert_log.records)
