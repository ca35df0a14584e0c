"""Standard classifiers, given the history that lfir's predicates see, and tuned."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, GroupShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from lfir.training.metrics import ranking_scores

PEERS = ("logistic regression", "decision tree", "gradient boosting", "EBM")


def history_features(frame: pd.DataFrame, episode: str, actions: Sequence[str]) -> pd.DataFrame:
    """Each column with its change, last value and earlier extremes. Rows must be in time order."""
    wide = pd.get_dummies(frame.drop(columns=episode), dtype=float).astype(float)
    columns = {}
    for name, values in wide.items():
        by = frame[episode]
        if not name.startswith(tuple(actions)):
            columns[name] = values
        if (values.groupby(by).nunique() <= 1).all():
            continue
        lags = pd.concat([values.groupby(by).shift(k) for k in (1, 2, 3)], axis=1)
        before = lags.iloc[:, 0]
        past = {"previous": before, "max3": lags.max(axis=1)}
        past["max"] = before.groupby(by).cummax().groupby(by).ffill()
        if values.nunique() > 2:
            past |= {"change": values - before.groupby(by).ffill(), "min3": lags.min(axis=1)}
            past["min"] = before.groupby(by).cummin().groupby(by).ffill()
        else:
            past = {key: series.fillna(0) for key, series in past.items()}
        columns |= {f"{name} {key}": series for key, series in past.items()}
    return pd.DataFrame(columns)


def tuned(peer: str, x: pd.DataFrame, y: pd.Series, groups: pd.Series):
    """Chosen by log loss on training groups that are held out in turn, then refitted on all."""
    filled = [
        ("fill", SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True))
    ]
    small = len(x) < 2000
    steps, grid = {
        "logistic regression": (
            [*filled, ("scale", StandardScaler()), ("model", LogisticRegression(max_iter=500))],
            {"C": [0.001, 0.003, 0.01, 0.03, 0.1, 1]},
        ),
        "decision tree": (
            [("model", DecisionTreeClassifier(criterion="log_loss", random_state=0))],
            {
                "max_leaf_nodes": [2, 4, 8, 16, 32, 64],
                "min_samples_leaf": [20, 40 if small else 100],
            },
        ),
        "gradient boosting": (
            [("model", HistGradientBoostingClassifier(early_stopping=not small, random_state=0))],
            {
                "max_depth": [1, 2, 3],
                "max_iter": [15, 50] if small else [600],
                "l2_regularization": [5],
            },
        ),
        "EBM": (
            [
                (
                    "model",
                    ExplainableBoostingClassifier(
                        outer_bags=2,
                        n_jobs=1,
                        max_bins=256,
                        smoothing_rounds=25,
                        early_stopping_rounds=25,
                        learning_rate=0.04,
                        interactions=0,
                    ),
                )
            ],
            {"max_leaves": [2, 3]},
        ),
    }[peer]
    folds = GroupKFold(3) if small else GroupShuffleSplit(1, test_size=0.2, random_state=0)
    grid = {f"model__{name}": values for name, values in grid.items()}
    with warnings.catch_warnings(action="ignore"):
        search = GridSearchCV(Pipeline(steps), grid, scoring="neg_log_loss", cv=folds)
        return search.fit(x, y, groups=groups).best_estimator_


def size(pipeline: Pipeline) -> int:
    """Weights, leaves or look-up cells."""
    model = pipeline["model"]
    if isinstance(model, LogisticRegression):
        return model.coef_.size + model.intercept_.size
    if isinstance(model, DecisionTreeClassifier):
        return model.get_n_leaves()
    if isinstance(model, HistGradientBoostingClassifier):
        return sum(tree.get_n_leaf_nodes() for trees in model._predictors for tree in trees)
    return sum(scores.size for scores in model.term_scores_)


def macro(p: np.ndarray, taken: np.ndarray) -> list[float]:
    """AUROC, AUPRC and calibration error, averaged over the columns of (steps, actions)."""
    scores = [
        ranking_scores(np.array(p[:, a], float), np.array(taken[:, a])) for a in range(p.shape[1])
    ]
    return np.mean([list(found.values()) for found in scores if found], axis=0).tolist()
