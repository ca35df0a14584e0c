"""Reads Minari datasets, D4RL's arrays and imitation's trajectories as a list of episodes."""

import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lfir.errors import InputError
from lfir.files import read_text

_ARRAYS = ("observations", "actions", "terminals", "timeouts")


class Episode(NamedTuple):
    """One episode of an agent.

    Attributes:
        observations: One before each action, and perhaps one after the last.
        actions: Numbers, vectors or names.
        terminated: Whether it really ended, and was not just cut off.
        legal: For each action, the names of those that were allowed, if that is known.
    """

    observations: Sequence[Any]
    actions: Sequence[Any]
    terminated: bool
    legal: Sequence[Sequence[str]] | None = None


def read_episodes(data: Any) -> list[Episode]:
    """The episodes of a file, a Minari folder or dataset, a dict of arrays, or a list."""
    if isinstance(data, str | Path):
        data = _opened(Path(data))
    if isinstance(data, Mapping):
        found = _from_arrays(data)
    elif isinstance(data, Iterable):
        found = [*map(_episode, data)]
    else:
        raise InputError(f"Expected trajectories, not {type(data).__name__}.")
    for number, episode in enumerate(found):
        if len(episode.observations) - len(episode.actions) not in (0, 1):
            raise InputError(
                f"Episode {number} has {len(episode.observations)} observations for "
                f"{len(episode.actions)} actions. Give one before each action."
            )
    found = [episode for episode in found if len(episode.actions)]
    if not found:
        raise InputError("There are no episodes. Give at least one with an action.")
    return found


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"This file needs {name}: pip install 'minari[hdf5]'.") from error


def _opened(path: Path) -> Any:
    is_hdf5 = path.suffix.lower() in (".h5", ".hdf5")
    if not (path.is_dir() or is_hdf5 or path.suffix.lower() == ".npz"):
        raise InputError(
            f"{path} is no Minari folder, .npz or .h5 file. For a table, pass episode= and action=."
        )
    try:
        if path.is_dir():
            return _minari(path / "data" if (path / "data").is_dir() else path)
        with _library("h5py").File(path, "r") if is_hdf5 else np.load(path) as file:
            return {name: file[name][:] for name in _ARRAYS if name in file}
    except InputError:
        raise
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Save it again, with arrays of plain numbers."
        ) from error


def _minari(folder: Path) -> Any:
    """Without the spaces, Minari would run whatever the folder names as its environment."""
    stated = json.loads(read_text(folder / "metadata.json"))
    if not all(stated.get(space) for space in ("observation_space", "action_space")):
        raise InputError(
            f"{folder} does not state its spaces. If you trust it, open it with Minari, and give "
            "the dataset to lfir.fit."
        )
    return _library("minari").MinariDataset(folder)


def _from_arrays(arrays: Mapping[str, Any]) -> list[Episode]:
    for name in (name for name in _ARRAYS[:3] if name not in arrays):
        raise InputError(f"The arrays lack {name!r}. Give {', '.join(_ARRAYS)}, a row per step.")
    observations, actions, ended = (np.asarray(arrays[name]) for name in _ARRAYS[:3])
    ended = ended.ravel().astype(bool)
    cut = np.ravel(arrays.get("timeouts", 0 * ended)).astype(bool)
    if len({len(observations), len(actions), len(ended), len(cut)}) > 1:
        raise InputError(f"{', '.join(_ARRAYS)} differ in length. Give each a row per step.")
    bounds = np.unique([0, *np.flatnonzero(ended | cut) + 1, len(actions)])
    return [
        Episode([*observations[start:end]], [*actions[start:end]], bool(ended[end - 1]))
        for start, end in pairwise(bounds)
    ]


def _episode(given: Any) -> Episode:
    if isinstance(given, Episode):
        return given
    if hasattr(given, "terminations"):
        ended = bool(np.any(given.terminations))
        return Episode(_by_step(given.observations), _by_step(given.actions), ended)
    if hasattr(given, "acts"):
        return Episode(_by_step(given.obs), _by_step(given.acts), bool(given.terminal))
    raise InputError(
        f"A {type(given).__name__} is no episode. Give those of Minari, imitation or "
        "lfir.gym.record; for a table, pass episode= and action=."
    )


def _by_step(values: Any) -> list[Any]:
    """Minari keeps a Dict or Tuple space as an array for each of its parts."""
    if isinstance(values, Mapping):
        return [dict(zip(values, row, strict=True)) for row in _by_step((*values.values(),))]
    if isinstance(values, tuple):
        return [*zip(*map(_by_step, values), strict=True)]
    return [*values]
