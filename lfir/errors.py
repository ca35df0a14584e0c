"""The one error that means "the input is wrong"."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the place and the fix, and the CLI prints nothing else."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that points to the known name closest to a wrong one."""
    names = [str(candidate) for candidate in known]
    by_lower = {candidate.lower(): candidate for candidate in names}
    if close := get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.5):
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Use one of: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."


def first_few(names: Iterable[str], most: int = 5) -> str:
    """Some names for a message, and how many more there are."""
    every = list(names)
    return ", ".join(every[:most]) + f" and {len(every) - most} more" * (len(every) > most)
