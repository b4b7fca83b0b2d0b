"""Forest plots: odds ratios with their intervals, overall and at each site."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..effects import Effect, EffectTable, Interval
from .axes import Axis

MAX_TERMS = 30
MAX_SITES = 8
_TICK_RATIOS = (2, 3, 5, 10, 30, 100)


class ForestRow(NamedTuple):
    name: str
    interval: Interval
    """In log-odds. It may extend past the axis."""
    is_site: bool = False
    is_disputed: bool = False

    @property
    def text(self) -> str:
        return self.interval.format_odds_ratio()


class ForestChart(NamedTuple):
    """Each term's row is followed by those of its sites. `axis` is in log-odds, with odds ratios as tick labels."""

    title: str
    axis: Axis
    rows: list[ForestRow]
    omissions: list[str]

    def clip_interval(self, row: ForestRow) -> Interval:
        """Return the part of the interval of `row` that lies on the axis."""
        return Interval(*(min(max(number, self.axis.low), self.axis.high) for number in row.interval))


def build_forest_chart(table: EffectTable, *, by_site: bool, features: Sequence[str] | None = None) -> ForestChart:
    """Return a chart of the effects of `features`, by default all, in `table`.

    With `by_site`, it has the sites' estimates too, and starts with the features on which they disagree.
    """
    effects = [effect for effect in table.effects if not math.isnan(effect.estimate.standard_error)]
    if features is not None:
        effects = [effect for effect in effects if effect.estimate.feature in features]
    ranks = {name: rank for rank, name in enumerate(table.disputed_features)}
    if by_site:
        effects.sort(key=lambda effect: ranks.get(effect.estimate.feature, len(ranks)))
    omissions = []
    if len(effects) > MAX_TERMS:
        omissions.append(f"The forest plot has the first {MAX_TERMS} of {len(effects):,} terms.")
        effects = effects[:MAX_TERMS]
    rows = []
    for effect in effects:
        rows.append(ForestRow(effect.term, effect.interval, is_disputed=effect.estimate.feature in ranks))
        if by_site and table.model.decision.sources:
            rows += _build_site_rows(effect)
    if by_site and any(len(effect.estimate.sites) > MAX_SITES for effect in effects):
        omissions.append(f"For each term, the forest plot has the {MAX_SITES} sites that deviate most.")
    return ForestChart(table.format_title(), _build_ratio_axis(rows), rows, omissions)


def _build_site_rows(effect: Effect) -> list[ForestRow]:
    """Return a row for each of the `MAX_SITES` sites that deviate from `effect` by the most standard errors."""
    estimate = effect.estimate
    ranked = sorted(
        estimate.sites, key=lambda site: -abs(site.coefficient - estimate.coefficient) / site.standard_error
    )
    return [
        ForestRow(site.site, effect.scale_interval(site.coefficient, site.standard_error), is_site=True)
        for site in estimate.sites
        if site in ranked[:MAX_SITES]
    ]


def _build_ratio_axis(rows: Sequence[ForestRow]) -> Axis:
    """Return a logarithmic axis, symmetric about 1, that covers the values of `rows` and the overall intervals."""
    extent = 0.0
    for row in rows:
        numbers = [row.interval.value] if row.is_site else row.interval
        extent = max(extent, *map(abs, numbers))
    ratio = next((ratio for ratio in _TICK_RATIOS if 2.2 * math.log(ratio) >= extent), _TICK_RATIOS[-1])
    ticks = [(power * math.log(ratio), f"{float(f'{ratio**power:.2g}'):g}") for power in range(-2, 3)]
    limit = 2.3 * math.log(ratio)
    return Axis("odds ratio, with its 95% interval", -limit, limit, ticks)
