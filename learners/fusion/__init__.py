"""Fusing classifiers by genetic programming, after Buxton, Langdon and Barrett."""

from .classifier import GeneticFusionClassifier
from .results import FrontPoint, Fusion, ValidationResult

__all__ = ["FrontPoint", "Fusion", "GeneticFusionClassifier", "ValidationResult"]
