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


def test_every_column_is_a_feature_whatever_it_looks_like(capsys):
    rank = np.random.default_rng(0).permutation(200)
    x = pd.DataFrame({"patient_id": rank, "reward": rank % 2, "subject": rank // 10})
    classifier = lfir.RuleClassifier(**QUICK).fit(x, rank > 100, groups=rank // 5)
    assert sorted(classifier.model_.schema.signature.names) == sorted([*x, "class"])
    assert not capsys.readouterr().err
    assert classifier.fit(rank[:, None], rank > 100).score(rank[:, None], rank > 100) > 0.95


def test_a_frame_may_mix_any_types():
    x, y = patients()
    x = x.astype({"ward": "category", "age": "Int64"}).assign(smoker=x.age % 2 == 0)
    x["born"] = pd.Timestamp("2024-01-01") - pd.to_timedelta(x.pop("age") * 365, "D")
    for frame in (x, x.convert_dtypes(dtype_backend="pyarrow")):
        assert lfir.RuleClassifier(max_epochs=2).fit(frame, y).score(frame, y) > 0.92


@pytest.mark.parametrize("labels", [("None", "mild"), ("", "n/a"), ("Yes", "yes")])
def test_a_class_stays_a_class_whatever_it_is_called(labels):
    x = pd.DataFrame({"age": np.arange(100) % 50})
    y = np.where(x.age > 25, *labels)
    assert lfir.RuleClassifier(**QUICK).fit(x, y).predict(x.iloc[[49, 0]]).tolist() == [*labels]
