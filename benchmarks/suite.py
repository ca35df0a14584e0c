"""Ten real logs under default settings: loss, rules and CPU time beside the peers.

`python -m benchmarks suite` scores the test people, for final figures. While you work, run
`python -m benchmarks.suite [LOG ...]`: it holds out a third of the other people, and prints rules.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd

import lfir
from benchmarks import people_data
from benchmarks.common import DATA, discovered, each, fit, table
from benchmarks.people_data import Logged
from lfir.choice.problem import Problem, observed
from lfir.search.effects import decision_of
from lfir.search.stability import SAME, overlap

SEEDS = range(3)
HEADERS = ["log", "log loss", "rules", "shared by seeds", "CPU seconds", "boosting", "GRU"]


def choices(name: str) -> Logged:
    """One of the logs in `choices`. Every fourth person is held out."""
    frame = pd.read_csv(DATA / f"choices/{name}.csv.gz")
    outcomes = json.loads((DATA / "choices/index.json").read_text())[name]["outcomes"]
    options = {"episode": "episode", "time": "t", "action": "action", "group": "id"}
    held_out = frame.id % 4 == 0
    return Logged(frame[~held_out], frame[held_out], options | {"outcomes": outcomes})


def sepsis_clock() -> Logged:
    log = people_data.sepsis()
    return log._replace(options=log.options | people_data.CLOCK)


# The test losses of gradient boosting and a GRU. Those of the first six come with the data; the
# others are measured by `real` and `people`.
LOGS: dict[str, tuple[Callable[[], Logged], str, str]] = {
    "prisoners_dilemma": (partial(choices, "prisoners_dilemma"), "0.236", "0.227"),
    "mouse_reversal": (partial(choices, "mouse_reversal"), "0.499", "0.506"),
    "bail": (partial(choices, "bail"), "0.659", "0.653"),
    "mixed_gambles": (partial(choices, "mixed_gambles"), "0.779", "0.845"),
    "restless_bandit": (partial(choices, "restless_bandit"), "0.417", "0.453"),
    "working_memory": (partial(choices, "working_memory"), "0.557", "0.564"),
    "two_step": (people_data.two_step, "0.536", "0.516"),
    "swissmetro": (people_data.swissmetro, "0.469", "0.556"),
    "sepsis_clock": (sepsis_clock, "0.061", ""),
    "sepsis_next": (people_data.sepsis, "0.106", ""),
}


def for_development(log: Logged) -> Logged:
    """Without the test people. A third of the others stand in for them."""
    person = log.train[log.options.get("group", log.options["episode"])]
    held_out = pd.factorize(person)[0] % 3 == 0
    return log._replace(train=log.train[~held_out], test=log.train[held_out])


def _shared(models: list[lfir.Model], frame: pd.DataFrame) -> float:
    """The share of one seed's rules that another has too, as the report's refits count them."""
    found = []
    for one, other in permutations(models, 2):
        data = one.schema.read(
            frame, [x.rule for x in discovered(one) + discovered(other)]
        ).demonstrations()
        for rule in (x.rule for x in discovered(one)):
            problem = Problem(observed(data, decision_of(rule, data)), (), (), 0.0)
            found.append(any(overlap(problem, rule, x.rule) >= SAME for x in discovered(other)))
    return float(np.mean(found))


def _row(name: str, log: Logged) -> list[str]:
    """Also prints the first seed's rules, which are there to be read."""
    models = []
    seconds = []
    for seed in SEEDS:
        began = time.process_time()
        models.append(fit(log.train, test_path=log.test, seed=seed, **log.options))
        seconds.append(time.process_time() - began)
    losses = each((model.metrics["test/log_loss"] for model in models), ".4f")
    rules = each((len(discovered(model)) for model in models), "d")
    row = [f"`{name}`", losses, rules, f"{_shared(models, log.train):.0%}", each(seconds, ".0f")]
    print(*row, models[0], sep="\n", file=sys.stderr, flush=True)
    return row


def logs() -> str:
    rows = [[*_row(name, load()), *peers] for name, (load, *peers) in LOGS.items()]
    return table(HEADERS, rows)


if __name__ == "__main__":
    rows = [_row(name, for_development(LOGS[name][0]())) for name in sys.argv[1:] or LOGS]
    print(table(HEADERS[:-2], rows))
