"""Prescribing in MIMIC-III and MIMIC-IV."""

import re
from pathlib import Path
from typing import Literal

import pandas as pd

from lfir.datamodules.prepared import PreparedTable
from lfir.errors import InputError
from lfir.sources.mimic.cache import default_folder, mimic_steps
from lfir.sources.mimic.extraction import Recipe


class MimicData(PreparedTable):
    """Eight observations, and the drug classes ordered next. The files tell the version.

    Args:
        root: The folder of the download.
        drugs: For each class, a regular expression found in its drugs' names, in any case.
        ignored_routes: A regular expression for routes that do not count, such as eye drops.
        step: A day of an ICU stay, or a hospital visit.
        vitals_max_age: Hours for which a charted value is carried forward, with daily steps.
        labs_max_age: The same for a lab result.
        min_visits: Keep patients with at least this many hospital visits.
        years: Keep visits from the first to the last of these real years. MIMIC-IV only.
        patients: Sample at most this many patients.
        predicates: Named tests, as in {fever: temperature > 38}.
        validation: The share of patients that helps choose the number of rules.
        test: The share held out for the reported figures.
        split_seed: Chooses those patients, and the sample.
        subgroups: Columns of the step table by which the report breaks down its figures.
        later_from: Also hold out patients with a visit in or after this real year. MIMIC-IV only.
        cache_dir: Where extracted steps are kept. By default ~/.cache/lfir.
    """

    unit = "patients"

    def __init__(
        self,
        root: str,
        drugs: dict[str, str],
        ignored_routes: str = "",
        step: Literal["day", "visit"] = "day",
        vitals_max_age: float = 12,
        labs_max_age: float = 48,
        min_visits: int = 1,
        years: tuple[int, int] | None = None,
        patients: int | None = None,
        predicates: dict[str, str] | None = None,
        validation: float = 0.15,
        test: float = 0.2,
        split_seed: int = 0,
        subgroups: list[str] | None = None,
        later_from: int | None = None,
        cache_dir: str | None = None,
    ) -> None:
        super().__init__(
            "",
            "episode",
            [f"order_{name}" for name in drugs],
            "time",
            group="subject_id",
            ignore=["year"],
            predicates=predicates,
            validation=validation,
            test=test,
            split_seed=split_seed,
            subgroups=subgroups,
            later_from=later_from,
            later_column="year",
            terminal="ends",
        )
        for name, pattern in (drugs | {"ignored_routes": ignored_routes}).items():
            try:
                re.compile(pattern)
            except re.error as error:
                raise InputError(
                    f"The pattern for {name} is broken: {error}. Correct it."
                ) from error
        ages = {"chartevents": vitals_max_age, "labevents": labs_max_age}
        self.recipe = Recipe(
            drugs, ignored_routes, step, ages, min_visits, years, patients, split_seed
        )
        self.root, self.cache_dir = Path(root), Path(cache_dir or default_folder())
        self.optional = tuple(f"{kind}_{name}" for kind in ("on", "order") for name in drugs)

    def make(self) -> pd.DataFrame:
        return mimic_steps(self.root, self.recipe, self.cache_dir)
