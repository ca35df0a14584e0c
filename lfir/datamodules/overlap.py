"""Keeps a test file apart from the training log: no repeated rows, and no shared people."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import scipy  # Its `stats` loads when first used, which spares other commands half a second.

from lfir.data.episodes import first_steps
from lfir.data.task import Task
from lfir.errors import InputError
from lfir.logic.packed import Array

TEST_FILE = " (test file)"
"""Ends the name of each of a test file's episodes and groups."""

_ERROR_RATE = 1e-4  # Of refusing honest files. It is small, since no option overrules this check.


def refuse_shared_names(task: Task, read: Collection[str]) -> None:
    """A check for `Task.checks`: no episode or group has its name in both files."""
    own = {_plain(name) for name in task.groups if not name.endswith(TEST_FILE)}
    tested = [name.removesuffix(TEST_FILE) for name in task.groups if name.endswith(TEST_FILE)]
    if shared := [name for name in tested if _plain(name) in own]:
        raise InputError(
            f"--data.test_path: {len(shared)} of its {len(tested)} {task.unit}, such as "
            f"{shared[0]!r}, are in --data.path too, so they would not be held out. Remove them "
            "from one file. If they are different people, and each file has its own numbering, "
            "pass --data.test_renumbered true."
        )


def _plain(name: str) -> str:
    """One spelling for `P007` and `p7`, and for `7` and `7.0`."""
    return re.sub(r"(?<![\d.])0+(?=\d)|\.0+$", "", name.strip().casefold())


def refuse_repeats(content: Array, choice: Array, episode: Array, tested: Array) -> None:
    """Refuse a test file that repeats episodes of the training log, under whatever names.

    Short or simple episodes also repeat by chance. The training log shows how often.

    Args:
        content: (S,) a digest of each step, with its choice and without its episode's name.
        choice: (S,) a number for what was chosen.
        episode: (S,) the episode, whose steps are consecutive.
        tested: (S,) true for the test file's steps.
    """
    opens = first_steps(episode)
    starts = np.flatnonzero(opens)
    episode = np.cumsum(opens) - 1
    placed = pd.util.hash_array(content + (np.arange(len(opens)) - starts[episode]).astype("u8"))
    so_far = np.cumsum(placed) - (np.cumsum(placed) - placed)[starts][episode]
    held = tested[starts]
    whole = _in_training(np.add.reduceat(placed, starts), held)
    copies = whole & held
    by_chance = scipy.stats.hypergeom.sf(copies.sum() - 1, len(held), whole.sum(), held.sum())
    if by_chance >= _ERROR_RATE:
        copies[:] = False
    # Even one episode is a copy if it matches far longer than training episodes match each other.
    # A run of one choice is one coincidence, however long it is.
    turns = np.add.reduceat(opens | (np.diff(choice, prepend=0) != 0), starts, dtype=int)
    for digest in (content, so_far):
        seen = _in_training(digest, tested)
        matched = np.add.reduceat(seen, starts, dtype=int)
        long = (matched == np.bincount(episode)) & (matched > 2 * matched[~held].max())
        one_step = (seen[~tested].sum() + 1) / ((~tested).sum() + 1)
        copies |= held & long & (held.sum() * one_step**turns < _ERROR_RATE)
    if copies.any():
        raise InputError(
            f"--data.test_path: {copies.sum()} of its {held.sum()} episodes repeat rows of "
            "--data.path, so they would not be held out. Remove them from one file."
        )


def _in_training(digest: Array, tested: Array) -> Array:
    """Whether each digest is also that of something else, which is not `tested`."""
    codes = pd.factorize(digest)[0]
    return np.bincount(codes, ~tested)[codes] > ~tested
