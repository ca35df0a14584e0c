"""The three logs of real people, each divided into the people to fit on and those held out."""

from typing import NamedTuple

import pandas as pd

from benchmarks.common import DATA

MODES = {"TRAIN": "train", "SM": "swissmetro", "CAR": "car"}
PERSON = ["GROUP", "PURPOSE", "FIRST", "TICKET", "WHO", "LUGGAGE", "AGE", "MALE", "INCOME", "GA"]
TRIP = ["ORIGIN", "DEST"]
CLOCK = {"action": ["IV Antibiotics"], "every": "1h", "horizon": "24h"}
TEXTBOOK = """
train <- true
car <- true
choose(X) <- true per time(X)
choose(X) <- true per cost(X)
"""


class Logged(NamedTuple):
    """A log, and the options of `lfir.fit` that say how to read it."""

    train: pd.DataFrame
    test: pd.DataFrame
    options: dict


def _divided(frame: pd.DataFrame, held_out: str, options: dict) -> Logged:
    names = pd.read_csv(DATA / held_out, dtype=str, keep_default_na=False).iloc[:, 0]
    test = frame[options["episode"]].astype(str).isin(names)
    return Logged(frame[~test], frame[test], options)


def two_step() -> Logged:
    options = {"episode": "subject", "time": "trial", "action": "choice1"}
    options["outcomes"] = ["state2", "common", "win"]
    frame = pd.read_csv(DATA / "two_step/trials.csv")
    return _divided(frame, "two_step/test_people.csv", options)


def swissmetro_wide() -> pd.DataFrame:
    """The textbook sample. Holders of the annual pass ride the trains for nothing."""
    wide = pd.read_csv(DATA / "swissmetro/swissmetro.dat", sep="\t")
    wide = wide[wide.PURPOSE.isin([1, 3]) & (wide.CHOICE != 0)].copy()
    wide.loc[wide.GA == 1, ["TRAIN_CO", "SM_CO"]] = 0
    return wide.assign(question=wide.groupby("ID").cumcount())


def swissmetro() -> Logged:
    """In long format: a row for each available mode of each choice."""
    wide = swissmetro_wide()
    parts = [
        wide[["ID", "question", *PERSON, *TRIP]].assign(
            mode=mode,
            time=wide[f"{prefix}_TT"],
            cost=wide[f"{prefix}_CO"],
            headway=wide.get(f"{prefix}_HE", 0),
            chosen=(code == wide.CHOICE).astype(int),
        )[wide[f"{prefix}_AV"] == 1]
        for code, (prefix, mode) in enumerate(MODES.items(), 1)
    ]
    frame = pd.concat(parts).sort_values(["ID", "question"], kind="stable", ignore_index=True)
    options = {"episode": "ID", "time": "question", "alternative": "mode", "action": "chosen"}
    return _divided(frame, "swissmetro/test_people.csv", options)


def sepsis() -> Logged:
    path = DATA / "sepsis_events/sepsis.csv"
    frame = pd.read_csv(path, sep=";", dtype=str, keep_default_na=False)
    options = {"episode": "Case ID", "time": "Complete Timestamp", "event": "Activity"}
    options["ignore"] = ["Variant", "Variant index", "Diagnose"]  # Written in hindsight.
    return _divided(frame, "sepsis_events/test_cases.csv", options)
