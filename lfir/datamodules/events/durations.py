"""Lengths of time. They are whole milliseconds, so that an event on a tick compares exactly."""

import re

from lfir.errors import InputError

HOUR = 3_600_000
_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), HOUR // 3600),
    **dict.fromkeys(("min", "minute", "minutes"), HOUR // 60),
    **dict.fromkeys(("h", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), 24 * HOUR),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 24 * HOUR),
}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) *([a-z]+)")


def milliseconds(text: str, option: str) -> int:
    """The length of a duration such as "30min". A bare number is refused, as is the unclear "m"."""
    found = _DURATION.fullmatch(str(text).strip().lower())
    length = round(float(found[1]) * _UNITS.get(found[2], 0)) if found else 0
    if length < 1:
        raise InputError(
            f"--data.{option}: {text!r} is not a length of time. Write a positive number and a "
            "unit, as in 45s, 30min, 1h, 2d or 1w."
        )
    return length
