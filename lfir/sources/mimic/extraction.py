"""Streams the native tables through DuckDB into one row per step; see docs/mimic.md."""

import logging
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from lfir.errors import InputError
from lfir.files import open_text
from lfir.sources.mimic.layout import COLUMNS, OBSERVATIONS

log = logging.getLogger("lfir")


@dataclass(frozen=True)
class Recipe:
    """Everything besides the files that decides the result; `MimicData` documents the fields."""

    drugs: Mapping[str, str]
    ignored_routes: str
    step: str
    max_age: Mapping[str, float]
    min_visits: int
    years: tuple[int, int] | None
    patients: int | None
    seed: int


def extract(tables: Mapping[str, Path], recipe: Recipe, spill: str) -> pd.DataFrame:
    """The steps. `attrs["cohort"]` counts the patients left after each exclusion."""
    settings: dict[str, Any] = {
        "memory_limit": "1GB",
        "temp_directory": spill,
        "preserve_insertion_order": False,
        "autoinstall_known_extensions": False,
    }
    with duckdb.connect(config=settings) as connection:
        threads = connection.execute("SELECT current_setting('threads')").fetchall()[0][0]
        connection.execute(f"SET threads = {min(threads, 4)}")  # Each needs its share of memory.
        connection.execute(f"SET enable_progress_bar = {sys.stdout.isatty()}")
        extraction = _Extraction(connection, tables, recipe)
        cohort = extraction.cohort()
        extraction.steps()
        extraction.orders()
        extraction.observations()
        steps = extraction.table()
    if steps.empty:
        raise InputError(f"No steps are left (patients: {cohort}). Widen the cohort options.")
    steps.attrs["cohort"] = cohort | {"with at least one step": int(steps.subject_id.nunique())}
    return steps


