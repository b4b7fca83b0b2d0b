"""Export a model as a constraint relation: a table with a row for each rule, and columns for its bounds."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import pandas as pd

from ...rules import Condition, ConjoinError, Feature, Member, Model, Threshold, as_model
from ...rules.analysis.domains import Box, FeatureDomain, convert_domain_to_conditions
from ...rules.text.rules import Rule

_BOUND_SUFFIXES = {">": "gt", ">=": "ge", "<": "lt", "<=": "le"}
_FLAG_SUFFIXES = ("recorded", "blank")
_SUFFIXES = (*_BOUND_SUFFIXES.values(), "in", "not_in", *_FLAG_SUFFIXES)


def to_table(model: object) -> pd.DataFrame:
    """Return a row for each rule and exception of `model`. A missing bound is no bound. See docs/sql.md."""
    model = as_model(model)
    features = {feature.name: feature for feature in model.features}
    key_rows = []
    bound_rows = []
    conclusion_rows = []
    for priority, (number, rule, conditions) in enumerate(_iter_by_priority(model.rules(), "", ()), 1):
        box = Box(features, conditions)
        bounds = {}
        for name, domain in box.domains.items():
            bounds.update(_iter_bounds(features[name], domain))
        other_conditions = rule.formatter.format_conditions(box.other_conditions) or None
        key_rows.append({"rule": number, "priority": priority})
        bound_rows.append(bounds)
        conclusion_rows.append(_build_conclusion(model, rule) | {"also": other_conditions})
    frames = [pd.DataFrame(key_rows), _build_bounds_frame(model, bound_rows), _build_nullable_frame(conclusion_rows)]
    table = pd.concat(frames, axis=1)
    if table.columns.has_duplicates:
        duplicate = table.columns[table.columns.duplicated()][0]
        raise ConjoinError(f"Two columns would be named {duplicate!r}. Rename one.")
    return table.dropna(axis=1, how="all")


def _build_nullable_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Return `rows` with nullable dtypes, so that integer labels and counts stay integers beside missing values."""
    frame = pd.DataFrame(rows, dtype=object)
    return pd.DataFrame({name: pd.array(column.tolist()) for name, column in frame.items()}, index=frame.index)


def _iter_by_priority(
    rules: Iterable[Rule], prefix: str, parent_conditions: tuple[Condition, ...]
) -> Iterator[tuple[str, Rule, tuple[Condition, ...]]]:
    """Yield each of `rules` with its number and all its conditions. Exceptions go first, so the first match decides."""
    for number, rule in enumerate(rules, 1):
        conditions = (*parent_conditions, *rule.conditions)
        yield from _iter_by_priority(rule.exceptions, f"{prefix}{number}.", conditions)
        yield f"{prefix}{number}", rule, conditions


def _iter_bounds(feature: Feature, domain: FeatureDomain) -> Iterator[tuple[str, Any]]:
    """Yield the column names and values that describe the `domain` of `feature`."""
    name = feature.name
    yield f"{name}_recorded", domain.allows_non_missing
    yield f"{name}_blank", domain.allows_missing
    for condition in convert_domain_to_conditions(feature, domain):
        if isinstance(condition, Member):
            yield f"{name}_{'not_in' if condition.negated else 'in'}", msgspec.json.encode(condition.values).decode()
        elif isinstance(condition, Threshold) and feature.kind != "date":
            yield f"{name}_{_BOUND_SUFFIXES[condition.op]}", condition.bound
        elif isinstance(condition, Threshold) and condition.op in (">", ">="):
            yield f"{name}_ge", feature.decode(math.ceil(domain.low))
        elif isinstance(condition, Threshold):
            yield f"{name}_le", feature.decode(math.floor(domain.high))


def _build_bounds_frame(model: Model, rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Return the columns of `rows` that restrict some rule, in the order of the features of `model`."""
    frame = pd.DataFrame(rows, index=range(len(rows)))
    columns = {}
    for feature in model.features:
        for suffix in _SUFFIXES:
            name = f"{feature.name}_{suffix}"
            if name not in frame:
                continue
            if suffix not in _FLAG_SUFFIXES:
                columns[name] = frame[name]
            elif False in frame[name].tolist():
                columns[name] = frame[name].ne(False)
    return pd.DataFrame(columns, index=frame.index)


def _build_conclusion(model: Model, rule: Rule) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for decision in model.decisions:
        target_name = decision.target.name
        if target_name not in rule.predictions:
            continue
        suffix = f"_{target_name}" if len(model.decisions) > 1 else ""
        row[f"prediction{suffix}"] = rule.predictions[target_name]
        for label, probability in zip(decision.classes, rule.probabilities or (), strict=False):
            row[f"probability{suffix}_{label}"] = probability
    row |= {f"adds_to_{score}": amount for score, amount in rule.adds}
    return row | {"rows": rule.counts and sum(rule.counts), "conclusion": rule.conclusion}
