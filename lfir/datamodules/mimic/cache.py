"""Keeps extracted steps where the user asks, so that the large tables are read once."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lfir.datamodules.mimic.extraction import extract
from lfir.datamodules.mimic.layout import OBSERVATIONS
from lfir.datamodules.mimic.recipe import Recipe
from lfir.files import replacing

_REVISION = 3  # Raise it whenever the same files and recipe would give other steps.


def cached_steps(tables: Mapping[str, Path], recipe: Recipe, folder: Path) -> pd.DataFrame:
    """The steps of a download, extracted unless `folder` already holds them."""
    files = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in tables.values()]
    key = hashlib.sha256(repr((_REVISION, files, recipe, OBSERVATIONS)).encode()).hexdigest()
    cached = folder / f"mimic-{key[:20]}.parquet"
    if not cached.exists():
        with replacing(cached) as partial:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            extract(tables, recipe, folder).to_parquet(partial)
    return pd.read_parquet(cached)