class _Extraction:
    def __init__(
        self, connection: duckdb.DuckDBPyConnection, tables: Mapping[str, Path], recipe: Recipe
    ) -> None:
        self.connection, self.tables, self.recipe = connection, tables, recipe
        self.columns = {table: self._header(table) for table in tables}
        self.iv = "stay_id" in self.columns["icustays"]
        self.daily = recipe.step == "day"

    def _header(self, table: str) -> list[str]:
        with open_text(self.tables[table]) as file:
            header = [name.strip().strip('"').lower() for name in file.readline().split(",")]
        if absent := [name for name in COLUMNS[table] if name not in header]:
            raise InputError(
                f"{self.tables[table]} has no column {absent[0]}. Use the native table."
            )
        return header

    def load(self, name: str, table: str, query: str, **parameters: Any) -> None:
        """Create a table from a query in which `source` is one of the native tables."""
        log.info("Reading %s", self.tables[table].name)
        source = """read_csv($path, header = true, delim = ',', quote = '"', escape = '"',
                             auto_detect = false, columns = $columns)"""
        columns = dict.fromkeys(self.columns[table], "VARCHAR")
        try:
            self.connection.execute(
                f"CREATE TABLE {name} AS WITH source AS (FROM {source}) {query}",
                {"path": str(self.tables[table]), "columns": columns, **parameters},
            )
        except duckdb.Error as error:
            reason = str(error).splitlines()[0]
            raise InputError(
                f"{self.tables[table]}: {reason}. Check the file against its checksum."
            ) from error

    def cohort(self) -> dict[str, int]:
        recipe, run = self.recipe, self.connection.execute
        if recipe.years and not self.iv:
            raise InputError("MIMIC-III does not reveal real years. Remove --data.years.")
        # Real years are known to within the three of anchor_year_group; take the middle one.
        shift = "anchor_year_group[:4]::INT + 1 - anchor_year::INT" if self.iv else "NULL::INT"
        self.load("people", "patients", f"SELECT subject_id, {shift} AS shift FROM source")
        self.load(
            "visits",
            "admissions",
            """SELECT subject_id, hadm_id, admittime::TIMESTAMP AS admitted,
                      dischtime::TIMESTAMP AS discharged, year(admitted) + shift AS year
               FROM source JOIN people USING (subject_id)""",
        )
        exclusions: dict[str, tuple[str, list[int]]] = {"in the database": ("false", [])}
        if recipe.years:
            label = "admitted from {} to {}".format(*recipe.years)
            exclusions[label] = "year NOT BETWEEN ? AND ?", list(recipe.years)
        if recipe.min_visits > 1:
            exclusions[f"with {recipe.min_visits} or more visits"] = (
                "subject_id IN (SELECT subject_id FROM visits GROUP BY 1 HAVING count(*) < ?)",
                [recipe.min_visits],
            )
        if recipe.patients:
            exclusions["sampled"] = (
                """subject_id NOT IN (SELECT subject_id FROM visits GROUP BY 1
                                      ORDER BY md5(subject_id || '/' || ?::VARCHAR) LIMIT ?)""",
                [recipe.seed, recipe.patients],
            )
        counts = {}
        for label, (condition, parameters) in exclusions.items():
            run(f"DELETE FROM visits WHERE {condition}", parameters)
            counts[label] = run("SELECT count(DISTINCT subject_id) FROM visits").fetchall()[0][0]
        return counts

    def steps(self) -> None:
        """Each step has the `moment` at which it is observed, and says which orders follow it."""
        if self.daily:
            stay = "stay_id" if self.iv else "icustay_id"
            self.load(
                "moments",
                "icustays",
                f"""SELECT source.subject_id, {stay} AS episode, hadm_id, year,
                        unnest(generate_series(intime::DATE + INTERVAL 1 DAY,
                                               outtime::TIMESTAMP, INTERVAL 1 DAY)) AS moment,
                        admitted, hadm_id AS ordering_visit
                    FROM source JOIN visits USING (hadm_id)""",
            )
        else:
            self.connection.execute(
                """CREATE TABLE moments AS
                   SELECT subject_id, subject_id AS episode, hadm_id, year, discharged AS moment,
                       admitted, lead(hadm_id) OVER (PARTITION BY subject_id
                                                     ORDER BY admitted, hadm_id) AS ordering_visit
                   FROM visits WHERE discharged > admitted QUALIFY ordering_visit IS NOT NULL"""
            )
        self.connection.execute(
            """CREATE TABLE steps AS
               SELECT row_number() OVER (ORDER BY episode::BIGINT, moment) AS step, *
               FROM (SELECT DISTINCT ON (episode, moment) * FROM moments ORDER BY hadm_id)"""
        )

    def orders(self) -> None:
        # MIMIC-III has dates only, so an order runs through the whole of its last day.
        start, stop = ("starttime", "stoptime") if self.iv else ("startdate", "enddate")
        self.connection.execute(
            "CREATE TABLE classes AS SELECT unnest(?) AS class, unnest(?) AS pattern",
            [list(self.recipe.drugs), list(self.recipe.drugs.values())],
        )
        self.load(
            "prescribed",
            "prescriptions",
            f"""SELECT hadm_id, drug, {start}::TIMESTAMP AS started, {stop}::TIMESTAMP AS stopped
                FROM source SEMI JOIN visits USING (hadm_id)
                WHERE drug_type IS DISTINCT FROM 'BASE'
                  AND NOT regexp_full_match(coalesce(route, '-'), $routes, 'i')""",
            routes=self.recipe.ignored_routes,
        )
        if self.daily:
            ordered = "started >= moment AND started < moment + INTERVAL 1 DAY"
            running = "started < moment AND stopped >= moment"
        else:
            ordered, running = "orders.hadm_id = ordering_visit", "orders.hadm_id = steps.hadm_id"
        self.connection.execute(
            f"""CREATE TABLE treated AS
                WITH named AS (SELECT drug, class
                               FROM (SELECT DISTINCT drug FROM prescribed), classes
                               WHERE regexp_matches(drug, pattern, 'i')),
                     orders AS (SELECT subject_id, hadm_id, class, started, stopped
                                FROM prescribed JOIN named USING (drug) JOIN visits USING (hadm_id))
                SELECT step, class, bool_or({ordered}) AS ordered, bool_or({running}) AS running
                FROM steps JOIN orders USING (subject_id)
                WHERE orders.hadm_id IN (steps.hadm_id, ordering_visit) GROUP BY ALL"""
        )

    def observations(self) -> None:
        items = pd.DataFrame(
            [
                (
                    str(item),
                    name,
                    found.table,
                    found.low,
                    found.high,
                    self.recipe.max_age[found.table],
                )
                for name, found in OBSERVATIONS.items()
                for item in found.items
            ],
            columns=["itemid", "name", "origin", "low", "high", "hours"],
        )
        self.connection.register("item_frame", items)
        self.connection.execute("CREATE TABLE items AS FROM item_frame")
        since = "moment - to_minutes((60 * hours)::BIGINT)" if self.daily else "admitted"
        for table in ("chartevents", "labevents"):
            stored = "storetime::TIMESTAMP" if "storetime" in self.columns[table] else "NULL"
            sound = "error IS DISTINCT FROM '1'" if "error" in self.columns[table] else "true"
            # The value, not the item id, tells Fahrenheit from Celsius: the ids get mixed up.
            self.load(
                f"latest_{table}",
                table,
                f""", events AS (
                    SELECT subject_id, name, hours, low, high, charttime::TIMESTAMP AS taken,
                        greatest(taken, {stored}) AS known, valuenum::DOUBLE AS number,
                        CASE WHEN name = 'temperature' AND number > 70
                             THEN round((number - 32) / 1.8, 1) ELSE round(number, 2) END AS level
                    FROM source JOIN items USING (itemid) WHERE origin = $origin AND {sound})
                SELECT step, name, arg_max(level, epoch(taken) + level / 1000) AS level
                FROM events JOIN steps USING (subject_id)
                WHERE level BETWEEN low AND high AND known < moment AND taken >= {since}
                GROUP BY ALL""",
                origin=table,
            )

    def table(self) -> pd.DataFrame:
        def fetch(query: str) -> pd.DataFrame:
            return self.connection.execute(query).df()

        steps = fetch(
            """SELECT step, subject_id::BIGINT AS subject_id, episode::BIGINT AS episode,
                   moment AS time, year FROM steps ORDER BY step"""
        ).set_index("step")
        levels = fetch("FROM latest_chartevents UNION ALL FROM latest_labevents")
        for name in OBSERVATIONS:
            steps[name] = levels[levels["name"] == name].set_index("step")["level"]
        treated = fetch("FROM treated")
        for prefix, flag in (("on", "running"), ("order", "ordered")):
            for drug in self.recipe.drugs:
                rows = treated[(treated["class"] == drug) & treated[flag].fillna(False)]
                steps[f"{prefix}_{drug}"] = steps.index.isin(rows["step"]).astype(int)
        steps["ends"] = (self.daily & ~steps["episode"].duplicated(keep="last")).astype(int)
        return steps.reset_index(drop=True)
