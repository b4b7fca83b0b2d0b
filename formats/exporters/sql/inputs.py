"""Encode a table's column as a feature: a number that is NULL if missing, or a category code that is -1 if missing."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from ....rules.features import Feature, Label
from ....rules.ir.instructions import Instruction, TreeOp
from ....rules.runtime.categories import PADDING, fold_text, parse_number
from ....rules.runtime.rows import encode_value
from .categories import build_char_lookup, build_spelling_lookups
from .dialects import Dialect

MISSING_CODE = -1


def find_boolean_features(features: Sequence[Feature], instructions: Iterable[Instruction]) -> set[int]:
    """Return the slots whose column may be boolean: integers, and features that trees split only between 0 and 1."""
    splits: set[tuple[int, float]] = set()
    for instruction in instructions:
        if isinstance(instruction, TreeOp):
            splits.update(zip(instruction.slot.tolist(), instruction.bound.tolist(), strict=True))
    bound_counts = Counter(slot for slot, _ in splits)
    integer_slots = {slot for slot, feature in enumerate(features) if feature.kind == "integer"}
    return integer_slots | {slot for slot, bound in splits if bound_counts[slot] == 1 and 0 <= bound < 1}


def encode_input(feature: Feature, column: str, dialect: Dialect, may_be_boolean: bool) -> str:
    """Return SQL that encodes the table's `column` as `feature`."""
    if feature.categorical:
        return _encode_category(feature, column, dialect)
    results = {label: dialect.format_number(encode_value(feature, label)) for label in feature.meanings}
    if feature.kind == "date":
        number = f"CAST({dialect.as_days.format(column)} AS {dialect.double})"
        text_results = _expand_spellings(results)
    else:
        template = dialect.as_flag if dialect.as_flag and may_be_boolean else dialect.as_number
        text_results, number_results = _partition_by_label_type(results, dialect)
        number = build_switch(template.format(column), number_results.items(), template.format(column))
    if any(isinstance(label, str) for label in results):
        number = _match_other_spellings(feature, column, number, dialect)
    return _match_exact_text(column, text_results, number, dialect)


def build_validity_conditions(feature: Feature, column: str, dialect: Dialect) -> list[str]:
    """Return conditions on the encoded `column` that all hold unless `predict` would raise an error."""
    conditions = []
    if feature.rejects_blank:
        conditions.append(f"{column} <> {MISSING_CODE}" if feature.categorical else f"{column} IS NOT NULL")
    if feature.restricts_categories:
        conditions.append(f"{column} <> {len(feature.categories)}")
    if feature.restricts_numbers:
        limits = []
        if feature.low is not None:
            limits.append(f"{column} >= {dialect.format_number(feature.low)}")
        if feature.high is not None:
            limits.append(f"{column} <= {dialect.format_number(feature.high)}")
        if feature.rejects_fractions:
            limits.append(f"{column} = ROUND({column})")
        conditions.append(f"({column} IS NULL OR {' AND '.join(limits)})")
    return conditions


def build_integer_check(column: str, dialect: Dialect) -> str:
    """Return SQL that is 1 where the table's `column` contains an integer, and 0 elsewhere."""
    number = dialect.as_code.format(column)
    return f"CASE WHEN {number} = ROUND({number}) THEN 1 ELSE 0 END"


def build_switch(subject: str, branches: Iterable[tuple[object, object]], default: object = "NULL") -> str:
    """Return a CASE that maps `subject` by the key and result pairs `branches`, or else to `default`."""
    arms = " ".join(f"WHEN {key} THEN {result}" for key, result in branches)
    return f"CASE {subject} {arms} ELSE {default} END" if arms else str(default)


