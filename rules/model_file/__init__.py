"""The model file format: versioned JSON that contains only data."""

from .reader import decode_model, schema
from .writer import encode_model

__all__ = ["decode_model", "encode_model", "schema"]
