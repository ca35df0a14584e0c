"""`lfir.RuleClassifier`, for scikit-learn's pipelines. It needs the extra `lfir[sklearn]`."""

import re
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from lfir.api import fit
from lfir.datamodules.table.leaks import AS_GIVEN
from lfir.errors import InputError
from lfir.logic.packed import Array

_FEWEST_TO_HOLD_OUT = 10
_RESERVED = {"true", "false", "na", "nan", "nat", "null", "none"}


class RuleClassifier(ClassifierMixin, BaseEstimator):
    """Weighted logic rules as a classifier. Rows are independent, and have no past.

    Every column is a feature, whatever it is called or looks like.

    Args:
        max_rules: Most rules, intercepts included.
        max_nodes: Most nodes in a rule.
        penalty: Multiplies the evidence that a rule needs.
        max_epochs: Most rounds of the search.
        rising: By class, the columns with which its score may only rise.
        falling: Likewise, only fall.
        options: Further keyword arguments of `lfir.fit`.
        random_state: Seeds the search.

    Attributes:
        model_: The rules, as `lfir.fit` returns them.
    """

    def __init__(
        self,
        max_rules: int | None = None,
        max_nodes: int = 13,
        penalty: float = 1.0,
        max_epochs: int = 30,
        rising: dict[Any, list[str]] | None = None,
        falling: dict[Any, list[str]] | None = None,
        options: dict[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.max_rules = max_rules
        self.max_nodes = max_nodes
        self.penalty = penalty
        self.max_epochs = max_epochs
        self.rising = rising
        self.falling = falling
        self.options = options
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Find the rules. A DataFrame may hold text, and its names appear in them.

        Args:
            X: A row for each decision.
            y: What was decided.
            groups: Who decided. A column that is fixed per group is judged on the number of groups.
        """
        y = validate_data(self, y=y)
        frame = self._frame(X, reset=True)
        check_consistent_length(frame, y, groups)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class. Give rows of two or more.")
        self._actions = _action_names(self.classes_)
        who = np.arange(len(frame)) if groups is None else pd.factorize(pd.Series(groups))[0]
        episode, action = (_unused(name, frame) for name in ("group", "class"))
        names = dict(zip(self.classes_.tolist(), self._actions, strict=True))
        options: dict[str, Any] = {
            "max_rules": self.max_rules,
            "max_nodes": self.max_nodes,
            "penalty": self.penalty,
            "max_epochs": self.max_epochs,
            "rising": {names.get(k, str(k)): v for k, v in (self.rising or {}).items()},
            "falling": {names.get(k, str(k)): v for k, v in (self.falling or {}).items()},
            "validation": 0.15 * (len(pd.unique(who)) >= _FEWEST_TO_HOLD_OUT),
            "test": 0,
            "keep": list(frame),
            "history": False,
            "people": "same",
            "seed": int(check_random_state(self.random_state).randint(1 << 31)),
        }
        frame = frame.assign(**{episode: who, action: np.array(self._actions)[codes]})
        frame.attrs = {AS_GIVEN: True}
        model = fit(frame, episode=episode, action=action, **options | (self.options or {}))
        self.model_ = replace(model, suggest=None)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`."""
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        frame[_unused("group", frame)] = np.arange(len(frame))
        return self.model_.predict_proba(frame)[self._actions].to_numpy()

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame keeps its types, except that dates become days since 1970."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])])
        frame = pd.DataFrame(X).set_axis(list(names), axis=1).reset_index(drop=True)
        for name in frame:
            if infer_dtype(frame[name]) in ("datetime64", "datetime", "date"):
                since = pd.to_datetime(frame[name], utc=True) - pd.Timestamp(0, tz="UTC")
                frame[name] = since.dt.total_seconds().astype(float) / (24 * 60 * 60)
        return frame


def _action_names(classes: Array) -> list[str]:
    """The labels if all are plain words, which no reader takes for a number or a gap."""
    labels = [str(label).strip() for label in classes]
    plain = all(re.fullmatch(r"[^\W\d][\w -]*", x) and x.lower() not in _RESERVED for x in labels)
    if len({label.casefold() for label in labels}) < len(labels):
        labels, plain = [*map(str, range(len(labels)))], False
    return labels if plain else [f"class_{label}" for label in labels]


def _unused(name: str, frame: pd.DataFrame) -> str:
    while name in frame:
        name += "_"
    return name
