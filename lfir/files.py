"""Opening users' text files, and writing ours."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from lfir.errors import InputError


@contextmanager
def open_text(path: str | Path) -> Iterator[IO[str]]:
    """A UTF-8 file, gzipped if its name says so. Failures to read it become `InputError`."""
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Check the path and the file.") from error


def read_text(path: str | Path) -> str:
    """The whole of a file that `open_text` can read."""
    with open_text(path) as file:
        return file.read()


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
