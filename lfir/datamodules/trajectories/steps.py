"""Episodes as the rows of a table, or as the records of a relational log."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lfir.datamodules.trajectories.episodes import Episode
from lfir.errors import InputError

EPISODE, ACTION, ENDED, LEGAL = "episode", "action", "episode_ended", "legal_actions"
MOST_NUMBERS = 1000


def is_relational(state: Any) -> bool:
    """Whether a state is facts, alone or in a record with numbers."""
    if isinstance(state, Mapping):
        return "facts" in state
    return isinstance(state, list | tuple | set | frozenset) and all(
        isinstance(x, str) for x in state
    )


def as_record(state: Any) -> dict[str, Any]:
    return dict(state) if isinstance(state, Mapping) else {"facts": [*state]}


def flattened(value: Any, name: str = "") -> dict[str, Any]:
    """The single values in an observation, by key and place: `obs0`, `obs1`, or `speed`."""
    if isinstance(value, Mapping):
        parts = [flattened(x, f"{name}_{key}" if name else str(key)) for key, x in value.items()]
    elif isinstance(value, tuple):
        parts = [flattened(x, f"{name or 'obs'}{place}") for place, x in enumerate(value)]
    else:
        cells = np.asarray(value)
        if cells.size > MOST_NUMBERS:
            raise InputError(
                f"An observation has {cells.size:,} numbers, and the limit is {MOST_NUMBERS:,}. "
                "Describe it by a few features or facts."
            )
        places = range(cells.size) if cells.size > 1 else [""]
        names = (f"{name or 'obs'}{place}" for place in places)
        return dict(zip(names, cells.ravel().tolist(), strict=False))
    return {key: x for part in parts for key, x in part.items()}


def renamed(row: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    if names and not len(names) == len({*names}) == len(row):
        raise InputError(
            f"An observation has {len(row)} values, but the names are {', '.join(names)}. "
            "Give each value one name."
        )
    return dict(zip(names or row, row.values(), strict=True))


def step_table(episodes: Sequence[Episode], names: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """A row for each observation, and the columns of the action. A last observation has none."""
    frames = []
    for number, episode in enumerate(episodes):
        seen = pd.DataFrame([renamed(flattened(x), names) for x in episode.observations])
        done = pd.DataFrame([flattened(x, ACTION) for x in episode.actions], dtype=object)
        for name in {*seen} & {*done, EPISODE, ENDED, LEGAL}:
            raise InputError(f"An observation has a part named {name!r}. Give it another name.")
        frame = seen.join(done).assign(**{EPISODE: number})
        frame[ENDED] = (frame.index == len(frame) - 1) & episode.terminated
        if episode.legal is not None:
            frame[LEGAL] = pd.Series([*map("|".join, episode.legal)])
        frames.append(frame)
    return pd.concat(frames, ignore_index=True).infer_objects(), [*done]


def step_records(episodes: Sequence[Episode]) -> Iterator[dict[str, Any]]:
    """Without a list of the legal actions, all that were ever taken are."""
    taken = sorted({str(action) for episode in episodes for action in episode.actions})
    for number, (states, actions, terminated, legal) in enumerate(episodes):
        for step, action in enumerate(actions):
            choice = {"legal": legal[step] if legal else taken, "action": str(action)}
            yield as_record(states[step]) | choice | {"episode": number}
        if terminated and len(states) > len(actions):
            yield as_record(states[-1]) | {"episode": number, "done": True}
