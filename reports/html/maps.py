"""A region map with its explanatory text."""

from collections.abc import Sequence
from itertools import islice

from ...rules.text.formatting import ConditionFormatter, format_count
from ..charts.regions import RegionMap
from .blocks import Aside, Block, Columns, Table

_MAX_FIXED_VALUES = 12


def build_map_block(chart: RegionMap, formatter: ConditionFormatter, axes: Sequence[str] | None) -> Columns:
    """Return `chart` beside a table of its fixed values. `axes` is None unless the user chose the features."""
    blocks: list[Block] = []
    if chart.fixed_values:
        if axes is None:
            blocks.append(Aside("These are the two features that most often change the prediction of a made-up case."))
        blocks.append(Aside("The others are held at the values below. With other values, the map may look different."))
        rows = []
        for name, value in islice(chart.fixed_values.items(), _MAX_FIXED_VALUES):
            rows.append([formatter.format_name(name), formatter.format_value(name, value)])
        blocks.append(Table(["fixed feature", "value"], rows))
    omitted_count = len(chart.fixed_values) - _MAX_FIXED_VALUES
    if omitted_count > 0:
        blocks.append(Aside(f"And {format_count(omitted_count, 'more feature')}."))
    return Columns([[chart], blocks])
