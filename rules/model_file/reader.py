"""Reading model files of every format version."""

from typing import Any, Literal

import msgspec

from ..common.record import Record, disable_garbage_collection
from ..model import Model
from ..validation import MalformedModelError
from .migration import ModelFileV1, migrate_from_v1
from .writer import MODEL_FORMAT


class ModelFile(Record, frozen=True):
    format: Literal["conjoin-model"]
    version: Literal[2]
    model: Model


def schema() -> dict[str, Any]:
    """Return the JSON Schema of the current format version."""
    return msgspec.json.schema(ModelFile)


def decode_model(content: bytes | str, source_name: str) -> Model:
    """Return the validated model in `content`.

    Raises:
        ConjoinError: If `content` is not a valid model file. The message starts with `source_name`.
    """
    with disable_garbage_collection():
        model_file = MODEL_FORMAT.decode(content, ModelFile, source_name, earlier_types={1: ModelFileV1})
        with MODEL_FORMAT.report_damage(source_name, MalformedModelError):
            model = migrate_from_v1(model_file.model) if isinstance(model_file, ModelFileV1) else model_file.model
            _ = model.program  # Validates the model.
    return model
