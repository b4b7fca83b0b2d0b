"""Export a model as a program that stock clingo runs on one case."""

from .program import to_asp

__all__ = ["to_asp"]
