"""Chooses the visits and the steps, and counts what each exclusion removes."""

from typing import Any

from lfir.data.episodes import safe_count
from lfir.datamodules.mimic.database import Database
from lfir.datamodules.mimic.recipe import Recipe
from lfir.errors import InputError


def select_cohort(database: Database, recipe: Recipe) -> dict[str, int]:
    """Create the tables `visits`, `prescribed` and `steps`.

    Returns:
        The patients left after each exclusion. Its label counts the visits or steps removed.
    """
    if recipe.years and not database.iv:
        raise InputError("MIMIC-III does not reveal real years. Remove --data.years.")
    _load_visits(database)
    tally = _Tally(database)
    tally.count("in the database", "visits")
    _exclude_visits(tally, recipe)
    _create_steps(database, recipe)
    _exclude_steps(tally, recipe)
    return tally.patients


def has_ages(database: Database) -> bool:
    """Whether the table of patients says how old they are."""
    return ("anchor_age" if database.iv else "dob") in database.columns["patients"]


def _require(database: Database, rows: str, table: str, column: str) -> None:
    """Refuse a gap in a column that the native table always fills."""
    if database.number(f"SELECT count(*) FROM {rows}"):
        raise InputError(
            f"{database.tables[table]} has a row with no {column}. Fill it in, or remove the row."
        )