def _encode_category(feature: Feature, column: str, dialect: Dialect) -> str:
    codes = {label: _format_code(feature, meaning) for label, meaning in feature.meanings.items()}
    text_codes, number_codes = _partition_by_label_type(codes, dialect)
    lookups = build_spelling_lookups(feature, column, dialect, partial(_format_code, feature))
    if feature.exact_spelling:
        lookups += build_char_lookup(column, text_codes, dialect)
    if feature.bands:
        trimmed = dialect.trim.format(dialect.as_text.format(column), dialect.quote_characters(PADDING))
        # A numeric column is decided first, since the lookups of other spellings are slow.
        lookups.insert(0, _encode_measurement(feature, dialect.as_code.format(column), dialect))
        lookups.append(_encode_measurement(feature, dialect.parse_number.format(trimmed), dialect))
    fallback = str(len(feature.categories))
    if lookups:
        fallback = f"COALESCE({', '.join(lookups)}, {fallback})"
    if feature.categories and all(type(label) in (int, float) for label in feature.categories):
        fallback = build_switch(dialect.as_code.format(column), number_codes.items(), fallback)
    else:
        text_codes = _expand_spellings(codes)
    may_be_float = not all(isinstance(label, str) and not label.isdecimal() for label in codes)
    if may_be_float or feature.bands:
        text_codes = dict.fromkeys(("NaN", "nan"), str(MISSING_CODE)) | text_codes
    code = _match_exact_text(column, text_codes, fallback, dialect)
    return f"CASE WHEN {column} IS NULL THEN {MISSING_CODE} ELSE {code} END"


def _encode_measurement(feature: Feature, number: str, dialect: Dialect) -> str:
    """Return SQL for the category code of the expression `number`, which is NULL if no band of `feature` has it."""
    arms = []
    for band in reversed(feature.bands):
        low, high = map(dialect.format_number, band.bounds)
        arms.append(f"WHEN {number} BETWEEN {low} AND {high} THEN {feature.codes[band.label]}")
    codes = [
        (dialect.format_number(code), _format_code(feature, meaning))
        for code, meaning in feature.spelling_index.by_number.items()
    ]
    return build_switch(number, codes, f"CASE {' '.join(arms)} END")


def _partition_by_label_type(results: dict[Label, str], dialect: Dialect) -> tuple[dict[str, str], dict[str, str]]:
    """Return the entries of `results` for text labels, and those for numbers, keyed by SQL literal."""
    text_results = {}
    number_results = {}
    for label, result in results.items():
        if isinstance(label, str):
            text_results[label] = result
        else:
            number_results[dialect.format_number(label)] = result
    return text_results, number_results


def _format_code(feature: Feature, meaning: Label | None) -> str:
    code = math.nan if meaning is None else encode_value(feature, meaning)
    return str(MISSING_CODE if math.isnan(code) else int(code))


def _match_other_spellings(feature: Feature, column: str, default: str, dialect: Dialect) -> str:
    """Return SQL for a number or date whose `column` may contain other spellings of its missing codes and recodings."""
    indices = {meaning: str(index) for index, meaning in enumerate(dict.fromkeys(feature.meanings.values()))}
    lookups = build_spelling_lookups(feature, column, dialect, indices.__getitem__)
    if not lookups:
        return default
    branches = [(index, dialect.format_number(encode_value(feature, meaning))) for meaning, index in indices.items()]
    match = f"COALESCE({', '.join(lookups)}, -1)"
    # Nearly every value is a number or a date. Skip the slow lookups where its first character rules out each label.
    labels = [fold_text(label) for label in feature.meanings if isinstance(label, str)]
    initials = set("-0123456789") - {label[:1] for label in labels}
    if initials and all(parse_number(label) is None for label in labels):
        initial = f"substr({dialect.as_text.format(column)}, 1, 1)"
        is_unmatched = dialect.is_in.format(initial, ", ".join(map(dialect.quote_string, sorted(initials))))
        match = f"CASE WHEN {is_unmatched} THEN -1 ELSE {match} END"
    return build_switch(match, branches, default)


def _match_exact_text(column: str, results: dict[str, str], default: str, dialect: Dialect) -> str:
    branches = [(dialect.quote_string(text), result) for text, result in results.items()]
    return build_switch(dialect.as_text.format(column), branches, default)


def _expand_spellings(results: dict[Label, str]) -> dict[str, str]:
    """Return `results` keyed by text, including what an integer or boolean of another column type is cast to."""
    text_results = {str(label): result for label, result in results.items()}
    for text, result in list(text_results.items()):
        if text.lower() in ("true", "false"):
            digit = "1" if text.lower() == "true" else "0"
            spellings = [text.lower(), text.upper(), digit, f"{digit}.0"]
        elif text.removeprefix("-").isdecimal():
            spellings = [f"{text}.0"]
        else:
            spellings = []
        for spelling in spellings:
            text_results.setdefault(spelling, result)
    return text_results
