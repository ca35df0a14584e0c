"""Standard classifiers, given the history that lfir's predicates see, and tuned."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from imodels import FIGSClassifier
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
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


class FigsLogit(ClassifierMixin, BaseEstimator):
    """The leaves of FIGS as rules, weighted by a logistic regression.

    FIGS fits its leaves by least squares, and its own probabilities are far too flat for log loss.
    """

    def __init__(self, max_rules: int = 12) -> None:
        self.max_rules = max_rules

    def fit(self, x: np.ndarray, y: pd.Series) -> "FigsLogit":
        self.trees_ = FIGSClassifier(max_rules=self.max_rules, random_state=0).fit(x, y).trees_
        self.logit_ = LogisticRegression(max_iter=500).fit(self._leaves(x), y)
        self.classes_ = self.logit_.classes_
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self.logit_.predict_proba(self._leaves(x))

    def _leaves(self, x: np.ndarray) -> np.ndarray:
        waiting = [(tree, np.ones(len(x), bool)) for tree in self.trees_]
        leaves = []
        for node, inside in waiting:
            if node.left is None:
                leaves.append(inside)
            else:
                left = x[:, node.feature] <= node.threshold
                waiting += [(node.left, inside & left), (node.right, inside & ~left)]
        return np.column_stack(leaves)


def _ebm(bags: int = 2, **options: object) -> ExplainableBoostingClassifier:
    quick = {"max_bins": 256, "smoothing_rounds": 25, "early_stopping_rounds": 25}
    return ExplainableBoostingClassifier(
        outer_bags=bags, n_jobs=1, learning_rate=0.04, **quick, **options
    )


def _ebm_with_interactions(x: pd.DataFrame, y: pd.Series, groups: pd.Series) -> Pipeline:
    """Each of its bags stops early on a fifth of the groups, for the reason given below."""
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=0).split(y, y, groups)
    bags = np.ones((len(y), 5), np.int8)
    for bag, (_, held) in enumerate(folds):
        bags[held, bag] = -1
    return Pipeline([("model", _ebm(5, interactions=10).fit(x, y, bags=bags))])


def _boosted(x: pd.DataFrame, y: pd.Series, folds: list) -> Pipeline:
    """Boosting's own early stopping holds out rows, and would reward telling people apart."""
    shared = {"learning_rate": 0.07, "l2_regularization": 5, "max_features": 0.5, "random_state": 0}
    results = []
    for depth in (1, 2, 3, 6):
        curves = []
        for train, held in folds:
            model = HistGradientBoostingClassifier(
                max_depth=depth, max_iter=600, early_stopping=True, n_iter_no_change=25, **shared
            )
            known = x.loc[:, x.iloc[train].notna().any()]  # An empty column cannot be binned.
            model.fit(known.iloc[train], y.iloc[train], X_val=known.iloc[held], y_val=y.iloc[held])
            curves.append(np.pad(model.validation_score_, (0, 600 - model.n_iter_), "edge"))
        curve = np.mean(curves, axis=0)
        results.append((curve.max(), depth, max(int(curve.argmax()), 1)))
    _, depth, rounds = max(results)
    model = HistGradientBoostingClassifier(
        max_depth=depth, max_iter=rounds, early_stopping=False, **shared
    )
    return Pipeline([("model", model)]).fit(x, y)


def _folds(y: pd.Series, groups: pd.Series) -> list:
    """Three folds of groups, or on more rows one of five. Each has every action on both sides."""
    few = len(y) < 6000
    folds = StratifiedGroupKFold(3 if few else 5, shuffle=True, random_state=0).split(y, y, groups)
    whole = [fold for fold in folds if all(y.iloc[rows].nunique() == y.nunique() for rows in fold)]
    return whole[: 3 if few else 1]


def tuned(peer: str, x: pd.DataFrame, y: pd.Series, groups: pd.Series) -> Pipeline:
    """Chosen by log loss on training groups that are held out in turn, then refitted on all."""
    filled = [
        ("fill", SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True))
    ]
    grids = {
        "logistic regression": (
            [*filled, ("scale", StandardScaler()), ("model", LogisticRegression(max_iter=500))],
            {"C": [0.001, 0.003, 0.01, 0.03, 0.1, 1]},
        ),
        "decision tree": (
            [("model", DecisionTreeClassifier(criterion="log_loss", random_state=0))],
            {
                "max_leaf_nodes": [2, 4, 8, 16, 32, 64],
                "min_samples_leaf": [20, 40 if len(x) < 2000 else 100],
            },
        ),
        "FIGS": ([*filled, ("model", FigsLogit())], {"max_rules": [2, 5, 10, 20]}),
        "EBM": ([("model", _ebm(interactions=0))], {"max_leaves": [2, 3]}),
    }
    with warnings.catch_warnings(action="ignore"):
        if peer == "EBM with interactions":
            return _ebm_with_interactions(x, y, groups)
        folds = _folds(y, groups)
        if not folds:  # An action that one group alone takes leaves nothing to tune on.
            return Pipeline([("model", DummyClassifier())]).fit(x, y)
        if peer == "gradient boosting":
            return _boosted(x, y, folds)
        steps, grid = grids[peer]
        grid = {f"model__{name}": values for name, values in grid.items()}
        search = GridSearchCV(Pipeline(steps), grid, scoring="neg_log_loss", cv=folds)
        return search.fit(x, y).best_estimator_


def size(pipeline: Pipeline) -> int:
    """Weights, leaves or look-up cells."""
    model = pipeline["model"]
    if isinstance(model, DummyClassifier):
        return 1
    if isinstance(model, FigsLogit):
        return model.logit_.coef_.shape[1]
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
