"""Gives each step of the cohort its observations and its orders; see docs/mimic.md."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lfir.data.episodes import safe_count
from lfir.datamodules.mimic.cohort import has_ages, select_cohort
from lfir.datamodules.mimic.database import Database, open_database
from lfir.datamodules.mimic.layout import OBSERVATIONS
from lfir.datamodules.mimic.recipe import Recipe
from lfir.errors import InputError

_GAPS = {
    "stays WHERE left_at IS NULL": (
        "ICU stays without an end ({}) last until the next stay or the end of the hospital visit."
    ),
    "orders WHERE stopped IS NULL AND started IS NOT NULL": (
        "Prescriptions without an end ({}) run until the end of the hospital visit."
    ),
    "orders WHERE started IS NULL": "Prescriptions without a start ({}) fall on no day.",
}


def extract(
    tables: Mapping[str, Path], recipe: Recipe, scratch: Path | None = None
) -> pd.DataFrame:
    """One row per step. Working files go to `scratch`, or the temporary folder, and are removed.

    `attrs["cohort"]` counts the patients left after each exclusion, and `attrs["notes"]` lists
    what had to be assumed.
    """
    with open_database(tables, scratch) as database:
        cohort = select_cohort(database, recipe)
        _find_orders(database, recipe)
        _find_observations(database, recipe)
        steps = _step_table(database, recipe)
        steps.attrs = {"cohort": cohort, "notes": _assumptions(database, recipe)}
    return steps


def _find_orders(database: Database, recipe: Recipe) -> None:
    database.run(
        """CREATE TABLE classes AS
           SELECT unnest(?) AS class, unnest(?) AS pattern, lower(unnest(?)) AS wanted""",
        [
            [*recipe.drugs],
            [*recipe.drugs.values()],
            [recipe.doses.get(x, "") for x in recipe.drugs],
        ],
    )
    if recipe.daily:
        ordered = "started >= moment AND started < moment + INTERVAL 1 DAY"
        running = "started < moment AND (stopped IS NULL OR stopped >= moment)"
    else:
        ordered = "orders.hadm_id = ordering_visit"
        running = "orders.hadm_id = steps.hadm_id"
    database.run(
        """CREATE TABLE orders AS
           WITH named AS (SELECT drug, class, wanted
                          FROM (SELECT DISTINCT drug FROM prescribed), classes
                          WHERE regexp_matches(drug, pattern, 'i'))
           SELECT subject_id, hadm_id, class, started, stopped, unit,
               CASE WHEN unit = wanted AND dose > 0 AND isfinite(dose) THEN dose END AS dose
           FROM prescribed JOIN named USING (drug) JOIN visits USING (hadm_id)
           WHERE counts"""
    )
    for drug, unit in recipe.doses.items():
        _check_unit(database, drug, unit)
    database.run(
        f"""CREATE TABLE treated AS
            SELECT step, class, bool_or({ordered}) AS ordered, bool_or({running}) AS running,
                max(dose) FILTER ({ordered}) AS dose
            FROM steps JOIN orders USING (subject_id)
            WHERE orders.hadm_id IN (steps.hadm_id, ordering_visit) GROUP BY ALL"""
    )


def _check_unit(database: Database, drug: str, unit: str) -> None:
    """Most of a class's orders must give a dose in its unit."""
    query = "SELECT count(dose), count(*), mode(unit) FROM orders WHERE class = ?"
    usable, every, usual = database.run(query, [drug]).fetchall()[0]
    if 2 * usable <= every:
        other = f"Most are in {usual}. " * bool(usual and usual != unit.lower())
        raise InputError(
            f"--data.doses {drug}: too few of its orders give a dose in {unit}. {other}Name "
            "another unit, narrow the class, or leave it out."
        )


