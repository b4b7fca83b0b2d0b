"""Reading and writing files so that a failure is a clear error and loses nothing."""

import codecs
import errno
import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

lazy from chardet import detect

from .errors import ConjoinError
from .termination import register_termination_cleanup

type FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 2_000_000_000
"""The size limit of a file that is read into memory. A forest of a million leaves takes about a twentieth of this."""
_DEFAULT_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def read_bytes(path: FilePath, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Return the content of `path`. Raises ConjoinError if it is unreadable or has more than `max_bytes`."""
    content = io.BytesIO()
    try:
        with Path(path).open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size  # A pipe or a device gives 0, and may never end.
            while size <= max_bytes and content.write(stream.read(1 << 20)):
                size = max(size, content.tell())
    except OSError as error:
        raise ConjoinError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if size > max_bytes:
        raise ConjoinError(f"{path}: the file has more than {max_bytes:,} bytes, which is the limit. Check the path.")
    return content.getvalue()


def decode_chunks(chunks: Iterable[bytes], encoding: str | None = None) -> Iterator[str]:
    """Decode consecutive `chunks` of one file. Without `encoding`, chardet identifies it from the first chunk.

    Raises:
        UnicodeError: If the bytes are not valid in the encoding.
    """
    remaining_chunks = iter(chunks)
    first_chunk = next(remaining_chunks, b"")
    if encoding is None:
        encoding = detect(
            first_chunk,
            max_bytes=len(first_chunk) + 1,
            include_encodings=_DEFAULT_ENCODINGS,
            no_match_encoding="utf-8",
        )["encoding"]
        if encoding in (None, "ascii"):  # The sample has no evidence for any encoding but the standard one.
            encoding = "utf-8"
    for text in codecs.iterdecode(chain([first_chunk], remaining_chunks), encoding):
        yield text.removeprefix("\ufeff")


def decode_text(content: bytes, source_name: FilePath) -> str:
    """Return `content` as text, or raise a ConjoinError that names `source_name`."""
    try:
        return "".join(decode_chunks([content]))
    except UnicodeError as error:
        raise ConjoinError(
            f"{source_name}: this is not a text file in a known encoding ({error}). Save it as UTF-8."
        ) from None


def read_text(path: FilePath, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Return the decoded content of `path`, which may have up to `max_bytes`."""
    return decode_text(read_bytes(path, max_bytes), path)


def is_standard_output(path: FilePath) -> bool:
    """Return whether `path` is the file that standard output is connected to."""
    try:
        return os.path.samestat(os.stat(path), os.fstat(1))
    except OSError:
        return False


@contextmanager
def open_atomic_writer(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file for writing. It replaces `path` only when the block ends without an error."""
    try:
        if is_standard_output(path):
            # The shell may have redirected it to a file that contains earlier output.
            sys.stdout.flush()
            writer = open(1, "wb", closefd=False)  # noqa: SIM115
        elif os.path.exists(path) and not os.path.isfile(path):
            writer = open(path, "wb")  # noqa: SIM115
        else:
            writer = _write_through_temporary_file(Path(os.path.realpath(path)))
        with writer as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ConjoinError(f"{path}: cannot be written ({error.strerror}). Choose another path.") from None


@contextmanager
def _write_through_temporary_file(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` on success, and keeps its permissions and owner."""
    temporary_path = path.with_name(f".{os.urandom(6).hex()}.part")
    old_status = path.stat() if os.path.lexists(path) else None
    if old_status and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        with register_termination_cleanup(temporary_path.unlink), temporary_path.open("xb") as stream:
            if old_status and hasattr(os, "chown"):
                with suppress(OSError):  # Only root may set the owner, and only a member may set the group.
                    os.chown(temporary_path, -1, old_status.st_gid)
                    os.chown(temporary_path, old_status.st_uid, -1)
                shutil.copymode(path, temporary_path)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            stream.close()  # Windows cannot rename an open file.
            temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()
