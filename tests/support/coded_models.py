"""Random missing codes and recodings for the models of `random_models`, and samples that have them."""

import itertools

from msgspec.structs import replace

_CODES = {
    "x": [{}, {"missing_codes": (0,)}, {"missing_codes": (1, 2.5)}, {"recode": ((0, 2),)}],
    "n": [{}, {"missing_codes": (2,)}, {"recode": ((2, 0), (3, 1))}],
    "colour": [{}, {"missing_codes": ("blue",)}, {"missing_codes": ("?",)}, {"recode": (("blue", "red"),)}],
    "trim": [{}, {"recode": (("r", "red"),)}],
}
_VALUES = {
    "x": [None, 0, 0.5, 1, 2.5],
    "n": [0, 2, 3],
    "colour": ["red", "blue", "?", None],
    "trim": ["green", "r"],
}
CASES = [dict(zip(_VALUES, values, strict=True)) for values in itertools.product(*_VALUES.values())]


def add_random_codes(model, rng):
    features = tuple(replace(feature, **rng.choice(_CODES[feature.name])) for feature in model.features)
    return replace(model, features=features)
