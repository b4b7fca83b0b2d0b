"""Transcoding of a text file into UTF-8 blocks of complete lines, which Arrow requires."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import BinaryIO

from ...rules.common.errors import ConjoinError
from ...rules.common.files import decode_chunks
from .limits import MAX_ROW_BYTES

BLOCK_BYTES = 1 << 21
"""Bytes that are read at a time."""


def iter_text_blocks(stream: BinaryIO, encoding: str | None, file_name: str) -> Iterator[bytes]:
    """Yield `stream` as UTF-8 blocks that end at a line break. If `encoding` is None, it is detected."""
    remainder = b""
    chunks = chain(_iter_utf8_chunks(stream, encoding), [b""])
    for chunk, next_chunk in pairwise(chunks):
        block = remainder + chunk
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if len(block) - end > MAX_ROW_BYTES:
            raise ConjoinError(
                f"{file_name}: a row has over {MAX_ROW_BYTES:,} bytes, the limit. Check that this is a table."
            )
        if next_chunk:
            remainder = block[end:]
            block = block[:end]
        if block:
            yield block


def _iter_utf8_chunks(stream: BinaryIO, encoding: str | None) -> Iterator[bytes]:
    try:
        "".encode(encoding or "ascii")
    except LookupError, ValueError:
        raise ConjoinError(f"There is no encoding {encoding!r}. Name one such as cp1250 or shift_jis.") from None
    chunks = iter(lambda: stream.read(BLOCK_BYTES) + stream.readline(MAX_ROW_BYTES), b"")
    for text in decode_chunks(chunks, encoding):
        yield text.encode()
