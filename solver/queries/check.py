"""The `check` query: whether a probability is monotone in a feature, or the prediction ignores one."""

from collections.abc import Sequence
from copy import copy
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

from ...rules import ConjoinError, Cut, Decision, Label, Ref, as_model
from ...rules.features import FeatureValue
from ...rules.text.formatting import ConditionFormatter, format_number
from ..constraints import Rules
from ..context import QueryContext, get_query_context
from ..engines.protocol import SearchResult
from ..problem import Deadline, Point, UnknownReason, Verdict
from ..properties.base import Property
from ..properties.invariance import Invariance
from ..properties.monotonicity import Monotonicity
from ..properties.vacuity import search_comparable_pair
from ..witnesses.simplification import decode_point
from .arguments import Names, get_feature_indices, parse_class
from .find import Finding

type ClaimKind = Literal["increasing", "decreasing", "ignores"]

_VERDICTS_BY_SEVERITY = Verdict.FOUND, Verdict.UNKNOWN, Verdict.NONE
_CLAIM_FIELDS = "claim", "feature", "quantity", "verdict", "unknown_reason", "example", "other", "outcomes", "size"


class _Quantity(NamedTuple):
    """The output `sign` times `ref`, and its description."""

    ref: Ref
    sign: float
    name: str


class _Claim(NamedTuple):
    kind: ClaimKind
    property: Property
    quantity: _Quantity | None


class Violation(Finding):
    """Whether the `claim` about `feature` is violated. The `example` and the `other` case differ only in `feature`.

    `claims` has a finding for each claim that was checked. This one repeats the first with the most severe verdict.
    """

    _transient_attributes = (*Finding._transient_attributes, "_get_samples", "_claim")

    def __init__(self, claim: _Claim, result: SearchResult) -> None:
        # Copies of this finding share the cache, because building the example twice may give different pairs.
        @cache
        def get_samples() -> tuple[Point, ...]:
            if result.point is None:
                return ()
            return claim.property.split_pair(claim.property.build_example(result.point))

        super().__init__(claim.property.context, result, lambda _: get_samples()[0])
        self.claim = claim.kind
        self.feature = claim.property.feature.name
        self.quantity = claim.quantity.name if claim.quantity else "the prediction"
        """A description of the output that the claim concerns."""
        self.claims: Sequence[Violation] = [self]
        self._claim = claim
        self._get_samples = get_samples

    @cached_property
    def other(self) -> dict[str, FeatureValue] | None:
        """The second case. For a monotonicity claim, it has the higher value of the feature."""
        samples = self._get_samples()
        return decode_point(self.features, samples[1]) if samples else None

    @cached_property
    def outcomes(self) -> tuple[Any, ...] | None:
        """The values of `quantity` for the example and for the other case."""
        samples = self._get_samples()
        if not samples:
            return None
        _, model_property, quantity = self._claim
        if isinstance(model_property, Monotonicity) and quantity:
            outputs = (model_property.compute_quantities(sample[:, None])[0] for sample in samples)
            return tuple(quantity.sign * float(output) for output in outputs)
        return tuple(self._predict_label(sample) for sample in samples)

    @property
    def size(self) -> float | None:
        """How far the quantity moves in the wrong direction. It is the largest found, and not a proved maximum."""
        if self.outcomes is None or self.claim == "ignores":
            return None
        return abs(self.outcomes[0] - self.outcomes[1])

    def sentences(self, *, include_example: bool = True) -> list[str]:
        lines = []
        for finding in self.claims:
            lines += finding._describe_claim(include_example)
        return lines

    def as_dict(self) -> dict[str, Any]:
        claims = [{name: getattr(finding, name) for name in _CLAIM_FIELDS} for finding in self.claims]
        return super().as_dict() | {"other": self.other, "claims": claims}

    def _describe_claim(self, include_example: bool) -> list[str]:
        formatter = self._formatter
        name = formatter.format_name(self.feature)
        wrong_direction = "falls" if self.claim == "increasing" else "rises"
        if self.claim == "ignores":
            statement = f"{name} never changes the prediction"
        else:
            statement = f"{self.quantity} never {wrong_direction} as {name} rises"
        if self.verdict == Verdict.NONE:
            return [f"Proved: {statement}."]
        if self.example is None or self.other is None or self.outcomes is None:
            return [self._describe_unknown(f"it was neither proved nor refuted that {statement}")]

        first_value = formatter.format_value(self.feature, self.example[self.feature])
        second_value = formatter.format_value(self.feature, self.other[self.feature])
        if self.size is None:
            first_outcome = formatter.format_prediction(self._target, self.outcomes[0])
            second_outcome = formatter.format_prediction(self._target, self.outcomes[1])
            change = f"With {name} = {first_value}, {first_outcome}; with {name} = {second_value}, {second_outcome}."
        else:
            first_outcome, second_outcome = _format_distinct_numbers(*self.outcomes)
            change = (
                f"It {wrong_direction} from {first_outcome} to {second_outcome} as {name} goes from {first_value} to "
                f"{second_value}. That is by {format_number(self.size, 3)}, the most that was found."
            )
        lines = [f"Refuted: it is not true that {statement}.", f"  {change}"]
        shared_values = {feature: value for feature, value in self.example.items() if feature != self.feature}
        if include_example and shared_values:
            lines.append(f"  In both cases: {formatter.format_sample(shared_values)}")
        return lines


