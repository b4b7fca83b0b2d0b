"""The model: its types, scoring, file format and text."""

from .common.errors import ConjoinError, OutOfBudget
from .conditions import (
    AllOf,
    Condition,
    Inequality,
    Linear,
    Member,
    Missing,
    Points,
    Ref,
    Same,
    Score,
    Slope,
    Threshold,
)
from .features import Feature, Label
from .model import Model, as_model
from .outputs import Cut, Decision, Largest, Mimicry, Source
from .values import Clause, Function, RuleSet, Sum, Tree, Value

__all__ = [
    "AllOf", "Clause", "Condition", "ConjoinError", "Cut", "Decision", "Feature", "Function", "Inequality", "Label",
    "Largest", "Linear", "Member", "Mimicry", "Missing", "Model", "OutOfBudget", "Points", "Ref", "RuleSet", "Same",
    "Score", "Slope", "Source", "Sum", "Threshold", "Tree", "Value", "as_model",
]  # fmt: skip
