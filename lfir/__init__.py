"""Weighted logic rules that say what an expert does, and the reward that says why."""

from typing import TYPE_CHECKING, Any

from lfir.api import fit, load
from lfir.data.task import Task
from lfir.datamodules.facts.task import facts_task
from lfir.errors import InputError
from lfir.model import Model
from lfir.planning.solving import solve
from lfir.report.comparison import compare

if TYPE_CHECKING:
    from lfir.estimator import RuleClassifier as RuleClassifier
    from lfir.training.module import RuleLearner

__all__ = [
    "InputError",
    "Model",
    "RuleLearner",
    "Task",
    "compare",
    "facts_task",
    "fit",
    "load",
    "solve",
]


def __getattr__(name: str) -> Any:
    """Imports PyTorch and Lightning, or scikit-learn, only for a program that needs them."""
    if name == "RuleClassifier":
        from lfir.estimator import RuleClassifier

        return RuleClassifier
    if name == "RuleLearner":
        from lfir.training.module import RuleLearner

        return RuleLearner
    raise AttributeError(f"module 'lfir' has no attribute {name!r}")
