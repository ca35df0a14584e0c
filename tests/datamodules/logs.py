"""Small random logs in every shape, whose choices follow no rule."""

import numpy as np
import pandas as pd

WIDE = {"episode": "person", "time": "hour", "time_unit": "hours", "action": "choice"}
WIDE |= {"outcomes": ["won", "payoff", "winner"]}
WIDE |= {"attributes": {"price": {"a": "price_a", "b": "price_b"}}}
LONG = {"episode": "person", "time": "visit", "alternative": "item", "action": "bought"}
LONG |= {"outcomes": ["liked"]}
EVENTS = {"episode": "case", "time": "hour", "time_unit": "hours", "event": "kind"}


def wide_log(people, length, seed=0):
    rng = np.random.default_rng(seed)
    rows = people * length
    columns = {
        "person": np.repeat(np.arange(people), length),
        "hour": rng.integers(1, 4, (people, length)).cumsum(1).ravel(),
        "a": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(0, 10, rows)),
        "payoff": np.where(rng.random(rows) < 0.3, np.nan, rng.integers(0, 50, rows)),
        "won": rng.integers(0, 2, rows),
    }
    columns |= {name: rng.integers(0, 10, rows) for name in ("b", "price_a", "price_b")}
    columns |= {name: rng.choice(list("abc"), rows) for name in ("hint", "winner", "choice")}
    return pd.DataFrame(columns)


def long_log(people, length, items=4, seed=0):
    """Two to four of the items are on offer at each visit."""
    rng = np.random.default_rng(seed)
    rows = []
    for person, visit in np.ndindex(people, length):
        shared = {"person": person, "visit": visit}
        shared |= {"budget": rng.integers(2, 10), "liked": rng.integers(2)}
        offer = rng.permutation(items)[: rng.integers(2, 5)]
        bought = rng.choice(offer)
        for item in offer:
            own = {"item": f"i{item}", "cost": rng.integers(1, 10), "sale": rng.integers(2)}
            own |= {"brand": rng.choice(["own", "other"]), "bought": int(item == bought)}
            rows.append(shared | own)
    return pd.DataFrame(rows)


def event_log(cases, length, seed=0):
    """Some events share their time, and a lab's value stands on its own row."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(["lab", "drug", "visit"], cases * length)
    columns = {
        "case": np.repeat(np.arange(cases), length),
        "hour": (rng.integers(0, 4, (cases, length)) / 2).cumsum(1).ravel(),
        "kind": kind,
        "level": np.where(kind == "lab", rng.integers(0, 100, len(kind)), np.nan),
    }
    return pd.DataFrame(columns)


def relational_log(episodes, length, seed=0):
    """Objects come and go, so that an object's number changes from step to step."""
    rng = np.random.default_rng(seed)
    records = []
    for episode, _ in np.ndindex(episodes, length):
        names = rng.permutation(list("pqrs"))[: rng.integers(2, 5)].tolist()
        facts = [f"red({x})" for x in names if rng.random() < 0.4]
        facts += [f"near({x},{y})" for x in names for y in names if rng.random() < 0.1]
        numbers = {f"size({x})": int(rng.integers(9)) for x in names}
        numbers["fuel"] = int(rng.integers(9))
        legal = ["wait", *(f"take({x})" for x in names)]
        step = {"episode": episode, "facts": facts, "numbers": numbers, "legal": legal}
        records.append(step | {"action": str(rng.choice(legal))})
    return records
