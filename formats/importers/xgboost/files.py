"""XGBoost's JSON and UBJSON files."""

import json
import re
from typing import Any

lazy import ubjson

from ....rules import Model
from ..core.builder import ModelBuilder
from ..core.finalization import build_model
from ..core.options import ImportOptions
from .model import XGBoostModel
from .schema import check_version

_CONSTANT_ARRAY_PATTERN = re.compile(rb"\[\$[ZTF]#[IlL]")
"""A UBJSON array of one constant, which can have any length in a few bytes. XGBoost never writes one."""


def read_xgboost(content: bytes | str, options: ImportOptions) -> tuple[Model, ModelBuilder]:
    """Import `content`, which is JSON text or UBJSON bytes, with `options`."""
    document = json.loads(content) if isinstance(content, str) else _parse_ubjson(content)
    # A fitted object needs no version check, because its import is compared with its own predictions.
    check_version(tuple(document["version"]))
    source = XGBoostModel(document)
    builder = ModelBuilder(source.input_names, options)
    missing_code = source.resolve_missing_code(options.missing)
    outputs = source.read_outputs(builder.inputs.columns, builder, source.is_saved_by_classifier, missing_code)
    return build_model(builder, outputs, source.get_class_labels()), builder


def _parse_ubjson(content: bytes) -> Any:
    if _CONSTANT_ARRAY_PATTERN.search(content):
        raise ValueError("it has an array of nothing but constants")
    return ubjson.loadb(content, no_bytes=True)