def check(
    model: object,
    increasing: Names = (),
    decreasing: Names = (),
    ignores: Names = (),
    label: Label | None = None,
    *,
    given: Rules | None = None,
    timeout: float | None = 60,
) -> Violation:
    """Search for two cases that differ in one feature and violate a claim. The verdict "none" proves every claim.

    Args:
        model: A model, or an object that converts to one.
        increasing: Features in which the probability of `label` never falls. Without probabilities, its score is used.
        decreasing: Features in which that probability never rises.
        ignores: Features that never change the prediction.
        label: With two classes, the default is the second, or the one that the model's threshold applies to.
        given: As in `find`.
        timeout: Seconds for all claims together, or None for no limit.
    """
    deadline = Deadline(timeout)
    context = get_query_context(as_model(model), given, deadline)
    names_by_kind: dict[ClaimKind, Names] = {"increasing": increasing, "decreasing": decreasing, "ignores": ignores}
    claims = []
    for kind, names in names_by_kind.items():
        claims += [_build_claim(context, kind, index, label) for index in get_feature_indices(context, names)]
    if not claims:
        raise ConjoinError("There is nothing to check. Name a feature in increasing, decreasing or ignores.")
    results = _search_claims(claims, deadline)
    findings = [Violation(claim, result) for claim, result in zip(claims, results, strict=True)]
    summary = copy(min(findings, key=lambda finding: _VERDICTS_BY_SEVERITY.index(finding.verdict)))
    summary.claims = findings
    return summary


def _search_claims(claims: Sequence[_Claim], deadline: Deadline) -> list[SearchResult]:
    """Split the time evenly among `claims`, then retry those that timed out with the time that the others left."""
    timeouts = []
    results = []
    for index, claim in enumerate(claims):
        timeouts.append(deadline.remaining / (len(claims) - index))
        results.append(_search_claim(claim, Deadline(timeouts[index])))
    for index, claim in enumerate(claims):
        has_more_time = len(claims) > 1 and deadline.remaining > timeouts[index]
        if results[index].unknown_reason == UnknownReason.TIMEOUT and has_more_time:
            results[index] = _search_claim(claim, deadline)
    return results


def _search_claim(claim: _Claim, deadline: Deadline) -> SearchResult:
    """Search for a violation of `claim`. A proof counts only if the claim is also shown not to be vacuous."""
    pair_verdict = _reject_vacuous_claim(claim, Deadline(deadline.remaining / 2))
    result = claim.property.find_violation(deadline)
    # A violation is itself a comparable pair, so only a proof needs the second attempt.
    if result.verdict == Verdict.NONE and pair_verdict == Verdict.UNKNOWN:
        pair_verdict = _reject_vacuous_claim(claim, deadline)
        if pair_verdict == Verdict.UNKNOWN:
            return SearchResult.from_deadline(deadline)
    return result


def _reject_vacuous_claim(claim: _Claim, deadline: Deadline) -> Verdict:
    """Return `FOUND` if `claim` has a pair to compare, or `UNKNOWN`. Raise `ConjoinError` if it has none."""
    context = claim.property.context
    include_missing = claim.kind == "ignores"
    verdict = search_comparable_pair(context, claim.property.feature_index, deadline, include_missing=include_missing)
    if verdict == Verdict.NONE:
        name = claim.property.feature.name
        raise ConjoinError(
            f"The claim {claim.kind}={name!r} is vacuous: `given` allows no two cases that differ only in "
            f"{name!r}. Remove or loosen the constraints that fix it or tie it to other features."
        )
    return verdict


def _build_claim(context: QueryContext, kind: ClaimKind, feature_index: int, label: Label | None) -> _Claim:
    (decision,) = context.decisions
    class_index = parse_class(decision, label, parameter="label")
    if kind == "ignores":
        return _Claim(kind, Invariance(context, feature_index), None)
    feature = context.features[feature_index]
    excluded_values = context.constraints.exclusions.values.get(feature_index, ())
    categories = set(feature.categories).difference(excluded_values)
    if feature.kind == "category" and any(isinstance(category, str) for category in categories):
        raise ConjoinError(
            f"The values of {feature.name!r} have no order, so nothing can be {kind} in it. "
            "Declare their order in a data dictionary, or check that the model ignores it."
        )
    quantity = _select_quantity(decision, class_index)
    sign = quantity.sign if kind == "increasing" else -quantity.sign
    return _Claim(kind, Monotonicity(context, feature_index, quantity.ref, sign), quantity)


def _select_quantity(decision: Decision, class_index: int | None) -> _Quantity:
    """Return the probability or, failing that, the score of the class at `class_index`. None selects the default."""
    choice = decision.choice
    if class_index is None:
        if len(decision.classes) > 2:
            raise ConjoinError(
                f"The model has {len(decision.classes)} classes, so label must name the one whose probability is "
                f"checked: {', '.join(map(repr, decision.classes))}."
            )
        class_index = len(decision.classes) - 1
        if isinstance(choice, Cut) and decision.threshold is not None:
            class_index = choice.above
    formatter = ConditionFormatter()
    class_name = formatter.format_value(decision.target, decision.classes[class_index])
    outcome = f"{formatter.format_name(decision.target)} = {class_name}"
    if decision.probabilities:
        return _Quantity(decision.probabilities[class_index], 1.0, f"the predicted probability of {outcome}")
    if isinstance(choice, Cut):
        return _Quantity(choice.score, 1.0 if class_index == choice.above else -1.0, f"the score for {outcome}")
    return _Quantity(choice.scores[class_index], 1.0, f"the score for {outcome}")


def _format_distinct_numbers(first: float, second: float) -> tuple[str, str]:
    """Format both numbers with the fewest digits, at least 3, that distinguish them."""
    digits = 3
    while digits < 17 and format_number(first, digits) == format_number(second, digits):
        digits += 1
    return format_number(first, digits), format_number(second, digits)
