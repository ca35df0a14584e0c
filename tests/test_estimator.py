import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import lfir

QUICK = {"max_epochs": 1, "options": {"uniform": True, "proposals": 4, "edits": 20}}


def patients(count=600):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"age": rng.integers(20, 90, count), "ward": rng.choice(["a", "b"], count)})
    chance = np.where((x.age > 60) & (x.ward == "a"), 0.95, 0.05)
    return x, np.where(rng.random(count) < chance, "treat", "wait")


@parametrize_with_checks([lfir.RuleClassifier(**QUICK)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_frame_gives_rules_in_its_own_words():
    x, y = patients()
    classifier = lfir.RuleClassifier(max_epochs=3).fit(x, y)
    assert any("age" in str(rule) and "ward" in str(rule) for rule in classifier.model_.rules)
    assert classifier.score(x, y) > 0.92


def test_it_works_in_a_pipeline_with_any_labels():
    x, y = patients()
    x = x.assign(ward=x.ward == "a").to_numpy(float)
    pipeline = make_pipeline(SimpleImputer(), lfir.RuleClassifier(**QUICK))
    labels = np.where(y == "treat", "NA", "1.0")
    assert cross_val_score(pipeline, x, labels, cv=2).min() > 0.88


def test_a_class_can_be_kept_falling_with_a_column():
    x, y = patients()
    classifier = lfir.RuleClassifier(**QUICK, falling={1: ["age"]}).fit(x, 1 * (y == "treat"))
    chances = classifier.predict_proba(pd.DataFrame({"age": [30, 80], "ward": "a"}))[:, 1]
    assert chances[1] == pytest.approx(chances[0])
