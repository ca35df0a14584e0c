"""Small logs of people who differ."""

from pathlib import Path

import numpy as np

from benchmarks.synthetic import people

QUICK = people.COLUMNS | {"edits": 100}
FLAGS = ["--config=table", "--data.episode=person", "--data.time=step", "--data.action=[act]"]


def given_rules(path="given.txt"):
    """Writes the planted rules, and returns the options that fit only their weights."""
    Path(path).write_text("".join(f"0 {rule}\n" for rule in people.RULES[1:]))
    return {"rules": str(path), "discover": False}


def log_loss(model, frame):
    p = model.predict_proba(frame).act
    return -np.log(np.where(frame.act, p, 1 - p)).mean()


def assert_sees_only_the_past(model, frame):
    """Changing a person's choices from some step on moves later predictions, and no others."""
    changed = (frame.person == 1) & (frame.step >= frame.step.max() - 5)
    moved = model.predict_proba(frame.assign(act=frame.act ^ changed)) - model.predict_proba(frame)
    later = changed & (frame.step > frame.step.max() - 5)
    assert moved.act[~later].abs().max() < 1e-6
    assert moved.act[later].abs().max() > 1e-4


def assert_explanation_adds_up(model, frame):
    """Returns the explained steps of person 2."""
    steps = model.explain(frame, episode=2).steps
    own = frame[frame.person == 2]
    p = model.predict_proba(own).act
    for step, taken in zip(steps, np.where(own.act, p, 1 - p), strict=True):
        sums = [sum(x.amount for x in c.contributions) for c in (step.taken, step.runner_up)]
        assert abs(1 / (1 + np.exp(sums[1] - sums[0])) - taken) < 1e-5
    return steps
