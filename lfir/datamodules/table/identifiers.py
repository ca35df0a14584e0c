"""Tells columns that name rows, episodes or kinds from columns that measure something."""

import re

import numpy as np

from lfir.logic.packed import Array

_FEW = 20
_MANY = 100
_LONG = 10**7
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|mrn)$|^index$|^unnamed: )|[a-z](Id|ID)$")
_SERIAL_NAME = re.compile(r"(?i)(^|[\W_])(number|no|nr|key|code|account|record)\.?$")
_AMOUNT_NAME = re.compile(r"(?i)(^|[\W_])(age|amount|count|total)($|[\W_])")
_CODE_NAME = re.compile(
    r"(?i)(^|_)((zip|post)?code|zip|icd|cpt|drg|diagnosis|(item)?id|type|kind|category|class"
    r"|condition|site|ward|region|race|ethnicity)(_?\d+|_[a-z]|_left|_right)?$"
)


def named_as_codes(name: str, values: Array) -> bool:
    """Whether numbers are whole, or a diagnosis such as 401.1, under a name such as `zip`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name)
    if _AMOUNT_NAME.search(words) or re.match(r"(?i)(n|num|number)_", words):
        return False
    if re.search(r"(?i)(^|_)icd_?\d*(_code)?$", words):
        return True
    return bool(_CODE_NAME.search(words)) and not (values % 1 > 0).any()


def look_like_codes(name: str, values: Array, episode: Array) -> bool:
    """Whether a few long, scattered, unrounded numbers recur in episode after episode.

    Measurements that recur fill their range, and amounts that someone chose are round.
    """
    filled = ~np.isnan(values)
    distinct, codes = np.unique(values[filled], return_inverse=True)
    if len(distinct) < 5 or (distinct % 1).any() or _AMOUNT_NAME.search(name):
        return False
    long = distinct[0] >= 100 and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    step = np.gcd.reduce(np.diff(distinct).astype(np.int64))
    if not long or step > 1 or np.ptp(distinct) < 10 * len(distinct):
        return False
    episodes = np.bincount(np.unique(np.column_stack([codes, episode[filled]]), axis=0)[:, 0])
    return bool(np.median(episodes) >= 5 and np.isin(distinct % 10, (0, 5, 9)).mean() < 0.75)


def labels_identify(name: str, codes: Array, episode: Array) -> bool:
    """Whether a column of labels, -1 where missing, looks like an identifier."""
    filled = codes >= 0
    distinct = len(np.unique(codes[filled]))
    if distinct <= _FEW:
        return False
    if _ID_NAME.search(name) or distinct > 0.5 * filled.sum():
        return True
    return _one_per_episode(codes[filled], episode[filled])


def numbers_identify(name: str, values: Array, episode: Array) -> bool:
    """Whether a column of numbers looks like an identifier.

    Salaries differ from person to person too, so differing is not enough: the name or the
    numbers must also show that they were handed out.
    """
    filled = ~np.isnan(values)
    distinct, codes = np.unique(values[filled], return_inverse=True)
    if len(distinct) <= _FEW or (distinct % 1).any():
        return False
    if _ID_NAME.search(name):
        return True
    if _AMOUNT_NAME.search(name):
        return False
    own = len(distinct) == len(codes) or _one_per_episode(codes, episode[filled])
    return own and bool(_SERIAL_NAME.search(name) or _counted(distinct) or _long(distinct))


def _one_per_episode(codes: Array, episode: Array) -> bool:
    pairs = np.unique(codes.astype(np.int64) * (int(episode.max()) + 1) + episode)
    return len(pairs) == len(np.unique(codes)) == len(np.unique(episode))


def _counted(distinct: Array) -> bool:
    """Consecutive; or so many and so close together that measurements would have repeated."""
    return bool(np.ptp(distinct) < len(distinct) * (2 if len(distinct) >= _MANY else 1))


def _long(distinct: Array) -> bool:
    """Eight digits or more, equally many in each, and not rounded as large amounts are."""
    same_width = len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    return bool(distinct[0] >= _LONG and same_width and (distinct % 10).any())
