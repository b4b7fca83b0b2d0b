"""A field's data type, and the treatment of its missing, invalid and outlying values."""

import math
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

import numpy as np
from msgspec import structs

from ....rules import Feature, Label
from ....rules.common.floats import get_next_float, get_previous_float
from ..core.builder import ModelBuilder
from ..core.columns import Column, Encode, KeepCategories, Replace, Scale, ValueArray, invert_float32_cast, is_nan
from .elements import get_enum_attribute, get_number_attribute, make_unsupported_pmml_error, parse_label
from .typed_field import Field

type Range = tuple[float, float]

_DATA_TYPES = ("double", "float", "integer", "string", "boolean")
_MISSING_TREATMENTS = ("asIs", "asMean", "asMode", "asMedian", "asValue")
"""These only record how `missingValueReplacement` was chosen."""


@dataclass(frozen=True, eq=False)
class _ReplaceUnlisted(Encode):
    """A value that is neither missing nor in `categories` becomes `replacement`."""

    replacement: Label = math.nan

    def __call__(self, values: ValueArray) -> ValueArray:
        replaced = values.astype(object if isinstance(self.replacement, str) else values.dtype)
        replaced[super().__call__(values) == len(self.categories)] = self.replacement
        return replaced


def read_input_field(column: Column, data_field: Element, mining_field: Element, builder: ModelBuilder) -> Field:
    """Return `column` as the top-level model sees it, and declare in `builder` which of its values are errors."""
    data_type = get_enum_attribute(data_field, "dataType", *_DATA_TYPES)
    declared_optype = get_enum_attribute(data_field, "optype", "categorical", "ordinal", "continuous")
    optype = get_enum_attribute(mining_field, "optype", declared_optype, "categorical", "ordinal", "continuous")
    if optype == "ordinal":
        get_enum_attribute(data_field, "isCyclic", "0")
    is_continuous = optype == "continuous" and data_type not in ("string", "boolean")
    valid_texts, missing_texts, invalid_texts = _list_value_texts(data_field, data_type)

    field = Field(column, "double").cast_to("float") if data_type == "float" else Field(column, data_type)
    field = replace(field, values=tuple(map(field.parse_label, valid_texts)), is_ordinal=optype == "ordinal")
    if is_continuous or data_type == "float":
        for text in missing_texts:
            field = field.append_step(Replace(_make_pattern(field, text), math.nan))

    intervals = data_field.findall("Interval")
    invalid_ranges = _list_gaps(intervals) if intervals and is_continuous else []
    replacement = _read_invalid_replacement(field, mining_field)
    rejects_invalid = mining_field.get("invalidValueTreatment", "returnInvalid") == "returnInvalid"
    if intervals and (valid_texts or not is_continuous) and (rejects_invalid or replacement is not None):
        raise make_unsupported_pmml_error(
            f"an <Interval> in the <DataField> {column.feature!r}, which is categorical or lists its values,"
        )

    feature = Feature(
        column.feature,
        "integer" if data_type == "integer" else "real",
        declared=is_continuous and data_type == "integer",
    )
    missing_codes = _list_input_labels(missing_texts, data_type)
    if rejects_invalid and valid_texts:
        is_valid = Field(column, data_type).build_indicator(
            _list_input_labels(valid_texts, data_type), value_if_missing=1.0
        )
        builder.guards.append(is_valid.append_step(Replace(0.0, math.nan)))
    elif valid_texts and not is_continuous:
        # This guard is never NaN: it only declares the categories.
        builder.guards.append(field.build_indicator(field.values, value_if_missing=1.0))
    elif rejects_invalid and invalid_texts:
        raise make_unsupported_pmml_error(
            f'property="invalid" without a list of valid values in the <DataField> {column.feature!r}'
        )
    elif rejects_invalid and invalid_ranges:
        feature = _declare_range(feature, invalid_ranges, data_type)
    if not is_continuous or (rejects_invalid and (valid_texts or invalid_ranges)):
        feature = structs.replace(feature, missing_codes=missing_codes)
    builder.inputs.declared[column.feature] = feature
    if is_continuous:
        builder.inputs.numeric_features.add(column.feature)

    missing_treatment = get_enum_attribute(mining_field, "missingValueTreatment", *_MISSING_TREATMENTS, "returnInvalid")
    missing_result = math.nan if missing_treatment == "returnInvalid" else 0.0
    if is_continuous:
        builder.guards.append(field.append_step(Replace(math.nan, missing_result)).column)
    else:
        builder.guards.append(field.build_indicator((), missing_result))

    if replacement is None:
        has_invalid_values = bool(valid_texts or invalid_texts or invalid_ranges)
        field = replace(field, passes_invalid=has_invalid_values and not rejects_invalid)
    elif valid_texts:
        if is_nan(replacement):
            field = field.append_step(KeepCategories(field.values))
        else:
            field = field.append_step(_ReplaceUnlisted(field.values, replacement=replacement))
    else:
        for pattern in (*invalid_ranges, *(_make_pattern(field, text) for text in invalid_texts)):
            field = field.append_step(Replace(pattern, replacement))
    return _apply_value_treatments(field, mining_field)


