"""Synthetic samples around a model's typical values. Charts of a model use these, and never a user's rows."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...rules import Condition, Member, Missing, Model, Points, Same, Slope, Threshold
from ...rules.analysis.domains import get_feature_domain
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.text.formatting import ConditionFormatter
from ...solver.witnesses.simplification import find_round_number
from ...solver.witnesses.statistics import estimate_feature_statistics
from ..model_parts import collect_atomic_conditions, collect_linear_terms
from .axes import round_feature_step

SAMPLE_COUNT = 256
MAX_FEATURES = 200
MAX_CATEGORIES = 24


class FeatureChange(NamedTuple):
    """A change of one feature from its typical value. `start` and `end` are encoded."""

    feature_index: int
    start: float
    end: float
    text: str


class SyntheticSamples:
    """Samples drawn from the feature statistics of `model`, and the feature importances that they give."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.formatter = ConditionFormatter(model.features)
        self.feature_indices = {feature.name: index for index, feature in enumerate(model.features)}
        statistics = estimate_feature_statistics(model.program, model.decisions)
        self._locations = statistics.location
        self._scales = statistics.scale
        self.typical_sample = self.round_point(self._locations)

    @cached_property
    def samples(self) -> FloatArray:
        """An array of shape (feature_count, SAMPLE_COUNT). Features are drawn independently, with a fixed seed."""
        rng = np.random.default_rng(0)
        samples = np.full((len(self.model.features), SAMPLE_COUNT), np.nan)
        for index, feature in enumerate(self.model.features):
            if feature.categories:
                samples[index] = rng.integers(len(feature.categories), size=SAMPLE_COUNT)
            elif not feature.categorical:
                values = rng.normal(self._locations[index], self._scales[index], SAMPLE_COUNT)
                values = values.clip(*self.get_typical_range(index))
                samples[index] = values.round() if feature.is_integer else values
        return samples

    @cached_property
    def permutation_importance(self) -> FloatArray:
        """For each feature, the proportion of `samples` whose prediction changes when its values are permuted."""
        permuted = self.samples.copy()
        importances = np.zeros(len(permuted))
        baseline = predict_class_indices(self.model, permuted)
        for index in self.candidate_features:
            permuted[index] = np.roll(permuted[index], 1)
            importances[index] = (predict_class_indices(self.model, permuted) != baseline).any(axis=0).mean()
            permuted[index] = self.samples[index]
        return importances

    @property
    def features_by_importance(self) -> list[int]:
        return np.argsort(-self.permutation_importance, kind="stable").tolist()

    @cached_property
    def candidate_features(self) -> list[int]:
        """The indices of the `MAX_FEATURES` features with the most conditions and the largest weights."""
        usage = np.zeros(len(self.model.features))
        for condition in self._conditions:
            if isinstance(condition, Threshold | Member | Missing | Same):
                usage[self.feature_indices[condition.feature]] += 1
        for term in self._terms:
            index = self.feature_indices[term.feature]
            weights = [term.weight] if isinstance(term, Slope) else [points for _, points in term.points]
            usage[index] += max(map(abs, weights), default=0.0) * self._scales[index]
        return np.argsort(-usage, kind="stable")[:MAX_FEATURES].tolist()

    @cached_property
    def thresholds(self) -> dict[str, FloatArray]:
        """The sorted finite thresholds of each feature, by name."""
        bounds = defaultdict(list)
        for condition in self._conditions:
            if isinstance(condition, Threshold) and abs(condition.bound) < 1e30:
                bounds[condition.feature].append(condition.bound)
        return {name: np.unique(np.array(bounds[name], float)) for name in self.feature_indices}

    @cached_property
    def is_plausible(self) -> bool:
        """Whether `samples` can resemble real rows: not if a linear score uses a feature of unknown scale."""
        weighted_names = {term.feature for term in self._terms if isinstance(term, Slope) and term.weight}
        return all(self.has_scale(self.feature_indices[name]) for name in weighted_names)

    def has_scale(self, feature_index: int) -> bool:
        """Return whether statistics, thresholds or a declared range give the scale of the feature `feature_index`."""
        name = self.model.features[feature_index].name
        has_default_statistics = self._locations[feature_index] == 0 and self._scales[feature_index] == 1
        has_summary = any(name in site.features for decision in self.model.decisions for site in decision.sites)
        return not has_default_statistics or has_summary or len(self.thresholds[name]) > 0

    def get_typical_range(self, feature_index: int) -> tuple[float, float]:
        """Return a range that covers most values and thresholds of the numeric feature `feature_index`."""
        feature = self.model.features[feature_index]
        location = self._locations[feature_index]
        scale = self._scales[feature_index]
        known_values = np.append(self.thresholds[feature.name], location)
        lower_quantile, upper_quantile = np.quantile(known_values, [0.02, 0.98], method="nearest")
        low = min(location - 2.5 * scale, lower_quantile - scale / 2)
        high = max(location + 2.5 * scale, upper_quantile + scale / 2)
        if feature.is_integer:
            low = np.floor(low)
            high = np.ceil(high)
        if known_values.min() > 0:
            low = max(low, 0.0)
        domain = get_feature_domain(feature)
        return float(max(low, domain.low)), float(min(high, domain.high))

    def round_point(self, point: FloatArray) -> FloatArray:
        """Return a copy of `point` in which each numeric value is replaced by a nearby round number."""
        rounded = point.copy()
        for index, feature in enumerate(self.model.features):
            if not feature.categorical:
                domain = get_feature_domain(feature)
                scale = self._scales[index]
                rounded[index] = find_round_number(domain.low, domain.high, point[index], scale, feature.is_integer)
        return rounded

    def iter_changes(self, feature_index: int) -> Iterator[FeatureChange]:
        """Yield the typical changes of `feature_index`: up by about its scale, or from its mode to each category."""
        feature = self.model.features[feature_index]
        start = float(self.typical_sample[feature_index])
        if feature.categorical:
            ends = [code for code in range(min(len(feature.categories), MAX_CATEGORIES)) if code != start]
        else:
            step = round_feature_step(feature, 0.7 * self._scales[feature_index])
            if start + step > get_feature_domain(feature).high:
                start -= step
            ends = [float(f"{start + step:.12g}")]
            start = float(f"{start:.12g}")
        for end in ends:
            start_text = self.formatter.format_value(feature, feature.decode(start))
            end_text = self.formatter.format_value(feature, feature.decode(end))
            text = f"{self.formatter.format_name(feature)}: {end_text} instead of {start_text}"
            yield FeatureChange(feature_index, start, end, text)

    @cached_property
    def _conditions(self) -> list[Condition]:
        return collect_atomic_conditions(self.model)

    @cached_property
    def _terms(self) -> list[Slope | Points]:
        return collect_linear_terms(self.model, self._conditions)


def predict_class_indices(model: Model, samples: FloatArray) -> IntArray:
    """Return the class index, or -1, that each decision of `model` (rows) predicts for each of `samples` (columns)."""
    return np.nan_to_num(model.class_scorer.score_encoded(samples), nan=-1).astype(np.intp)
