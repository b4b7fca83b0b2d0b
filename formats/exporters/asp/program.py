"""Assemble the exported program: a header, the encodings, and the model's facts."""

import math
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from ....rules import ConjoinError, Feature, Label, as_model
from ....rules.common.floats import get_previous_float
from ....rules.ir.instructions import get_input_slots, select_required_instructions
from ....rules.runtime.rows import as_table, encode_rows, encode_value, match_column_keys
from .instructions import InstructionFacts
from .terms import format_input_value, format_label, format_value, list_spellings, to_fixed_point

_HEADER = """\
% A model exported by Conjoin (ASP format 1). Run it as: clingo model.lp case.lp
%
% State each feature of the case once:
%   value(age, 63).  value(sex, "f").  value(seen, date(2024,1,31)).  missing(chol).
% Clingo has only integers, so a decimal is given in fixed point, with at most 9 digits:
%   value(bili, 57, 1).      57 units of 10^-1, which is exactly 5.7
%   rounded(bili).           add this if the true value may be up to one unit away
%
% The answer is prediction(Target,Class), no_prediction(Target), error(Feature,Why), or undecided(Target) if
% rounding could change the class. Numbers are kept to 8 digits, each with a bound on its error.
"""


def to_asp(model: object, case: Any = None) -> str:
    """Return `model` as a program for stock clingo. If `case` is a row, its facts are included."""
    model = as_model(model)
    program = model.program
    class_slots = {slots.choice for slots in program.decision_slots}
    instructions = select_required_instructions(program.instructions, class_slots)
    used_slots = set().union(*map(get_input_slots, instructions))
    facts = InstructionFacts(program)
    for slot, feature in enumerate(program.features):
        facts.lines += _format_feature_facts(slot, feature, slot in used_slots)
        if slot in used_slots and feature.restricts_numbers:
            _add_limits(facts, slot, feature)
    for decision, slots in zip(model.decisions, program.decision_slots, strict=True):
        target = format_label(decision.target.name)
        facts.add_fact("target", target, slots.choice)
        for class_index, label in enumerate(decision.classes):
            is_predicted = facts.encode_interval(slots.choice, class_index - 1.0, class_index)
            facts.add_fact("class", target, format_label(label), is_predicted)
    for instruction in instructions:
        facts.encode_instruction(instruction)
    sections = [_HEADER]
    if case is not None:
        sections += ["% The case.", *_format_sample_facts(model.features, case), ""]
    sections += map(_read_encoding, ("case", "tests", "numbers"))
    if facts.functions:
        sections.append(_read_encoding("functions"))
    return "\n".join([*sections, "% The model.", *facts.lines, ""])


def _read_encoding(name: str) -> str:
    return files(__name__.rpartition(".")[0]).joinpath(f"{name}.lp").read_text("utf-8")


def _format_feature_facts(slot: int, feature: Feature, is_used: bool) -> Iterator[str]:
    if feature.categorical:
        kind = "category"
    elif feature.kind == "date":
        kind = "date"
    else:
        kind = "number"
    yield " ".join(f"feature({name},{slot},{kind})." for name in list_spellings(feature.name))
    if is_used:
        yield f"used({format_label(feature.name)})."
    if is_used and feature.rejects_blank:
        yield f"rejects({slot},blank)."
    if is_used and feature.restricts_categories:
        yield f"rejects({slot},code(unseen))."
    recoded_labels = [label for label, _ in feature.recode]
    labels = dict.fromkeys((*feature.missing_codes, *recoded_labels, *feature.categories))
    canonical_terms = {format_label(label): label for label in labels}
    # Later entries win: a label over a variant, and its canonical term over another label's spelling.
    labels_by_term: dict[str, Label] = {}
    for label in (*_list_variants(feature), *labels):
        labels_by_term |= dict.fromkeys(list_spellings(label), label)
    for term, label in (labels_by_term | canonical_terms).items():
        if feature.categorical or isinstance(label, str):
            yield f"code({slot},{term},{_format_encoded_value(feature, label)})."
        elif term in canonical_terms:
            yield f"recode({slot},{format_input_value(label)},{_format_encoded_value(feature, label)})."


def _list_variants(feature: Feature) -> list[str]:
    """Return the usual other spellings that match a label of `feature`. Clingo has no functions to fold text."""
    index = feature.spelling_index
    return [*index.list_case_variants(feature.meanings), *index.by_trimmed_text]


def _add_limits(facts: InstructionFacts, slot: int, feature: Feature) -> None:
    if feature.low is not None or feature.high is not None:
        low = -math.inf if feature.low is None else get_previous_float(feature.low)
        high = math.inf if feature.high is None else feature.high
        facts.add_fact("valid_range", slot, facts.encode_interval(slot, low, high))
    if feature.rejects_fractions:
        facts.add_fact("integer", slot)


def _format_encoded_value(feature: Feature, label: Label) -> str:
    number = encode_value(feature, label)
    if not feature.categorical or math.isnan(number):
        return format_value(number)
    return f"code({int(number) if number < len(feature.categories) else 'unseen'})"


def _format_sample_facts(features: Sequence[Feature], sample: Any) -> Iterator[str]:
    table = as_table(sample)
    if table.row_count != 1:
        raise ConjoinError(f"case must be one row, but it has {table.row_count}. Select one.")
    keys = match_column_keys(features, table)
    for feature, key, (number,) in zip(features, keys, encode_rows(features, table).tolist(), strict=True):
        name = format_label(feature.name)
        if math.isnan(number):
            yield f"missing({name})."
        elif feature.categorical:
            unseen_label = str(next(iter(table.get_column(key))))
            labels = (*feature.categories, unseen_label)
            yield f"value({name},{format_label(labels[int(number)])})."
        elif feature.kind == "date":
            date_arguments = format(feature.decode(number), "%Y,%m,%d").replace(",0", ",")
            yield f"value({name},date({date_arguments}))."
        elif math.isinf(number):
            raise ConjoinError(f"{feature.name!r} is infinite, which clingo cannot represent. Pass a finite number.")
        else:
            mantissa, scale, is_rounded = to_fixed_point(number)
            fact = f"value({name},{mantissa},{scale})." if scale else f"value({name},{mantissa})."
            yield f"{fact} rounded({name})." if is_rounded else fact
