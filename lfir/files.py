"""Opening users' text files, and writing ours."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from bs4 import UnicodeDammit

from lfir.errors import InputError

_ENCODINGS = ("utf-8", "windows-1252", "utf-16le", "utf-16be")
_GARBLED = re.compile("ï»¿|â€|[ÂÃ][\xa0-\xbf]")  # UTF-8 as Windows-1252 shows it.


@contextmanager
def _opened(path: str | Path, mode: str, **options: Any) -> Iterator[Any]:
    """A file, gzipped if its name says so. Failures to read it become `InputError`."""
    opener: Any = gzip.open if str(path).lower().endswith(".gz") else open
    try:
        with opener(path, mode, **options) as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Check the path and the file.") from error


def open_text(path: str | Path) -> AbstractContextManager[IO[str]]:
    """A UTF-8 file that may be too large to read at once."""
    return _opened(path, "rt", encoding="utf-8-sig", newline="")


def read_text(path: str | Path) -> str:
    """A whole file in UTF-8, Windows-1252 or UTF-16, without its byte-order marks."""
    with _opened(path, "rb") as file:
        # It tries encodings in order. Statistical detectors take a UTF-8 "°C" for Windows-1252.
        found = UnicodeDammit(file.read() or b"\n", user_encodings=_ENCODINGS[:2])
    text = found.unicode_markup or ""
    doubtful = found.original_encoding == "windows-1252" and _GARBLED.search(text)
    if found.original_encoding not in (None, *_ENCODINGS) or doubtful or "\0" in text:
        raise InputError(
            f"{path} is not text in one encoding of UTF-8, Windows-1252 and UTF-16. Save it again "
            "as UTF-8."
        )
    return text.replace("\ufeff", "")


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A temporary path that becomes `path` only once it is completely written."""
    partial = Path(path).with_name(f".{Path(path).name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        with suppress(OSError):  # It is gone already, or the disk takes no changes.
            partial.unlink()


def unwritable(path: str | Path, error: OSError) -> InputError:
    """The error for a disk that is full or read-only."""
    reason = error.strerror or error
    return InputError(f"Cannot write {path}: {reason}. Make room there, or choose another place.")


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8, so that the file is either whole or as it was."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
