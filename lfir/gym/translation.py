"""Puts an environment's observations and actions in the words of the rules."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gymnasium.spaces import Discrete, Space

from lfir.datamodules.trajectories.steps import as_record, flattened, is_relational, renamed

Describe = Callable[[Any], Any]
"""From an observation to its facts, or to a row as a dict."""
NameAction = Callable[[Any], str]
"""From an action to its name in the rules, such as `move(a,b)`."""
Legal = Callable[[Any], Iterable[Any]]
"""From an observation to the actions that are allowed there."""


@dataclass(frozen=True)
class Translation:
    """The user's three functions, each with a default.

    Attributes:
        space: The environment's actions.
        names: What the model calls the values of an observation, if the fit renamed them.
    """

    space: Space[Any]
    describe: Describe | None = None
    name_action: NameAction = str
    legal: Legal | None = None
    names: Sequence[str] = ()

    def state(self, observation: Any) -> dict[str, Any]:
        """A row, or a record with `facts`. It is a copy, as an observation may change in place."""
        seen = self.describe(observation) if self.describe else observation
        if is_relational(seen):
            record = as_record(seen)
            return {"facts": (*record["facts"],), "numbers": dict(record.get("numbers") or {})}
        row = flattened(dict(seen) if hasattr(seen, "keys") else seen)
        named = isinstance(seen, Mapping) and row.keys() >= {*self.names}
        return row if named else renamed(row, self.names)

    def offered(self, observation: Any) -> dict[str, Any] | None:
        """By name, each legal action. None unless the actions can be listed."""
        if self.legal:
            return {self.name_action(x): x for x in self.legal(observation)}
        if not isinstance(self.space, Discrete):
            return None
        first = int(self.space.start)
        return {self.name_action(x): x for x in range(first, first + int(self.space.n))}