def apply_nested_treatments(field: Field, mining_field: Element) -> Field:
    """Return `field` as seen by the ensemble member that lists it as `mining_field`."""
    get_enum_attribute(mining_field, "missingValueTreatment", *_MISSING_TREATMENTS)
    invalid_treatment = get_enum_attribute(mining_field, "invalidValueTreatment", "returnInvalid", "asIs")
    name = mining_field.attrib["name"]
    if "invalidValueReplacement" in mining_field.attrib:
        raise make_unsupported_pmml_error(f"invalidValueReplacement for {name!r} inside a <Segment>")
    if field.passes_invalid and invalid_treatment != "asIs" and "missingValueReplacement" in mining_field.attrib:
        raise make_unsupported_pmml_error(
            f"missingValueReplacement for {name!r} in a <Segment> that rejects values which its parent passes"
        )
    if "optype" in mining_field.attrib:
        optype = get_enum_attribute(mining_field, "optype", "categorical", "ordinal", "continuous")
        field = replace(field, is_ordinal=optype == "ordinal")
    return _apply_value_treatments(field, mining_field)


def _list_value_texts(data_field: Element, data_type: str) -> tuple[list[str], list[str], list[str]]:
    """Return the valid, the missing and the invalid values of `data_field`."""
    texts: dict[str, list[str]] = {"valid": [], "missing": [], "invalid": []}
    for value in data_field.findall("Value"):
        kind = get_enum_attribute(value, "property", *texts)
        text = value.attrib["value"]
        if kind == "valid" or data_type == "string" or _is_number(text):
            texts[kind].append(text)
    if data_type == "boolean" and not texts["valid"]:
        texts["valid"] = ["false", "true"]
    return texts["valid"], texts["missing"], texts["invalid"]


def _list_input_labels(texts: list[str], data_type: str) -> tuple[Label, ...]:
    """Return the inputs that stand for `texts`. A float32 value also has its shortest decimal spelling."""
    if data_type == "float":
        texts = [spelling for text in texts for spelling in (str(np.float32(text)), text)]
    return tuple(dict.fromkeys(parse_label(text, data_type) for text in texts))


def _make_pattern(field: Field, text: str) -> Label | Range:
    """Return the `Replace.old` that matches `text` in `field`. A range of float64 inputs rounds to one float32."""
    if field.data_type != "float":
        return field.parse_label(text)
    number = field.parse_number(text)
    return number, number


