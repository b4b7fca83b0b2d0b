"""Concept hierarchies, after INC2.5: incremental clustering that predicts any attribute from the others."""

lazy from .estimator import ConceptTreeClassifier
lazy from .hierarchy import ConceptHierarchy
lazy from .results import Concept, Explanation, Trait
lazy from .voting import Predictions

__all__ = ["Concept", "ConceptHierarchy", "ConceptTreeClassifier", "Explanation", "Predictions", "Trait"]