def _find_observations(database: Database, recipe: Recipe) -> None:
    items = pd.DataFrame(
        [
            (item, name, found.table, found.low, found.high, recipe.max_age[found.table])
            for name, found in OBSERVATIONS.items()
            for item in found.items
        ],
        columns=["itemid", "name", "origin", "low", "high", "hours"],
    )
    database.connection.register("item_frame", items)
    database.run("CREATE TABLE items AS FROM item_frame")
    since = "moment - to_minutes((60 * hours)::BIGINT)" if recipe.daily else "admitted"
    for table, delay in (("chartevents", 0), ("labevents", recipe.lab_delay)):
        stored = database.optional(table, "storetime")
        error = database.optional(table, "error")
        # The value, not the item id, tells Fahrenheit from Celsius: the ids get mixed up.
        database.load(
            f"latest_{table}",
            table,
            f""", events AS (
                SELECT subject_id, name, hours, low, high, charttime::TIMESTAMP AS taken,
                    greatest(taken, coalesce({stored}::TIMESTAMP,
                                             taken + to_seconds($delay))) AS known,
                    valuenum::DOUBLE AS number,
                    CASE WHEN name = 'temperature' AND number > 70
                         THEN round((number - 32) / 1.8, 1) ELSE round(number, 2) END AS level
                FROM source JOIN items USING (itemid)
                WHERE origin = $origin AND {error}::DOUBLE IS DISTINCT FROM 1)
            SELECT step, name, arg_max(level, epoch(taken) + level / 1000) AS level
            FROM events JOIN steps USING (subject_id)
            WHERE level BETWEEN low AND high AND known < moment AND taken >= {since}
            GROUP BY ALL""",
            origin=table,
            delay=round(3600 * delay),
        )


def _step_table(database: Database, recipe: Recipe) -> pd.DataFrame:
    steps = database.run(
        "SELECT step, subject_id, episode, moment AS time, year, finished FROM steps ORDER BY step"
    ).df()
    steps = steps.set_index("step")
    levels = database.run("FROM latest_chartevents UNION ALL FROM latest_labevents").df()
    for name in OBSERVATIONS:
        steps[name] = levels[levels["name"] == name].set_index("step")["level"]
    treated = database.run("FROM treated").df()
    for prefix, flag in (("on", "running"), ("order", "ordered")):
        for drug in recipe.drugs:
            rows = treated[(treated["class"] == drug) & treated[flag].fillna(False)]
            steps[f"{prefix}_{drug}"] = steps.index.isin(rows["step"]).astype(int)
    for drug in recipe.doses:
        doses = treated[treated["class"] == drug].set_index("step")["dose"].reindex(steps.index)
        steps[recipe.column(drug)] = doses.where(steps.pop(f"order_{drug}") == 1, 0.0)
    last = ~steps["episode"].duplicated(keep="last")
    steps["ends"] = (steps.pop("finished") & last).astype(int)
    return steps.reset_index(drop=True)


def _assumptions(database: Database, recipe: Recipe) -> list[str]:
    notes = []
    if "storetime" not in database.columns["labevents"]:
        notes.append(
            "The files do not say when a lab result became known. Each counts from "
            f"{recipe.lab_delay:g} hour(s) after its sample was taken (--data.lab_delay)."
        )
    if recipe.min_age and not has_ages(database):
        notes.append("The table of patients gives no ages, so children could not be excluded.")
    if "deathtime" not in database.columns["admissions"]:
        notes.append("The table of admissions has no deathtime, so steps may lie after a death.")
    for drug, unit in recipe.doses.items():
        query = "SELECT count(*) FROM treated WHERE class = ? AND ordered AND dose IS NULL"
        if count := database.number(query, [drug]):
            notes.append(
                f"Steps whose orders of {drug} give no dose in {unit} ({safe_count(count)}) are "
                "no decisions."
            )
    for rows, treatment in _GAPS.items() if recipe.daily else ():
        if count := database.number(f"SELECT count(*) FROM {rows}"):
            notes.append(treatment.format(safe_count(count)))
    return notes
