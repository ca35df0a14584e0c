"""Keeps extracted steps, so that the large tables are read once."""

import hashlib
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from lfir.files import replacing
from lfir.sources.mimic.extraction import extract
from lfir.sources.mimic.layout import OBSERVATIONS, find_tables
from lfir.sources.mimic.recipe import Recipe

_REVISION = 2  # Raise it whenever the same files and recipe would give other steps.


def default_folder() -> Path:
    """Where steps are kept unless the user names a folder."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lfir"


def mimic_steps(root: Path, recipe: Recipe, folder: Path) -> pd.DataFrame:
    """The steps of the download at `root`, extracted unless `folder` already holds them."""
    tables = find_tables(root)
    files = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in tables.values()]
    key = hashlib.sha256(repr((_REVISION, files, recipe, OBSERVATIONS)).encode()).hexdigest()
    cached = folder / f"mimic-{key[:20]}.parquet"
    if not cached.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as spill, replacing(cached) as partial:
            extract(tables, recipe, spill).to_parquet(partial)
    return pd.read_parquet(cached)