def _read_invalid_replacement(field: Field, mining_field: Element) -> Label | None:
    """Return what an invalid value becomes: NaN for missing, or None if it is kept or rejected."""
    if "invalidValueReplacement" not in mining_field.attrib:
        treatment = get_enum_attribute(
            mining_field, "invalidValueTreatment", "returnInvalid", "asIs", "asMissing", "asValue"
        )
        if treatment == "asValue":
            raise KeyError("invalidValueReplacement")
        return math.nan if treatment == "asMissing" else None
    if mining_field.get("invalidValueTreatment") not in ("asIs", "asValue"):
        raise make_unsupported_pmml_error('invalidValueReplacement without invalidValueTreatment="asValue"')
    replacement = field.parse_label(mining_field.attrib["invalidValueReplacement"])
    if mining_field.get("outliers", "asIs") != "asIs":
        low, high = _read_outlier_limits(field, mining_field)
        if not low <= float(replacement) <= high:
            raise make_unsupported_pmml_error("an invalidValueReplacement that is outside lowValue and highValue")
    return replacement


def _declare_range(feature: Feature, invalid_ranges: list[Range], data_type: str) -> Feature:
    """Return `feature` restricted to the inputs that are in none of `invalid_ranges` once cast to `data_type`."""
    low = None
    high = None
    for start, end in invalid_ranges:
        if data_type == "float":
            last_valid, end = invert_float32_cast(np.array([get_previous_float(start), end])).tolist()
        else:
            last_valid = get_previous_float(start)
        if start == -math.inf:
            low = get_next_float(end) + 0.0  # Not -0.0.
        elif end == math.inf:
            high = last_valid
        else:
            raise make_unsupported_pmml_error(f"disjoint <Interval> elements in the <DataField> {feature.name!r}")
    return structs.replace(feature, low=low, high=high)


def _read_outlier_limits(field: Field, mining_field: Element) -> Range:
    low = field.parse_number(mining_field.get("lowValue", "-inf"))
    high = field.parse_number(mining_field.get("highValue", "inf"))
    return low, high


def _apply_value_treatments(field: Field, mining_field: Element) -> Field:
    """Apply the outlier treatment and the missing value replacement of the MiningField `mining_field` to `field`."""
    outliers = get_enum_attribute(mining_field, "outliers", "asIs", "asMissingValues", "asExtremeValues")
    if outliers != "asIs":
        if field.passes_invalid or field.data_type in ("string", "boolean"):
            raise make_unsupported_pmml_error(
                f'outliers="{outliers}" on a field that is not numeric or keeps its invalid values'
            )
        low, high = _read_outlier_limits(field, mining_field)
        if not low <= high:
            raise ValueError(f"lowValue={low} exceeds highValue={high}")
        if outliers == "asMissingValues":
            field = field.append_step(Replace((-math.inf, get_previous_float(low)), math.nan))
            field = field.append_step(Replace((get_next_float(high), math.inf), math.nan))
        else:
            field = field.append_step(Scale(lambda values: values.clip(low, high), 1.0, 0.0, low, high))
    if (replacement := mining_field.get("missingValueReplacement")) is not None:
        field = field.append_step(Replace(math.nan, field.parse_label(replacement)))
    return field


def _list_gaps(intervals: list[Element]) -> list[Range]:
    """Return the inclusive ranges that lie in none of `intervals`."""
    gaps = []
    start = -math.inf
    for low, high in sorted(map(_read_interval, intervals)):
        gaps.append((start, get_previous_float(low)))
        start = max(start, get_next_float(high))
    gaps.append((start, math.inf))
    return [(low, high) for low, high in gaps if low <= high and -math.inf < high and low < math.inf]


def _read_interval(interval: Element) -> Range:
    """Return the smallest and the largest float64 in `interval`."""
    closure = get_enum_attribute(interval, "closure", "closedClosed", "closedOpen", "openClosed", "openOpen")
    low = get_number_attribute(interval, "leftMargin", -math.inf)
    high = get_number_attribute(interval, "rightMargin", math.inf)
    if closure.startswith("open") and math.isfinite(low):
        low = get_next_float(low)
    if closure.endswith("Open") and math.isfinite(high):
        high = get_previous_float(high)
    return low, high


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
