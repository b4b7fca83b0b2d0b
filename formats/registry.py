"""Every model format and estimator family that Conjoin imports. A new importer is one module and one row here.

Importers are named as strings relative to `formats.importers`, so that each is imported only when it is needed.
"""

import pkgutil
import re
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class FileFormat:
    """A kind of model file.

    Attributes:
        name: Its name in messages.
        reader: "module:function" for a function `(content, options) -> (model, builder)`. None for Conjoin's own
            formats and for serialized Python objects.
        binary_signature: A regular expression for the start of the file. If it matches, `content` is bytes.
        text_signature: The same for the decoded text, tried if no binary signature matches. Then `content` is a string.
        accepts_missing_code: Whether the `missing` argument of `load` applies.
        is_python_object: Whether the file contains a fitted estimator, which `ESTIMATOR_MODULES` then imports.
    """

    name: str
    reader: str | None = None
    binary_signature: bytes | None = None
    text_signature: str | None = None
    accepts_missing_code: bool = False
    is_python_object: bool = False


MODEL_FILE = FileFormat(
    "Conjoin",
    binary_signature=rb'\{\s*"format"',  # As Conjoin writes it. The JSON parser reads UTF-8 bytes.
    text_signature=r'(\s*(```|//).*)?\s*\{\s*("|\}|$)',
)
RULE_FILE = FileFormat("rule")

FILE_FORMATS = (
    FileFormat(
        "XGBoost",
        "xgboost.files:read_xgboost",
        binary_signature=rb"\{L\0",
        text_signature=r'\s*\{\s*("learner"\s*:|"version"\s*:\s*\[)',
        accepts_missing_code=True,
    ),
    FileFormat("LightGBM", "lightgbm.files:read_lightgbm", text_signature=r"\s*tree\s+version="),
    # XML declares its own encoding, so it is read as bytes.
    FileFormat("PMML", "pmml.models:read_pmml", binary_signature=rb"(\xef\xbb\xbf)?\s*<|\xff\xfe<\0|\xfe\xff\0<"),
    FileFormat("skops", binary_signature=rb"PK\x03\x04", is_python_object=True),
    FileFormat(
        "pickle",
        # Plain, or compressed as joblib does.
        binary_signature=(
            rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\0\0|\x04\x22\x4d\x18|ccopy_reg"
        ),
        is_python_object=True,
    ),
    MODEL_FILE,  # Last, because its text signature matches any JSON object.
)

ESTIMATOR_MODULES = {
    "sklearn": ("sklearn.calibration", "sklearn.ensembles", "sklearn.linear", "sklearn.trees", "sklearn.wrappers"),
    "xgboost": ("xgboost.estimators",),
    "lightgbm": ("lightgbm.estimators",),
}
"""For each library's top-level package, the modules whose `READERS` map its class names to an `EstimatorReader`."""


def find_binary_format(content: bytes) -> FileFormat | None:
    """Return the first format whose binary signature matches the start of `content`."""
    for file_format in FILE_FORMATS:
        if file_format.binary_signature and re.match(file_format.binary_signature, content):
            return file_format
    return None


def find_text_format(text: str) -> FileFormat:
    """Return the first format whose text signature matches the start of `text`, or else `RULE_FILE`."""
    for file_format in FILE_FORMATS:
        if file_format.text_signature and re.match(file_format.text_signature, text):
            return file_format
    return RULE_FILE


def resolve_importer(reference: str) -> Any:
    """Import and return the object that `reference`, of the form "module:name", names in `formats.importers`."""
    return pkgutil.resolve_name(f"{__package__}.importers.{reference}")
