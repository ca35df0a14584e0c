"""Writes the made-up logs of the manual's examples into the working folder."""

import sqlite3
import sys
from pathlib import Path

import numpy as np
import pandas as pd

FILES = ("log", "bandit", "machines", "trips", "events", "doses")


def clinic():
    """log.csv: a clinician gives fluids for low pressure, and treats a fever, but not twice."""
    rng = np.random.default_rng(0)
    rows = []
    for patient in range(300):
        action = "wait"
        for hour in range(12):
            temperature = round(rng.normal(37.6, 0.9), 1)
            pressure = round(rng.normal(112, 18))
            treat = -2 + 3.5 * (temperature > 38.2 and action != "treat")
            odds = np.exp([0, treat, -2 + 3 * (pressure <= 95)])
            action = rng.choice(["wait", "treat", "fluids"], p=odds / odds.sum())
            rows.append((patient, hour, temperature, pressure, action))
    columns = ["patient", "hour", "temperature", "pressure", "action"]
    pd.DataFrame(rows, columns=columns).to_csv("log.csv", index=False)


def learners():
    """bandit.csv: people learn what two arms pay, at a rate of 0.3, and forget at one of 0.1."""
    rng = np.random.default_rng(0)
    rows = []
    for person in range(30):
        value = np.zeros(2)
        for trial in range(120):
            arm = int(rng.random() < 1 / (1 + np.exp(4 * (value[0] - value[1]))))
            payoff = int(rng.random() < (0.8 if arm == trial // 30 % 2 else 0.2))
            value[arm] += 0.3 * (payoff - value[arm])
            value[1 - arm] *= 0.9
            rows.append((person, trial, ["left", "right"][arm], payoff))
    trials = pd.DataFrame(rows, columns=["person", "trial", "action", "payoff"])
    trials.to_csv("bandit.csv", index=False)


def machines():
    """machines.csv: two people in three go back to a machine that paid; the rest just repeat."""
    rng = np.random.default_rng(0)
    rows = []
    for person in range(80):
        choice, won = rng.choice(["left", "right"]), False
        for trial in range(50):
            stay = 0.9 if won or person % 3 == 0 else 0.3
            if rng.random() > stay:
                choice = "left" if choice == "right" else "right"
            won = rng.random() < 0.5
            rows.append((person, trial, choice, won))
    trials = pd.DataFrame(rows, columns=["person", "trial", "choice", "won"])
    trials.to_csv("machines.csv", index=False)


def trips():
    """trips.csv: a row for each mode of each trip. An hour is worth 30, and some have no car."""
    rng = np.random.default_rng(0)
    keys = [range(300), range(5), ["train", "bus", "car"]]
    trips = pd.MultiIndex.from_product(keys, names=["person", "trip", "mode"]).to_frame(index=False)
    trips["time"] = rng.integers(20, 90, len(trips))
    trips["cost"] = rng.integers(5, 40, len(trips))
    trips = trips[(trips["mode"] != "car") | (trips.person % 4 > 0)].copy()
    utility = -0.04 * trips.time - 0.08 * trips.cost + rng.gumbel(size=len(trips))
    trips["chosen"] = utility == utility.groupby([trips.person, trips.trip]).transform("max")
    trips.to_csv("trips.csv", index=False)


def events():
    """events.csv: a high lab value is usually followed by antibiotics."""
    rng = np.random.default_rng(0)
    rows = []
    for case in range(400):
        crp = rng.integers(200)
        hours = rng.uniform(0.1, 0.9, 3).cumsum()
        rows += [(case, 0, "arrival", None), (case, hours[0], "lab", crp)]
        if rng.random() < (0.9 if crp > 100 else 0.1):
            rows.append((case, hours[1], "antibiotics", None))
        rows.append((case, hours[2], "discharge", None))
    events = pd.DataFrame(rows, columns=["case", "hour", "kind", "crp"])
    events.to_csv("events.csv", index=False)


def doses():
    """doses.csv: none up to a glucose of 150; then 6 units, 0.05 a unit, and 4 on steroids."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"patient": np.repeat(range(150), 12), "hour": np.tile(range(12), 150)})
    log["glucose"] = rng.normal(190, 50, len(log)).round()
    log["steroids"] = rng.integers(2, size=len(log))
    wanted = 6 + 0.05 * (log.glucose - 150) + 4 * log.steroids + rng.normal(0, 1, len(log))
    log["dose"] = wanted.round() * (log.glucose > 150)
    log.to_csv("doses.csv", index=False)


def help_desk():
    """desk.db: a help desk serves urgent tickets first, and calls for backup in a long queue."""
    rng = np.random.default_rng(0)
    tickets = []
    turns = []
    for day in range(60):
        for turn in range(10):
            urgent = rng.random(4) < 0.3
            served = np.argmax(4 * urgent + rng.gumbel(size=4))
            tickets += [(day, turn, f"t{i}", urgent[i], i == served) for i in range(4)]
            queue = int(rng.integers(4, 30))
            backup = rng.random() < (0.9 if queue > 20 else 0.05)
            turns.append((day, turn, queue, "backup" if backup else "alone"))
    database = sqlite3.connect("desk.db")
    columns = ["day", "turn", "ticket", "urgent", "served"]
    pd.DataFrame(tickets, columns=columns).to_sql("tickets", database, index=False)
    columns = ["day", "turn", "queue", "staffing"]
    pd.DataFrame(turns, columns=columns).to_sql("turns", database, index=False)
    database.close()


if __name__ == "__main__":
    for name in [*(f"{x}.csv" for x in FILES), "desk.db"]:
        if Path(name).exists():
            sys.exit(f"{name} exists already. Remove it, or run this in another folder.")
    for write in (clinic, learners, machines, trips, events, doses, help_desk):
        write()
