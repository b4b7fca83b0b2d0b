"""Bar charts of each feature's effect on a model's prediction."""

import math
from collections import defaultdict
from typing import NamedTuple

from ...rules import Cut, Feature, Linear, Points, Slope
from ...rules.text.description import build_scorecard
from .synthetic_samples import FeatureChange, SyntheticSamples

MAX_BARS = 20

type Directions = tuple[tuple[str, int], ...]


class Bar(NamedTuple):
    name: str
    value: float
    text: str


class BarChart(NamedTuple):
    """Bars in descending order of length."""

    title: str
    bars: list[Bar]
    omitted_count: int
    directions: Directions = ()
    """The meaning and the colour index of a negative bar, and those of a positive bar."""

    def get_colour_index(self, bar: Bar) -> int:
        """Return the colour index for the sign of `bar`."""
        return self.directions[bar.value > 0][1] if self.directions else 0


def build_weight_bars(synthetic: SyntheticSamples) -> list[BarChart]:
    """Return the points for a typical change of each feature, in one chart for each linear score.

    The list is empty unless `synthetic.model` is linear.
    """
    scorecard = build_scorecard(synthetic.model)
    if scorecard is None:
        return []
    decision = synthetic.model.decision
    labels = [synthetic.formatter.format_value(decision.target, label) for label in decision.classes]
    charts = []
    for label, form in zip(labels, scorecard.forms, strict=False):
        if isinstance(decision.choice, Cut):
            above = decision.choice.above
            title = "What moves the points most"
            directions = tuple((f"towards {labels[index]}", index) for index in (1 - above, above))
        else:
            title = f"Points for {label}"
            directions = (("fewer", 0), ("more", 1))
        charts.append(_build_chart(title, _build_form_bars(synthetic, form), directions))
    return charts


def build_importance_bars(synthetic: SyntheticSamples) -> BarChart:
    """Return a chart of the permutation importance of each feature of `synthetic.model`."""
    bars = []
    for feature, importance in zip(synthetic.model.features, synthetic.permutation_importance.tolist(), strict=True):
        bars.append(Bar(synthetic.formatter.format_name(feature), importance, f"{importance:.1%}"))
    return _build_chart("Predictions that change with each feature", bars)


def _build_form_bars(synthetic: SyntheticSamples, form: Linear) -> list[Bar]:
    """Return a bar for the effect on `form` of each typical feature change."""
    effects: dict[FeatureChange, float] = defaultdict(float)
    for term in form.terms:
        feature_index = synthetic.feature_indices[term.feature]
        feature = synthetic.model.features[feature_index]
        for change in synthetic.iter_changes(feature_index):
            effects[change] += _evaluate_term(feature, term, change.end) - _evaluate_term(feature, term, change.start)
    max_effect = max((abs(effect) for effect in effects.values() if 0 < abs(effect) < math.inf), default=1.0)
    decimal_count = max(0, 2 - math.floor(math.log10(max_effect)))
    number_format = f"+.{decimal_count}f" if decimal_count < 6 else "+.1e"
    return [Bar(change.text, effect, format(effect, number_format)) for change, effect in effects.items()]


def _evaluate_term(feature: Feature, term: Slope | Points, value: float) -> float:
    if isinstance(term, Slope):
        return term.weight * value
    points = dict(term.points).get(feature.categories[int(value)], term.other)
    return math.nan if points is None else points


def _build_chart(title: str, bars: list[Bar], directions: Directions = ()) -> BarChart:
    """Return a chart of the `MAX_BARS` longest of `bars` that are finite and not 0."""
    bars = [bar for bar in bars if 0 < abs(bar.value) < math.inf]
    bars.sort(key=lambda bar: -abs(bar.value))
    return BarChart(title, bars[:MAX_BARS], len(bars[MAX_BARS:]), directions)
