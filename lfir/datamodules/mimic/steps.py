"""The steps of a download: for a fit, and again for `predict` and `explain`, without Lightning."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from lfir.datamodules.mimic.cache import cached_steps
from lfir.datamodules.mimic.extraction import extract
from lfir.datamodules.mimic.layout import find_tables
from lfir.datamodules.mimic.recipe import Recipe


def read_steps(root: Path, recipe: Recipe, cache_dir: str | None) -> pd.DataFrame:
    """From the cache, if there is one that holds them."""
    tables = find_tables(root)
    return cached_steps(tables, recipe, Path(cache_dir)) if cache_dir else extract(tables, recipe)


def steps_of_run(arguments: Mapping[str, Any]) -> pd.DataFrame:
    """Those that `MimicData` makes from its arguments, all of which a run's config lists."""
    ages = {"chartevents": arguments["vitals_max_age"], "labevents": arguments["labs_max_age"]}
    years = arguments["years"] and tuple(arguments["years"])
    settings = {**arguments, "max_age": ages, "years": years, "seed": arguments["split_seed"]}
    settings["doses"] = arguments.get("doses") or {}
    recipe = Recipe(**{field.name: settings[field.name] for field in fields(Recipe)})
    return read_steps(Path(arguments["root"]), recipe, arguments["cache_dir"])
