"""An agent's episodes: Minari, D4RL, imitation, or those of `lfir.gym.record`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from lfir.data.task import Task
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.facts.task import facts_task
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.schema import TableSchema
from lfir.datamodules.table.source import Source
from lfir.datamodules.table.task import table_task
from lfir.datamodules.trajectories import steps
from lfir.datamodules.trajectories.episodes import Episode, read_episodes
from lfir.errors import InputError


class TrajectoriesData(DemonstrationData):
    """Episodes of observations and actions. Endings and cut-offs are kept apart.

    Args:
        path: A Minari dataset's folder, or a .npz or .h5 file with the arrays observations,
            actions, terminals and perhaps timeouts.
        names: What to call the values of an observation, in order. By default obs0, obs1 and so on.
        ignore: Those that rules may not use.
        categorical: Those whose numbers are codes.
        history: With true, rules may look back at earlier steps of the episode.
        validation: The share of episodes that helps choose the number of rules.
        test: The share held out for the reported figures.
        split_seed: Chooses those episodes.
        env: A Gymnasium environment or its name. The rules play it, and their return is reported.
        expert: From an observation to an action. In `env`, it corrects the rules where they stray.
        describe: For `env`, as in `lfir.gym.record`.
        name_action: Likewise.
        legal: Likewise.
    """

    def __init__(
        self,
        path: str,
        names: list[str] | None = None,
        ignore: list[str] | None = None,
        categorical: list[str] | None = None,
        history: bool = False,
        validation: float = 0.15,
        test: float = 0.15,
        split_seed: int = 0,
        env: Any = None,
        expert: Callable[[Any], Any] | None = None,
        describe: Callable[[Any], Any] | None = None,
        name_action: Callable[[Any], str] | None = None,
        legal: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__()
        if env is None and (expert or describe or name_action or legal):
            raise InputError("expert, describe, name_action and legal need env. Pass that too.")
        self.env = env
        self.functions = expert, describe, name_action or str, legal
        self.path = path
        self.names = names or []
        self.history = history
        self.options = TableOptions(
            several=False,
            ignore=ignore or (),
            categorical=categorical or (),
            validation=validation,
            test=test,
            split_seed=split_seed,
            terminal=steps.ENDED,
            derived=True,
        )

    def load(self) -> Task:
        episodes = read_episodes(self.path)
        task = self._task(episodes)
        if self.env is None:
            return task
        if not find_spec("gymnasium"):
            raise InputError("--data.env needs Gymnasium. Run: pip install gymnasium")
        from lfir.gym.environment import GymEnvironment

        environment = GymEnvironment(self.env, episodes, self.names, *self.functions)
        environment.check(task)
        return replace(task, environment=environment)

    def _task(self, episodes: Sequence[Episode]) -> Task:
        first, options = episodes[0], self.options
        if steps.is_relational(first.observations[0]):
            shares = (options.validation, options.test, options.split_seed)
            return facts_task([*steps.step_records(episodes)], *shares, history=self.history)
        frame, actions = steps.step_table(episodes, self.names)
        action = steps.flattened(first.actions[0], steps.ACTION)
        amounts = [name for name in actions if isinstance(action[name], float)]
        amounts = [name for name in amounts if (frame[name] % 1 > 0).any()]
        codes = [name for name in actions if name not in amounts]
        roles = TableSchema(
            steps.EPISODE,
            None,
            actions,
            numbers=amounts,
            legal=None if first.legal is None else steps.LEGAL,
            history=self.history,
            observed=self.names,
        )
        seen = [*steps.renamed(steps.flattened(first.observations[0]), self.names)]
        options = replace(
            options,
            several=len(actions) > 1,
            categorical=[*options.categorical, *(codes if len(actions) == 1 else ())],
            keep=[name for name in seen if name not in options.ignore],
        )
        return table_task(Source(frame, "the trajectories"), roles, options, None, None, None)
