"""Merge the missing codes and recodings that several models declare for one feature."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ..common.errors import ConjoinError
from ..features import Feature, Label
from ..runtime.ranges import is_valid_number
from ..runtime.rows import encode_value, resolve_value


def list_codes(feature: Feature) -> list[Label]:
    """Return the recorded values that `feature` treats as missing or recodes."""
    return list(dict.fromkeys((*feature.missing_codes, *(recorded for recorded, _ in feature.recode))))


def strip_codes(feature: Feature) -> Feature:
    """Return `feature` without its missing codes and recodings."""
    return replace(feature, missing_codes=(), recode=(), partial_recode=())


def merge_codes(merged: Feature, declarations: Sequence[tuple[str, Feature]]) -> Feature:
    """Return `merged` with the codes on whose meaning all `declarations`, pairs of model name and feature, agree.

    Any other code is passed to the models as recorded, so a categorical one becomes a category.
    """
    merged = strip_codes(merged)
    features = [feature for _, feature in declarations]
    shared: dict[Label, Label | None] = {}
    partial = {recorded: decoded for feature in features for recorded, decoded in feature.partial_recode}
    for code in dict.fromkeys(code for feature in features for code in list_codes(feature)):
        # A model that rejects the code has no result for it that could change.
        accepting = [(name, feature) for name, feature in declarations if is_accepted(feature, code)]
        meanings = {resolve_value(feature, code) for _, feature in accepting}
        if len(meanings) == 1:
            shared[code] = meanings.pop()
        elif meanings and parse_code(merged, code) is None:
            if not merged.categorical:
                names = " and ".join(name for name, _ in accepting)
                raise ConjoinError(
                    f"The recoding of {merged.name!r} differs between {names}: {code!r} has different meanings. "
                    "Agree on it in a data dictionary, and learn each model with --dictionary."
                )
            merged = replace(merged, categories=(*merged.categories, code))
            partial[code] = next(resolve_value(feature, code) for feature in features if code in list_codes(feature))
    covered = {label for feature in features for label in set(feature.categories) - dict(feature.partial_recode).keys()}
    return replace(
        merged,
        missing_codes=tuple(code for code, decoded in shared.items() if decoded is None),
        recode=tuple((code, decoded) for code, decoded in shared.items() if decoded is not None),
        partial_recode=tuple(pair for pair in partial.items() if pair[0] not in covered),
    )


def find_overrides(feature: Feature, merged: Feature) -> dict[Label, Label | None]:
    """Return the decodings that `feature` performs and `merged` does not."""
    overrides: dict[Label, Label | None] = {}
    shared_codes = list_codes(merged)
    # Another model's code can have become a category of `merged`, and still be a measurement for `feature`.
    measurements = [label for label in merged.categories if feature.bands and label not in feature.codes]
    for code in (*list_codes(feature), *measurements):
        if code in shared_codes or (recorded := parse_code(merged, code)) is None:
            continue
        decoded = resolve_value(feature, code)
        if decoded is not None and (parsed := parse_code(merged, decoded)) is not None:
            decoded = parsed
        if decoded != recorded:
            overrides[recorded] = decoded
    return overrides


def parse_code(feature: Feature, code: Label) -> Label | None:
    """Return the category or number that `code` spells when `feature` decodes nothing, or None if it spells none."""
    plain_feature = Feature(feature.name, feature.kind, feature.categories, exact_spelling=feature.exact_spelling)
    try:
        number = encode_value(plain_feature, code)
    except ConjoinError:
        return None
    if feature.categorical:
        return feature.categories[int(number)] if number < len(feature.categories) else None
    return number if math.isfinite(number) else None


def is_accepted(feature: Feature, code: Label) -> bool:
    """Return whether a model with `feature` scores a row that has `code`, instead of raising an error."""
    try:
        number = encode_value(feature, code)
    except ConjoinError:
        return False
    return is_valid_number(feature, number)
