"""The sum of the sources' evidence, for sources that do not all have a linear model's information.

Trees and rules use few features each, so a discriminant from the sites' statistics is blended in beside them.
"""

from collections.abc import Sequence

import numpy as np

from ...rules import Feature, Label, Linear, RuleSet, Source, Tree
from ...rules.analysis.linear import add_linear_forms, get_linear_form
from ...rules.common.arrays import FloatArray
from .discriminant import PooledStatistics, build_discriminant, compute_class_means
from .scores import (
    MIN_PRIOR_RATIO,
    AffineScores,
    Values,
    build_class_mapping,
    extract_log_odds,
    extract_probabilities,
    get_class_counts,
    get_rule_counts,
)

_HALF_WEIGHT_ROWS = 100
"""At sites of this size, the discriminant's weight is halfway between 1 and `_MIN_DISCRIMINANT_WEIGHT`."""
_MIN_DISCRIMINANT_WEIGHT = 0.3
_PLAUSIBLE_SEPARATION = 2.0
"""The discriminant is not discounted up to this separation, even if the sources show less."""
_EXPECTED_SEPARATION_RATIO = 1.5
"""Where its assumptions hold, the discriminant's separation is about this multiple of a pruned tree's."""


class Evidence:
    """The classes' log-probabilities, up to a constant: the sum of `source_scores` and of `forms`.

    Attributes:
        source_scores: Each source's weighted scores, over all `classes`.
        forms: The weighted discriminant, with a form for each class. Empty without `pooled` statistics.
    """

    def __init__(
        self,
        values: Values,
        classes: Sequence[Label],
        sources: Sequence[Source],
        pooled: dict[Feature, PooledStatistics],
    ) -> None:
        self._values = values
        self._sources = sources
        self._pooled = pooled
        self._class_mappings = [build_class_mapping(source.decision.classes, classes) for source in sources]
        self._class_counts = [get_class_counts(values, source.decision) for source in sources]
        self._prior = self._compute_common_prior()
        evidence = self._weight_evidence([self._extract_evidence(index) for index in range(len(sources))])

        self.forms: list[Linear] = []
        discriminant_weight = 0.0
        if pooled:
            discriminant = build_discriminant(pooled, len(classes))
            discriminant_weight, discount = self._compute_discriminant_weight(evidence, discriminant)
            self.forms = self._weight_discriminant(discriminant_weight, discount)
        # Each source carries its part of the prior, so that one that abstains removes that part too.
        scaling = (1 - discriminant_weight) * np.eye(len(classes))
        self.source_scores = [
            scores.apply_matrix(scaling, source.weight * np.log(self._prior))
            for scores, source in zip(evidence, sources, strict=True)
        ]

    def _compute_common_prior(self) -> FloatArray:
        proportions = np.zeros(len(self._class_mappings[0]))
        row_count = 0.0
        for source, mapping, counts in zip(self._sources, self._class_mappings, self._class_counts, strict=True):
            if counts is not None:
                proportions += source.weight * mapping @ counts / counts.sum()
                row_count += counts.sum()
        return _smooth_counts(proportions * row_count / (proportions.sum() or 1))

    def _extract_evidence(self, source_index: int) -> tuple[AffineScores, FloatArray]:
        """Return a source's log-odds less its own prior, over all classes, and a 1 for each class that it knows."""
        decision = self._sources[source_index].decision
        mapping = self._class_mappings[source_index]
        counts = get_class_counts(self._values, decision, weighted=True)
        if counts is None and len(decision.classes) == 1:
            # A guideline that names one class is evidence against all the others.
            votes = extract_probabilities(self._values, decision)
            return votes.apply_matrix(-np.log(MIN_PRIOR_RATIO) * mapping), np.ones(len(mapping))
        if counts is None:
            prior = self._prior @ mapping / (self._prior @ mapping).sum()
            is_known = mapping.sum(axis=1)
        else:
            prior = _smooth_counts(counts)
            is_known = mapping @ (counts > 0)
        log_odds = extract_log_odds(self._values, decision, prior)
        return log_odds.apply_matrix(mapping, -mapping @ np.log(prior)), is_known

    def _weight_evidence(self, evidence: list[tuple[AffineScores, FloatArray]]) -> list[AffineScores]:
        """Weight `evidence` so that its sum is the least-squares fit to every class difference that a source gives.

        If all sources have the same classes, that is their weighted mean.
        """
        centerings = [
            source.weight * (np.diag(is_known) - np.outer(is_known, is_known) / is_known.sum())
            for source, (_, is_known) in zip(self._sources, evidence, strict=True)
        ]
        inverse = np.linalg.pinv(np.sum(centerings, axis=0), 1e-12, hermitian=True)
        return [
            scores.apply_matrix(inverse @ centering)
            for (scores, _), centering in zip(evidence, centerings, strict=True)
        ]

    def _compute_discriminant_weight(
        self, evidence: list[AffineScores], discriminant: list[Linear]
    ) -> tuple[float, float]:
        """Return the weight of `discriminant` beside `evidence`, and the factor that corrects its overconfidence."""
        source_separation = sum(
            self._compute_separation(self._compute_score_means(scores, mapping))
            for scores, mapping in zip(evidence, self._class_mappings, strict=True)
        )
        separation = max(self._compute_separation(self._compute_form_means(discriminant)), 1e-9)
        # It overstates the separation where features are correlated, and understates it where they interact.
        discount = min(1.0, max(source_separation, _PLAUSIBLE_SEPARATION) / separation)
        interaction_discount = separation / max(separation, _EXPECTED_SEPARATION_RATIO * source_separation)

        sizes = [0.0 if counts is None else counts.sum() for counts in self._class_counts]
        mean_size = sum(source.weight * size for source, size in zip(self._sources, sizes, strict=True))
        small_site_weight = _HALF_WEIGHT_ROWS / (_HALF_WEIGHT_ROWS + mean_size)
        rule_weight = _MIN_DISCRIMINANT_WEIGHT + (1 - _MIN_DISCRIMINANT_WEIGHT) * small_site_weight
        weight = 0.0
        for source, scores in zip(self._sources, evidence, strict=True):
            if source.decision.sites and isinstance(scores.inputs, Tree | RuleSet):
                weight += source.weight * rule_weight * interaction_discount
            elif source.decision.sites:
                weight += source.weight * small_site_weight * discount**2  # This source already uses every feature.
        return float(weight * discount), float(discount)

    def _weight_discriminant(self, weight: float, discount: float) -> list[Linear]:
        """Return the discriminant times `weight`, plus its terms in place of the sources that lack their features.

        A source that did not measure a feature has no evidence about it, which is not evidence of no effect.
        """
        class_count = len(self._prior)
        parts: list[list[tuple[float, Linear]]] = [[] for _ in range(class_count)]
        for feature, statistics in self._pooled.items():
            unmeasured_weight = sum(
                source.weight
                for source in self._sources
                if source.decision.sites and all(feature.name not in site.features for site in source.decision.sites)
            )
            feature_weight = weight + (1 - weight) * unmeasured_weight * discount
            if feature_weight:
                for class_parts, form in zip(
                    parts, build_discriminant({feature: statistics}, class_count), strict=True
                ):
                    class_parts.append((feature_weight, form))
        return [add_linear_forms(class_parts) for class_parts in parts]

    def _compute_score_means(self, scores: AffineScores, class_mapping: FloatArray) -> FloatArray:
        """Return the mean of each of `scores` in each class, or zeros if the statistics do not determine it."""
        if isinstance(scores.inputs, Tree | RuleSet):
            counts = get_rule_counts(scores.inputs)
            if counts is not None and counts.shape[1] == class_mapping.shape[1]:
                counts = counts @ class_mapping.T + 1e-9 * counts.sum(axis=1, keepdims=True)
                return np.nan_to_num(scores.matrix) @ (counts / counts.sum(axis=0))
        else:
            forms = [form for ref in scores.inputs if (form := get_linear_form(self._values, ref))]
            if forms and len(forms) == len(scores.inputs):
                return scores.matrix @ self._compute_form_means(forms)
        return np.zeros((len(class_mapping), len(class_mapping)))

    def _compute_form_means(self, forms: list[Linear]) -> FloatArray:
        return np.array([compute_class_means(form, self._pooled, len(self._prior)) for form in forms])

    def _compute_separation(self, means: FloatArray) -> float:
        """Return by how much a class's score exceeds its overall mean in that class, averaged over the classes."""
        return float(self._prior @ (np.diag(means) - means @ self._prior))


def _smooth_counts(counts: FloatArray) -> FloatArray:
    return (counts + 0.5) / (counts + 0.5).sum()
