"""The blocks that show odds ratios, and the sites' disagreement about them."""

from collections.abc import Iterator

from ...rules import Model
from ..charts.forest import build_forest_chart
from ..coefficients import format_coefficient_rows
from ..effects import EffectTable, build_interval_table
from .blocks import Aside, Block, Caution, Omission, ResultPage, Section, Table

_MAX_TABLE_ROWS = 300
_HETEROGENEITY_GUIDANCE = Aside(
    "Q tests whether the sites' estimates differ by more than chance; its p is for that term alone. I² is the "
    "proportion of their variation that is not chance, and τ² the variance of the log odds ratio between sites. The "
    "random-effects interval allows for that variance."
)


def build_effects_page(table: EffectTable) -> ResultPage:
    """Return the page content for the coefficients in `table`."""
    opening = [*build_disagreement_blocks(table), *_build_table_blocks(table)]
    sections = [Section("Forest plot", list(build_forest_blocks(table, by_site=True)))] if table.has_errors else []
    return ResultPage(table.format_title(), opening, sections)


def build_odds_ratio_sections(model: Model) -> Iterator[Section]:
    """Yield a section on the odds ratios of `model`, if it has adjusted ones with intervals."""
    table = build_interval_table(model)
    if table and table.is_adjusted:
        blocks = list(build_forest_blocks(table, by_site=False))
        blocks += _build_table_blocks(table) if table.adjusted_p_values else [Aside(table.describe_method())]
        yield Section("Odds ratios", blocks)


def build_disagreement_blocks(table: EffectTable) -> Iterator[Block]:
    """Yield the sentence on the sites' disagreement in `table`, if any feature can be compared."""
    if text := table.describe_disagreement():
        yield Caution(text) if table.disputed_features else text


def build_forest_blocks(table: EffectTable, *, by_site: bool) -> Iterator[Block]:
    """Yield the forest plot of `table`, and what it omits."""
    chart = build_forest_chart(table, by_site=by_site)
    yield chart
    yield from map(Omission, chart.omissions)


def _build_table_blocks(table: EffectTable) -> Iterator[Block]:
    header, rows = format_coefficient_rows(table)
    yield Table(header, rows[:_MAX_TABLE_ROWS], numeric=True)
    if len(rows) > _MAX_TABLE_ROWS:
        yield Omission(f"Only the first {_MAX_TABLE_ROWS} of {len(rows):,} terms are listed.")
    yield Aside(table.describe_method())
    if table.adjusted_p_values:
        yield _HETEROGENEITY_GUIDANCE
