"""Ways in and out: tables, importers and exporters."""

lazy from .exporters.asp import to_asp
lazy from .exporters.rule_file import to_rules
lazy from .exporters.sql import to_sql
lazy from .exporters.table import to_table
lazy from .importers.estimators import from_estimator
lazy from .loading import load
lazy from .tables import read_dictionary, read_table

__all__ = ["from_estimator", "load", "read_dictionary", "read_table", "to_asp", "to_rules", "to_sql", "to_table"]
