"""The table reader, the table writer and the data dictionary."""

lazy from .dictionary import Column, Dictionary, DictionaryLike, get_frame_dictionary, read_dictionary
lazy from .identifiers import is_identifier
lazy from .reading import Batch, get_reader_notes, read_batches, read_table
lazy from .writing import open_table_writer, write_table

__all__ = [
    "Batch",
    "Column",
    "Dictionary",
    "DictionaryLike",
    "get_frame_dictionary",
    "get_reader_notes",
    "is_identifier",
    "open_table_writer",
    "read_batches",
    "read_dictionary",
    "read_table",
    "write_table",
]
