"""How an event log becomes steps. A fitted model keeps this, to read new logs the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lfir.datamodules.events.durations import milliseconds
from lfir.datamodules.table.layout import listed
from lfir.datamodules.table.times import HOURS_IN
from lfir.errors import InputError

_LISTS = ("missing", "actions", "drop", "ignore", "categorical", "kinds")


@dataclass(frozen=True)
class EventRecipe:
    """The user's options, and what `complete_recipe` learns from the training log.

    `EventRecipe(**json.loads(json.dumps(dataclasses.asdict(recipe))))` equals the recipe.

    Attributes:
        case: The column that says which events belong together, or several.
        time: The column of the events' times; or several, such as a date and a time of day.
        event: The column that names each event's kind.
        time_format: The strptime form of the times, where they leave it in doubt.
        time_unit: What a numeric time counts: seconds, minutes, hours or days.
        decimal: The decimal mark, where the values leave it in doubt.
        missing: Further spellings of a missing value.
        actions: The kinds that are decided. If empty, `complete_recipe` lists all of them.
        every: The interval of the clock, such as "1h". Without it, a step decides the next moment.
        horizon: How long the clock runs in every case. By default, until the case's last event.
        max_age: How long a value is carried forward. By default, until the next one arrives.
        merge: For each new kind, the kinds that it replaces.
        drop: Kinds whose rows are removed, with their values.
        ignore: Columns to leave out.
        categorical: Columns whose numbers are codes.
        group: A column, such as the patient, that is copied to every row of its case.
        step: The name of the step table's column that orders a case's rows.
        decided: The name of its column that is 1 on decisions and 0 on other rows.
        kinds: Learned: the kinds of event, after merging and dropping.
        values: Learned: the columns of values, each a "number", a "flag" or "text".
        timed: Learned: whether times can be measured in hours.
        clock: Learned: the name of the step table's column that orders a person's cases, if any.
    """

    case: str | Sequence[str]
    time: str | Sequence[str]
    event: str
    time_format: str | None = None
    time_unit: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    actions: Sequence[str] = ()
    every: str | None = None
    horizon: str | None = None
    max_age: str | None = None
    merge: Mapping[str, Sequence[str]] = field(default_factory=dict)
    drop: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    group: str | None = None
    step: str = "step"
    decided: str = "is decided"
    kinds: Sequence[str] = ()
    values: Mapping[str, str] = field(default_factory=dict)
    timed: bool = True
    clock: str | None = None

    def __post_init__(self) -> None:
        # JSON gives lists for tuples, and YAML gives numbers for kinds such as 404.
        for name in _LISTS:
            object.__setattr__(self, name, _texts(getattr(self, name)))
        for name in ("case", "time"):
            if not isinstance(getattr(self, name), str):
                object.__setattr__(self, name, _texts(getattr(self, name)))
        merge = {str(new): _texts(old) for new, old in self.merge.items()}
        object.__setattr__(self, "merge", merge)
        self._check_options()

    def _check_options(self) -> None:
        if not (self.case and self.time) or len(set(self.keys)) < len(self.keys):
            raise InputError("--data.episode, --data.time and --data.event need different columns.")
        if self.time_unit not in (None, *HOURS_IN):
            raise InputError(f"--data.time_unit: use one of {', '.join(HOURS_IN)}.")
        if self.time_unit and len(listed(self.time)) > 1:
            raise InputError("--data.time_unit needs a single column as --data.time.")
        if self.decimal not in (None, ".", ","):
            raise InputError("--data.decimal: use . or ,")
        if self.horizon and not self.every:
            raise InputError("--data.horizon ends a clock. Add --data.every, as in 1h.")
        for option in ("every", "horizon", "max_age"):
            if (duration := getattr(self, option)) is not None:
                milliseconds(duration, option)
        merged = [kind for old in self.merge.values() for kind in old]
        for kind in merged:
            if merged.count(kind) > 1:
                raise InputError(f"--data.merge lists {kind!r} twice. Merge it into one kind.")

    @property
    def keys(self) -> list[str]:
        """The columns that every log must have."""
        return [*listed(self.case), *listed(self.time), self.event]

    @property
    def elapsed(self) -> str:
        """The name of the column of the time from a case's first event to the step."""
        return "hours elapsed" if self.timed else "time elapsed"

    def since(self, kind: str) -> str:
        """The name of the column of the time from a kind's latest event to the step."""
        return f"hours since {kind}" if self.timed else f"time since {kind}"

    @property
    def other_kinds(self) -> list[str]:
        """The kinds that are no decision. Rules look back at them as they do at the actions."""
        return [kind for kind in self.kinds if kind not in self.actions]

    @property
    def own_columns(self) -> list[str]:
        """The step table's columns, apart from those of values."""
        group = [self.group] if self.group not in (None, *listed(self.case)) else []
        return [
            *listed(self.case),
            *map(str, group),
            self.step,
            self.decided,
            *filter(None, [self.clock]),
            self.elapsed,
            *self.actions,
            *self.other_kinds,
            *map(self.since, self.kinds),
        ]

    @property
    def value_names(self) -> dict[str, str]:
        """For each column of values, its name in the step table: `last CRP` if `CRP` is a kind."""
        taken = {*self.own_columns, *self.kinds}
        return {column: f"last {column}" if column in taken else column for column in self.values}


def _texts(items: str | Sequence[object]) -> tuple[str, ...]:
    return (items,) if isinstance(items, str) else tuple(dict.fromkeys(map(str, items)))
