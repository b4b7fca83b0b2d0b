"""From data to models. Every learner is a scikit-learn estimator."""

lazy from .concepts import ConceptHierarchy, ConceptTreeClassifier
lazy from .exceptions.estimator import ExceptionRulesClassifier
lazy from .exceptions.finder import find_exceptions
lazy from .exceptions.findings import Finding, Findings
lazy from .fusion import Fusion, GeneticFusionClassifier
lazy from .linear import LinearRulesClassifier
lazy from .recalibration import recalibrate_model
lazy from .risk_score.estimator import RiskScoreClassifier
lazy from .surrogates import surrogate
lazy from .tree.estimator import TreeRulesClassifier

__all__ = [
    "ConceptHierarchy",
    "ConceptTreeClassifier",
    "ExceptionRulesClassifier",
    "Finding",
    "Findings",
    "Fusion",
    "GeneticFusionClassifier",
    "LinearRulesClassifier",
    "RiskScoreClassifier",
    "TreeRulesClassifier",
    "find_exceptions",
    "recalibrate_model",
    "surrogate",
]
