"""Building the integrated decision from the sources' scores, by each method."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...rules import Cut, Decision, Feature, Function, Largest, Linear, Ref, Source, Sum, Value
from ...rules.analysis.linear import add_linear_forms
from ...rules.analysis.overrides import strip_corrections
from ...rules.builder import add_link
from .discriminant import pool_statistics, round_linear_form
from .evidence import Evidence
from .information import fit_by_information, weight_sites
from .scores import (
    AffineScores,
    build_class_mapping,
    extract_linear_margins,
    extract_link_margins,
    extract_probabilities,
)
from .summation import ScoreSumBuilder

_SECOND_MINUS_FIRST = np.array([[-1.0, 1.0]])


class ProbabilityThreshold(NamedTuple):
    """The class at `class_index` is predicted from this `probability` up."""

    probability: float
    class_index: int


class DecisionBuilder:
    """Adds the values of the decision that integrates `sources` to `values`."""

    def __init__(
        self,
        features: Sequence[Feature],
        values: dict[str, Value],
        target: Feature,
        sources: list[Source],
        threshold: ProbabilityThreshold | None,
    ) -> None:
        self._features = features
        self._values = values
        self._target = target
        self._classes = target.categories
        self._sources = sources
        self._threshold = threshold
        self._builder = ScoreSumBuilder(features, values, sources)

    def build_information_decision(self, suspect_features: Collection[str]) -> Decision | None:
        """Return one linear model from the sources' summed information, or None if they do not all have it."""
        result = fit_by_information(self._features, self._values, self._classes, self._sources, suspect_features)
        if result is None:
            return None
        forms = result.fit.build_forms(result.constant_sites)
        scores = tuple(map(self._builder.add_value, self._list_score_names(), forms, strict=True))
        return self._build_score_decision(scores, None, add_link(self._values, scores))

    def build_evidence_decision(self, suspect_features: Collection[str]) -> Decision:
        """Return the sum of the sources' evidence and a discriminant that omits `suspect_features`."""
        features = [feature for feature in self._features if feature.name not in suspect_features]
        pooled = pool_statistics(features, self._classes, weight_sites(self._sources))
        source_value_names = set(self._values)
        evidence = Evidence(strip_corrections(self._values), self._classes, self._sources, pooled)
        decision = self._build_margin_decision(evidence.source_scores, evidence.forms, has_link=True)
        for name, value in self._values.items():
            if name not in source_value_names and isinstance(value, Linear):
                self._values[name] = round_linear_form(value, pooled)
        return decision

    def build_average_decision(self) -> Decision:
        """Return the weighted mean of the sources' margins or, if some have none, of their probabilities."""
        decisions = [source.decision for source in self._sources]
        plain_values = strip_corrections(self._values)
        link_margins = [extract_link_margins(self._values, decision) for decision in decisions]
        margins = []
        for decision, scores in zip(decisions, link_margins, strict=True):
            scores = scores or extract_linear_margins(plain_values, decision)
            if scores and len(decision.classes) == len(self._classes):
                margins.append(scores)
        if len(margins) == len(decisions):
            return self._build_margin_decision(self._weight_scores(margins), [], has_link=all(link_margins))

        source_scores = self._weight_scores([extract_probabilities(self._values, decision) for decision in decisions])
        names = [f"share of {label}" for label in self._classes]
        totals, answering_weight = self._builder.add_totals(names, source_scores)
        probabilities = self._normalize_totals(totals, answering_weight)
        if self._threshold is None:
            return Decision(self._target, Largest(totals), probabilities)
        total = totals[self._threshold.class_index]
        return self._build_threshold_decision(1.0, total, self._threshold.probability, answering_weight, probabilities)

    def _list_score_names(self) -> list[str]:
        return ["score"] if len(self._classes) == 2 else [f"score of {label}" for label in self._classes]

    def _weight_scores(self, source_scores: list[AffineScores]) -> list[AffineScores]:
        """Map each of `source_scores` to all classes, and multiply it by its source's weight."""
        return [
            scores.apply_matrix(source.weight * build_class_mapping(source.decision.classes, self._classes))
            for scores, source in zip(source_scores, self._sources, strict=True)
        ]

    def _build_margin_decision(self, margins: list[AffineScores], forms: list[Linear], *, has_link: bool) -> Decision:
        """Return the decision on the sum of `margins` and `forms`. With `has_link`, they are log-odds."""
        if len(self._classes) == 2:
            margins = [scores.apply_matrix(_SECOND_MINUS_FIRST) for scores in margins]
            if forms:
                forms = [add_linear_forms([(-1.0, forms[0]), (1.0, forms[1])])]
        totals, answering_weight = self._builder.add_totals(self._list_score_names(), margins, forms)
        if len(self._classes) == 1:
            probability = self._builder.add_value("probability", Function("softmax", totals))
            return Decision(self._target, Largest(totals), (probability,))
        probabilities = None
        if has_link:
            probabilities = add_link(self._values, self._normalize_totals(totals, answering_weight))
        return self._build_score_decision(totals, answering_weight, probabilities)

    def _build_score_decision(
        self, scores: tuple[Ref, ...], answering_weight: Ref | None, probabilities: tuple[Ref, ...] | None
    ) -> Decision:
        """Return the decision on the log-odds `scores`."""
        if self._threshold is None:
            return Decision(self._target, Cut(scores[0]) if len(scores) == 1 else Largest(scores), probabilities)
        probability, class_index = self._threshold
        sign = 1.0 if class_index else -1.0
        bound = math.log(probability / (1 - probability))
        return self._build_threshold_decision(sign, scores[0], bound, answering_weight, probabilities)

    def _build_threshold_decision(
        self, sign: float, total: Ref, bound: float, answering_weight: Ref | None, probabilities: tuple[Ref, ...] | None
    ) -> Decision:
        """Return the decision that predicts the threshold's class if `sign * total / answering_weight >= bound`."""
        assert self._threshold is not None
        if answering_weight:
            excess = Sum((total, answering_weight), (sign, -bound))
            total = self._builder.add_value("score over the threshold", excess)
            bound = 0.0
        elif sign < 0:
            total = self._builder.add_value(f"minus {total.value}", Sum((total,), (sign,)))
        choice = Cut(total, bound, inclusive=True, above=self._threshold.class_index)
        return Decision(self._target, choice, probabilities, self._threshold.probability)

    def _normalize_totals(self, totals: tuple[Ref, ...], answering_weight: Ref | None) -> tuple[Ref, ...]:
        """Divide `totals` by `answering_weight`. Only probabilities use this, since proofs do not support quotients."""
        if answering_weight is None:
            return totals
        return tuple(
            self._builder.add_value(f"mean {total.value}", Function("quotient", (total, answering_weight)))
            for total in totals
        )