class _Tally:
    """Removes rows of `visits` or `steps`, and records how many patients are left."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.patients: dict[str, int] = {}

    def count(self, label: str, table: str) -> None:
        left = self.database.number(f"SELECT count(DISTINCT subject_id) FROM {table}")
        if not left:
            raise InputError(
                f"No steps are left: there are no patients {label}. Widen the cohort options."
            )
        self.patients[label] = left

    def exclude(self, label: str, table: str, condition: str, *parameters: Any) -> None:
        removed = self.database.number(f"DELETE FROM {table} WHERE {condition}", list(parameters))
        self.count(f"{label} ({safe_count(removed)} {table} excluded)", table)


def _load_visits(database: Database) -> None:
    if database.iv:
        # Real years are known to within the three of anchor_year_group; take the middle one.
        shift = "anchor_year_group[:4]::INT + 1 - anchor_year::INT"
        anchor_age = database.optional("patients", "anchor_age")
        born = f"make_date(anchor_year::INT - {anchor_age}::INT, 1, 1)"
    else:
        shift = "NULL::INT"
        born = f"{database.optional('patients', 'dob')}::TIMESTAMP::DATE"
    database.load(
        "people", "patients", f"SELECT subject_id, {shift} AS shift, {born} AS born FROM source"
    )
    # An organ donor's account is a further visit, so a death is sought in all of a patient's.
    death = database.optional("admissions", "deathtime")
    database.load(
        "visits",
        "admissions",
        f"""SELECT subject_id, hadm_id, admittime::TIMESTAMP AS admitted,
                coalesce(dischtime, {death})::TIMESTAMP AS discharged,
                year(admitted) + shift AS year,
                date_sub('year', born, admitted::DATE) AS age,
                min({death}::TIMESTAMP) OVER (PARTITION BY subject_id) AS died
            FROM source JOIN people USING (subject_id)""",
    )
    _require(database, "visits WHERE admitted IS NULL", "admissions", "admittime")


def _exclude_visits(tally: _Tally, recipe: Recipe) -> None:
    database = tally.database
    if recipe.min_age and has_ages(database):
        tally.exclude(f"aged {recipe.min_age} or over", "visits", "age < ?", recipe.min_age)
    if recipe.years:
        label = "admitted from {} to {}".format(*recipe.years)
        tally.exclude(label, "visits", "year NOT BETWEEN ? AND ?", *recipe.years)
    if recipe.min_visits > 1:
        tally.exclude(
            f"with {recipe.min_visits} or more visits",
            "visits",
            "subject_id IN (SELECT subject_id FROM visits GROUP BY 1 HAVING count(*) < ?)",
            recipe.min_visits,
        )
    # Before the next exclusion, or a later visit would pass for the next one.
    database.run(
        """CREATE TABLE successions AS
           SELECT hadm_id, lead(hadm_id) OVER (PARTITION BY subject_id
                                               ORDER BY admitted, hadm_id) AS next_visit
           FROM visits WHERE discharged IS NULL OR discharged > admitted"""
    )
    _load_prescriptions(database, recipe)
    tally.exclude(
        "with a prescription record",
        "visits",
        "hadm_id NOT IN (SELECT DISTINCT hadm_id FROM prescribed)",
    )
    if recipe.patients:
        tally.exclude(
            "sampled",
            "visits",
            """subject_id NOT IN (SELECT subject_id FROM visits GROUP BY 1
                                  ORDER BY md5(subject_id || '/' || ?::VARCHAR) LIMIT ?)""",
            recipe.seed,
            recipe.patients,
        )


def _load_prescriptions(database: Database, recipe: Recipe) -> None:
    """Every row shows that its visit has a record; only those marked `counts` can be orders."""
    # MIMIC-III has dates only, so an order runs through the whole of its last day.
    start, stop = ("starttime", "stoptime") if database.iv else ("startdate", "enddate")
    dose, unit = (database.optional("prescriptions", x) for x in ("dose_val_rx", "dose_unit_rx"))
    database.load(
        "prescribed",
        "prescriptions",
        f"""SELECT hadm_id, drug, {start}::TIMESTAMP AS started, {stop}::TIMESTAMP AS stopped,
                try_cast(replace({dose}, ',', '') AS DOUBLE) AS dose, lower(trim({unit})) AS unit,
                (drug_type IS DISTINCT FROM 'BASE'
                 OR ($premixed <> '' AND regexp_matches(drug, $premixed, 'i')))
                AND NOT regexp_full_match(coalesce(route, '-'), $routes, 'i') AS counts
            FROM source SEMI JOIN visits USING (hadm_id)""",
        premixed=recipe.premixed,
        routes=recipe.ignored_routes,
    )


def _create_steps(database: Database, recipe: Recipe) -> None:
    """Each step has the `moment` at which it is observed, and the visit whose orders follow it."""
    if recipe.daily:
        stay = "stay_id" if database.iv else "icustay_id"
        database.load(
            "stays",
            "icustays",
            f"""SELECT visits.*, {stay} AS episode, intime::TIMESTAMP AS entered,
                    outtime::TIMESTAMP AS left_at
                FROM source JOIN visits USING (hadm_id)""",
        )
        _require(database, "stays WHERE entered IS NULL", "icustays", "intime")
        # A stay whose visit has no end either is followed as far as its prescriptions go.
        database.run(
            """CREATE TABLE moments AS
               WITH ended AS (
                   SELECT *, coalesce(left_at, least(discharged, lead(entered) OVER (
                       PARTITION BY hadm_id ORDER BY entered))) AS until FROM stays),
                   latest AS (SELECT hadm_id, max(started) AS last_order FROM prescribed GROUP BY 1)
               SELECT ended.*, hadm_id AS ordering_visit, until IS NOT NULL AS finished,
                   unnest(generate_series(entered::DATE + INTERVAL 1 DAY,
                                          coalesce(until, last_order), INTERVAL 1 DAY)) AS moment
               FROM ended JOIN latest USING (hadm_id)"""
        )
    else:
        database.run(
            """CREATE TABLE moments AS
               SELECT visits.*, subject_id AS episode, next_visit AS ordering_visit,
                   false AS finished, discharged AS moment
               FROM visits JOIN successions USING (hadm_id) WHERE next_visit IS NOT NULL"""
        )
    database.run(
        """CREATE TABLE steps AS
           SELECT row_number() OVER (ORDER BY episode, moment) AS step, *
           FROM (SELECT DISTINCT ON (episode, moment) * FROM moments ORDER BY hadm_id)"""
    )


def _exclude_steps(tally: _Tally, recipe: Recipe) -> None:
    tally.count("with at least one step", "steps")
    tally.exclude("with a step before death", "steps", "moment >= died")
    if recipe.daily:
        tally.exclude("with a step before discharge", "steps", "moment >= discharged")
    else:
        tally.exclude("with a known time of discharge", "steps", "moment IS NULL")
        tally.exclude(
            "with a prescription record in the next visit",
            "steps",
            "ordering_visit NOT IN (SELECT hadm_id FROM visits)",
        )
