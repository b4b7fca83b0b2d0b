"""Import a rule file that defines a classifier."""

from ...rules import Model
from ...solver.language.rule_model import read_rule_model
from ...solver.language.source import Source


def read_rule_file(text: str, source_name: str) -> Model:
    """Return the model that `text` defines. Errors name `source_name`."""
    return read_rule_model(Source(text, source_name))
