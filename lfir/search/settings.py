"""The search's options."""

from collections.abc import Collection
from dataclasses import dataclass, field

from lfir.errors import InputError


@dataclass
class SearchSettings:
    """Limits and effort of the rule search.

    Args:
        max_rules: Most rules per decision, intercepts included. By default, a table's policy
            gets 10 beside intercepts and pinned rules, or 4 for each intercept if that is more;
            relational data and rewards get 40, or two per action.
        max_nodes: Most nodes in a rule. Four nested quantifiers around one test have 13.
        penalty: Multiplies each rule's code length. Raise it for fewer rules.
        forbid: Facts, columns or named tests that discovered rules may not use.
        scaled: Whether to propose rules that grow with a numeric column.
        proposals: Trees sampled from the generator per round; down to a third of that while only
            edits are accepted.
        edits: Random edits per round. With 0, only the generator proposes.
        patience: Stop after this many rounds without a better rule set. By default 8, or as
            few as 3 where there are many yes/no decisions, or 2 once no proposal comes near
            its cost.
        max_steps: Search on at most this many steps. The last refit uses them all.
        max_total_nodes: Most nodes in all the discovered rules of a decision together.
        rising: By action, the columns with which its score may only rise, as in {treat: [lactate]}.
        falling: Likewise, only fall.
        max_tests: Most tests in a table's policy rule, its scale and those of the past included.
    """

    max_rules: int | None = None
    max_nodes: int = 13
    penalty: float = 1.0
    forbid: list[str] = field(default_factory=list)
    scaled: bool = True
    proposals: int = 96
    edits: int = 800
    patience: int | None = None
    max_steps: int = 60_000
    max_total_nodes: int | None = None
    rising: dict[str, list[str]] = field(default_factory=dict)
    falling: dict[str, list[str]] = field(default_factory=dict)
    max_tests: int = 4

    def __post_init__(self) -> None:
        least = {"max_rules": 1, "max_nodes": 1, "patience": 1, "max_steps": 64}
        least |= {"max_total_nodes": 1, "max_tests": 1}
        for name, bound in (least | {"penalty": 0, "proposals": 0, "edits": 0}).items():
            if getattr(self, name) is not None and getattr(self, name) < bound:
                raise InputError(f"--model.search.{name} must be at least {bound}.")
        if self.max_nodes > 100:
            raise InputError("--model.search.max_nodes must be at most 100.")
        for option in ("rising", "falling"):
            given = getattr(self, option).items()
            setattr(self, option, {str(k): [v] if isinstance(v, str) else [*v] for k, v in given})
        for action, columns in self.rising.items():
            for column in set(columns) & set(self.falling.get(action, ())):
                raise InputError(f"{action!r} cannot both rise and fall with {column!r}. Keep one.")

    def wishes(self, actions: Collection[str]) -> dict[str, dict[str, int]]:
        """By column, 1 or -1 for each of some actions that must rise or fall with it."""
        found: dict[str, dict[str, int]] = {}
        for sign, asked in ((1, self.rising), (-1, self.falling)):
            for action in filter(actions.__contains__, asked):
                for column in asked[action]:
                    found.setdefault(column, {})[action] = sign
        return found
