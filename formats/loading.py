"""Load a model file. Its format is detected from its content, not from its name."""

import re
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from ..rules import ConjoinError, Label, Model
from ..rules.common.files import FilePath, decode_text, read_bytes
from ..rules.common.record import disable_garbage_collection
from ..rules.model_file import decode_model
from ..rules.runtime.rows import Rows
from .registry import MODEL_FILE, RULE_FILE, FileFormat, find_binary_format, find_text_format, resolve_importer
lazy from .importers.core.errors import report_file_errors
lazy from .importers.core.finalization import attach_metadata
lazy from .importers.core.options import Dummies, ImportOptions
lazy from .importers.estimators import import_estimator
lazy from .importers.native import apply_import_options
lazy from .importers.pickles import deserialize_object
lazy from .importers.rule_file import read_rule_file

_SIGNATURE_LENGTH = 4096
_LEGACY_XGBOOST_SIGNATURE = rb"(?s)(binf)?.{132}\0{4}.\0{7}(binary|multi):"


def load(
    path: FilePath,
    data: Rows = None,
    target: str | None = None,
    threshold: float | None = None,
    positive: Label | None = None,
    *,
    classes: Sequence[Label] | None = None,
    dummies: Dummies = (),
    missing: float | None = None,
    dictionary: Any = None,
    trusted: bool = False,
) -> Model:
    """Load the Conjoin model, rule file, XGBoost or LightGBM model, PMML document or skops file at `path`.

    The other arguments are those of `from_estimator`, and:

    Args:
        missing: The number that stands for a missing value. XGBoost does not save it.
        trusted: Also load a pickle or joblib file, which can run arbitrary code.
    """
    has_options = bool(dummies) or any(value is not None for value in (target, threshold, positive, classes, missing))
    source_name = str(path)
    try:
        file_format, content = _read_file(path)
        native_model = _read_native_model(file_format, content, source_name)
        if native_model and not has_options:
            return native_model
        if missing is not None and not file_format.accepts_missing_code:
            raise ConjoinError(f"{path}: missing= is supported only for XGBoost files. Omit that option.")
        options = ImportOptions(
            data, target, threshold, positive, classes, dummies, missing, dictionary, has_training_dtypes=False
        )
        if native_model:
            return apply_import_options(native_model, options)
        return _import_content(file_format, content, source_name, options, trusted)
    except MemoryError:
        raise ConjoinError(f"{path}: not enough memory to load the file. It is very large, or invalid.") from None


def open_estimator(path: FilePath, trusted: bool = False) -> Any:
    """Return the Python object in the skops file or `trusted` pickle at `path`, or else the result of `load`."""
    file_format, content = _read_file(path)
    if file_format.is_python_object:
        return deserialize_object(file_format.name, content, str(path), trusted)
    return load(path)


def is_native_file(path: FilePath) -> bool:
    """Return whether `path` is a Conjoin model or a rule file, to which `data` and `dictionary` add nothing."""
    file_format, _ = _read_file(path)
    return file_format in (MODEL_FILE, RULE_FILE)


def _read_file(path: FilePath) -> tuple[FileFormat, Any]:
    """Return the format of the file at `path`, and its content as bytes or text."""
    if not isinstance(path, str | PathLike):
        raise ConjoinError(f"Expected a file's path, got {type(path).__name__}. Use from_estimator() for objects.")
    content = read_bytes(path)
    if file_format := find_binary_format(content):
        return file_format, content
    if re.match(_LEGACY_XGBOOST_SIGNATURE, content):
        raise ConjoinError(f"{path}: this is XGBoost's old binary format. Save the model under a name ending in .json.")
    text = decode_text(content, path)
    prefix = text[:_SIGNATURE_LENGTH]
    if len(text) < _SIGNATURE_LENGTH and not prefix.strip():
        raise ConjoinError(f"{path}: the file is empty. Get a new copy from its source.")
    return find_text_format(prefix), text


def _read_native_model(file_format: FileFormat, content: Any, source_name: str) -> Model | None:
    """Return the model in `content` if `file_format` is one of Conjoin's own formats."""
    if file_format is RULE_FILE:
        return read_rule_file(content, source_name)
    if file_format is MODEL_FILE:
        return decode_model(content, source_name)
    return None


def _import_content(
    file_format: FileFormat, content: Any, source_name: str, options: ImportOptions, trusted: bool
) -> Model:
    """Import `content`, which another library saved in `file_format`. Errors name `source_name`."""
    if file_format.reader is None:
        fitted = deserialize_object(file_format.name, content, source_name, trusted)
        with report_file_errors(source_name, file_format.name), np.errstate(all="ignore"):
            return import_estimator(fitted, options)
    read_content = resolve_importer(file_format.reader)
    with report_file_errors(source_name, file_format.name), np.errstate(all="ignore"), disable_garbage_collection():
        model = attach_metadata(*read_content(content, options))
        _ = model.program  # Lowering validates the model.
        return model
