"""LightGBM's text files."""

from ....rules import Model
from ..core.builder import ModelBuilder
from ..core.finalization import build_model
from ..core.options import ImportOptions
from .model import LightGBMModel


def read_lightgbm(content: str, options: ImportOptions) -> tuple[Model, ModelBuilder]:
    """Import the saved model `content` with `options`."""
    source = LightGBMModel(content)
    builder = ModelBuilder(source.get_input_names(options), options)
    outputs = source.read_outputs(builder.inputs.columns, builder)
    return build_model(builder, outputs, range(source.class_count)), builder
