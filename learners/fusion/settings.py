"""Validation of the fusion estimator's parameters."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from ...rules import ConjoinError
from ..decisions import validate_costs
from ..parameters import check_number

_REQUIRED = {
    "population": (Integral, 2),
    "generations": (Integral, 0),
    "folds": (Integral, 2),
    "max_fpr": (Real, 1e-6, 1),
}
_OPTIONAL = {"max_size": (Integral, 1), "time_budget": (Real, 0), "false_positive_rate": (Real, 1e-9, 0.999)}


class Settings(NamedTuple):
    """The parameters that the search uses."""

    population: int
    generations: int
    max_fpr: float
    max_size: float
    piecewise_linear: bool


def validate_settings(parameters: Mapping[str, Any]) -> Settings:
    """Validate the estimator's `parameters`, and return those of the search."""
    for name, limits in (_REQUIRED | _OPTIONAL).items():
        if name in _REQUIRED or parameters[name] is not None:
            check_number(name, parameters[name], *limits)
    costs = parameters["costs"]
    if costs is not None:
        if parameters["false_positive_rate"] is not None:
            raise ConjoinError("costs and false_positive_rate are mutually exclusive. Set only one of them.")
        validate_costs(costs)
    settings = Settings(*(parameters[name] for name in Settings._fields))
    return settings._replace(max_size=settings.max_size or math.inf)
