"""Writing model files in the current format version."""

import msgspec

from ..common.errors import ConjoinError
from ..common.files import MAX_FILE_BYTES, FilePath, open_atomic_writer
from ..common.versioned_json import JsonFormat
from ..model_data import ModelData
from ..validation import validate_model

MODEL_FORMAT = JsonFormat("conjoin-model", 2, "a model file", "`conjoin learn` or `import`")


def encode_model(model: ModelData) -> bytes:
    """Validate `model` and return the content of its file."""
    validate_model(model)
    document = {"format": MODEL_FORMAT.name, "version": MODEL_FORMAT.version, "model": model}
    return msgspec.json.encode(document, enc_hook=lambda numpy_scalar: numpy_scalar.item()) + b"\n"


def write_model(model: ModelData, path: FilePath) -> None:
    """Write `model` to `path` atomically."""
    content = encode_model(model)
    if len(content) > MAX_FILE_BYTES:
        raise ConjoinError(
            f"{path}: the model needs {len(content):,} bytes, and the limit for a model file is {MAX_FILE_BYTES:,}. "
            "Use a smaller model."
        )
    with open_atomic_writer(path) as stream:
        stream.write(content)
