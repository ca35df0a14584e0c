"""Where the two MIMIC versions keep what lfir reads."""

from pathlib import Path
from typing import NamedTuple

from lfir.errors import InputError


class Observation(NamedTuple):
    """Item ids of both versions, and the range outside which a value is a recording error."""

    table: str
    items: tuple[int, ...]
    low: float
    high: float


_SYSTOLIC = (220050, 220179, 225309, 51, 442, 455, 6701)
OBSERVATIONS = {
    "temperature": Observation("chartevents", (223761, 223762, 678, 676), 25, 45),
    "heart_rate": Observation("chartevents", (220045, 211), 10, 300),
    "blood_pressure": Observation("chartevents", _SYSTOLIC, 20, 320),
    "white_cell_count": Observation("labevents", (51301, 51300), 0.01, 1000),
    "hematocrit": Observation("labevents", (51221, 50810), 3, 80),
    "hemoglobin": Observation("labevents", (51222, 50811), 1, 30),
    "creatinine": Observation("labevents", (50912,), 0.05, 40),
    "potassium": Observation("labevents", (50971, 50822), 1, 12),
}
COLUMNS = {
    "patients": ("subject_id",),
    "admissions": ("subject_id", "hadm_id", "admittime", "dischtime"),
    "icustays": ("subject_id", "hadm_id", "intime", "outtime"),
    "prescriptions": ("subject_id", "hadm_id", "drug", "drug_type", "route"),
    "chartevents": ("subject_id", "itemid", "charttime", "valuenum"),
    "labevents": ("subject_id", "itemid", "charttime", "valuenum"),
}


def find_tables(root: Path) -> dict[str, Path]:
    """Each table's file, in any letter case, directly in `root` or one folder down."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Point --data.root at a MIMIC download.")
    files = {path.name.lower(): path for path in sorted([*root.glob("*/*"), *root.glob("*")])}
    found = {}
    for table in COLUMNS:
        path = files.get(f"{table}.csv.gz") or files.get(f"{table}.csv")
        if path is None:
            raise InputError(
                f"{root} has no {table}.csv.gz. Point --data.root at the folder that holds hosp/ "
                "and icu/ (MIMIC-IV), or the tables themselves (MIMIC-III)."
            )
        found[table] = path.resolve()
    return found
