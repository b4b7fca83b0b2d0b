"""Export a model as a rule file that an expert can edit and `load` reads back."""

from .writer import to_rules

__all__ = ["to_rules"]
