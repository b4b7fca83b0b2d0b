"""Model performance: estimates with confidence intervals, which sites can combine without sharing rows."""

from .combining import combine
from .cross_validation import cross_validate
from .evaluating import evaluate
from .evaluation_file import read_evaluation, save_evaluation
from .publishing import protect_evaluation
from .results import Estimate, Evaluation

__all__ = [
    "Estimate",
    "Evaluation",
    "combine",
    "cross_validate",
    "evaluate",
    "protect_evaluation",
    "read_evaluation",
    "save_evaluation",
]
