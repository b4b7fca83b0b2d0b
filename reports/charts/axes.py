"""Chart axes, and the colour palette for classes."""

import math
from typing import Any, NamedTuple

from ...rules import Feature
from ...rules.text.formatting import ConditionFormatter, format_number

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#000000", "#f0e442")
"""Okabe and Ito's palette, which colour-blind readers can distinguish. A label or a pattern always accompanies it."""


class Axis(NamedTuple):
    """An axis from `low` to `high`, with the value and the text of each tick."""

    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def to_percent(self, values: Any) -> Any:
        """Return `values` scaled so that `low` is 0 and `high` is 100."""
        return 100 * ((values - self.low) / (self.high - self.low))


def build_proportion_axis(title: str, limit: float = 1.0) -> Axis:
    """Return an axis from 0% to the proportion `limit`, with the given `title`."""
    return Axis(title, 0.0, limit, [(limit * quarter / 4, f"{limit * quarter / 4:.0%}") for quarter in range(5)])


def build_feature_axis(feature: Feature, low: float, high: float) -> Axis:
    """Return an axis for the encoded values of `feature` from `low` to `high`."""
    formatter = ConditionFormatter()
    title = formatter.format_name(feature)
    if feature.unit:
        title += f" ({feature.unit})"
    if feature.categorical:
        ticks = [(float(code), formatter.format_value(feature, label)) for label, code in feature.codes.items()]
        return Axis(title, low, high, ticks)
    is_date = feature.kind == "date"
    step = round_feature_step(feature, (high - low) / (3 if is_date else 6))
    ticks = []
    for multiple in range(math.ceil(low / step), math.floor(high / step) + 1):
        value = step * multiple
        ticks.append((value, str(feature.decode(value)) if is_date else format_number(value, 12)))
    return Axis(title, low, high, ticks)


def round_feature_step(feature: Feature, min_step: float) -> float:
    """Round `min_step` up to 1, 2 or 5 times a power of ten, and to at least 1 if `feature` is an integer."""
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    factor = next(factor for factor in (1, 2, 5, 10) if factor * magnitude >= min_step * (1 - 1e-9))
    step = float(format_number(factor * magnitude, 1))
    return max(step, 1.0) if feature.is_integer else step
