"""The remarks that state which samples a verdict covers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from ..rules import Condition, Decision, Feature, Inequality, Missing, OutOfBudget, Score
from ..rules.analysis.dependencies import iter_atomic_conditions
from ..rules.text.description import list_caveats
from ..rules.text.formatting import ConditionFormatter, format_list
from .engines.asp.session import Session
from .problem import Deadline, Logic, Problem, Verdict
lazy from .context import QueryContext

_MAX_LISTED_NAMES = 12
_MISSING_CHECK_TIMEOUT = 5.0


def list_remarks(context: QueryContext) -> list[str]:
    """Return the remarks that accompany every verdict in `context`."""
    logic = context.constraints.declared_logic
    remarks = context.get_or_create(
        "remarks", lambda: describe_coverage(context.features, context.decisions, logic.inputs.values(), logic)
    )
    return list(remarks)


def describe_coverage(
    features: Sequence[Feature],
    decisions: Iterable[Decision],
    comparisons: Iterable[Condition] = (),
    constraints: Logic | None = None,
) -> list[str]:
    """Return sentences on the samples that a proof over `features` and `constraints` ranges over.

    They include the caveats of `decisions`, and a warning if the user's `comparisons` can meet a missing value.
    """
    formatter = ConditionFormatter(features)
    constraints = constraints or Logic()
    missing_verdicts = _decide_missing_values(features, constraints)
    optional_features = [feature for feature in features if missing_verdicts[feature.name] != Verdict.NONE]
    scope = "every case that the constraints allow" if constraints.rules else "every case"
    sentences = [f"This covers {scope}, with {_describe_domains(formatter, features, optional_features)}."]

    compared_names = set()
    for condition in iter_atomic_conditions(comparisons):
        compared_names.update(_list_compared_features(condition))
    unguarded_features = [
        feature
        for feature in features
        if feature.name in compared_names and missing_verdicts[feature.name] == Verdict.FOUND
    ]
    if unguarded_features:
        sentences.append(
            "A comparison with a missing value is false, so your comparisons do not catch missing values in "
            f"{_format_names(formatter, unguarded_features)}. Test for them with missing(...)."
        )
    for decision in decisions:
        sentences += list_caveats(decision)
    return sentences


def _describe_domains(
    formatter: ConditionFormatter, features: Sequence[Feature], optional_features: Sequence[Feature]
) -> str:
    numeric_features = [feature for feature in features if not feature.categorical]
    bounded_features = [feature for feature in numeric_features if (feature.low, feature.high) != (None, None)]
    integer_features = [feature for feature in numeric_features if feature.kind == "integer"]
    parts = []
    if bounded_features:
        ranges = [_format_range(formatter, feature) for feature in bounded_features]
        parts.append(f"numbers of any size, except {format_list(ranges)}")
    elif numeric_features:
        parts.append("numbers of any size")
    if integer_features:
        parts.append(f"whole numbers for {_format_names(formatter, integer_features)}")
    if len(numeric_features) < len(features):
        parts.append("the known categories")
    if optional_features:
        parts.append(f"missing values in {_format_names(formatter, optional_features)}")
    else:
        parts.append("no missing values")
    return "; ".join(parts)


def _decide_missing_values(features: Sequence[Feature], constraints: Logic) -> dict[str, Verdict]:
    """Return, by feature name, whether `constraints` allow a sample in which the feature is missing."""
    verdicts = {feature.name: Verdict.FOUND if feature.optional else Verdict.NONE for feature in features}
    constrained_names = set()
    for condition in iter_atomic_conditions(constraints.inputs.values()):
        if isinstance(condition, Missing):
            constrained_names.add(condition.feature)
        else:
            constrained_names.update(_list_compared_features(condition))
    undecided_names = [feature.name for feature in features if feature.optional and feature.name in constrained_names]
    if not undecided_names:
        return verdicts
    verdicts |= dict.fromkeys(undecided_names, Verdict.UNKNOWN)
    deadline = Deadline(_MISSING_CHECK_TIMEOUT)
    with suppress(OutOfBudget):
        session = Session(Problem(tuple(features), {}, logic=constraints), deadline)
        for name in undecided_names:
            verdicts[name] = session.solve_goals([Missing(name)], deadline).verdict
    return verdicts


def _format_names(formatter: ConditionFormatter, features: Sequence[Feature]) -> str:
    names = [formatter.format_name(feature) for feature in features[:_MAX_LISTED_NAMES]]
    if len(features) > _MAX_LISTED_NAMES:
        names.append(f"{len(features) - _MAX_LISTED_NAMES} more")
    return format_list(names)


def _format_range(formatter: ConditionFormatter, feature: Feature) -> str:
    words = [formatter.format_name(feature)]
    for preposition, bound in (("from", feature.low), ("up to", feature.high)):
        if bound is not None:
            words += [preposition, formatter.format_value(feature, feature.decode(bound))]
    return " ".join(words)


def _list_compared_features(condition: Condition) -> list[str]:
    if isinstance(condition, Inequality):
        return [term.feature for term in condition.form.terms]
    if isinstance(condition, Missing | Score):
        return []
    return [getattr(condition, field) for field in ("feature", "other") if hasattr(condition, field)]
