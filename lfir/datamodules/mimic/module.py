"""Prescribing in MIMIC-III and MIMIC-IV."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas as pd

from lfir.datamodules.mimic.database import check_patterns
from lfir.datamodules.mimic.recipe import Recipe
from lfir.datamodules.mimic.steps import read_steps
from lfir.datamodules.prepared import PreparedTable
from lfir.errors import InputError, nearest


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
        cache_dir: A folder in which to keep the patients' steps for later fits. By default none.
        min_age: Keep visits of patients at least this old on admission. 0 keeps newborns too.
        lab_delay: Hours until a lab result is known, where the files do not say, as in MIMIC-III.
        premixed: A regular expression for carrier fluids that hold a drug, and so can be orders.
        folds: Cross-validate in this many folds instead of holding out a test share.
        export_steps: Leave the patients' steps in the run folder, as steps.parquet.
        doses: Classes whose dose is the action, each with its unit, as in {potassium: mEq}.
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
        min_age: int = 18,
        lab_delay: float = 2,
        premixed: str = "potassium|kcl",
        folds: int = 0,
        export_steps: bool = False,
        doses: dict[str, str] | None = None,
    ) -> None:
        doses = doses or {}
        for name in doses.keys() - drugs.keys():
            raise InputError(
                f"--data.doses: {name!r} is not in --data.drugs. {nearest(name, drugs)}"
            )
        super().__init__(
            "",
            "episode",
            [],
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
            folds=folds,
        )
        patterns = {f"drugs {name}": pattern for name, pattern in drugs.items()}
        check_patterns(patterns | {"ignored_routes": ignored_routes, "premixed": premixed})
        if not 0 <= lab_delay < math.inf:
            raise InputError(f"--data.lab_delay is {lab_delay}. Give 0 or more hours.")
        self.recipe = Recipe(
            drugs=drugs,
            ignored_routes=ignored_routes,
            premixed=premixed,
            step=step,
            max_age={"chartevents": vitals_max_age, "labevents": labs_max_age},
            lab_delay=lab_delay,
            min_age=min_age,
            min_visits=min_visits,
            years=years,
            patients=patients,
            seed=split_seed,
            doses=doses,
        )
        self.root = Path(root)
        self.cache_dir = cache_dir
        self.export_steps = export_steps
        optional = tuple(f"{kind}_{name}" for kind in ("on", "order") for name in drugs)
        when = "at midnight" if self.recipe.daily else "during the visit"
        meanings = {f"on_{name}": f"prescribed {when}, not necessarily given" for name in drugs}
        meanings |= {f"dose_{x}": f"the largest single dose ordered, in {doses[x]}" for x in doses}
        actions = [*map(self.recipe.column, drugs)]
        amounts = [*map(self.recipe.column, doses)]
        self.roles = replace(
            self.roles, actions=actions, numbers=amounts, optional=optional, meanings=meanings
        )

    def make(self) -> pd.DataFrame:
        return read_steps(self.root, self.recipe, self.cache_dir)

    def export(self, run_dir: Path) -> None:
        if self.export_steps:
            super().export(run_dir)
