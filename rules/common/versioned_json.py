"""Reading Conjoin's JSON files, each of which declares its format and version."""

import codecs
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Never

import msgspec

from .errors import ConjoinError

_PREFIX_LENGTH = 4096
"""Content without a brace in this prefix is another kind of file, not damaged JSON."""


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


@dataclass(frozen=True, slots=True)
class JsonFormat:
    """One kind of versioned JSON file.

    Attributes:
        name: The value of the file's "format" key.
        version: The latest version that this release reads.
        description: What messages call such a file, with its article.
        command: The command that writes one.
    """

    name: str
    version: int
    description: str
    command: str

    def matches(self, content: bytes | str) -> bool:
        """Return whether `content` is a JSON object that declares this format, of any version."""
        try:
            return msgspec.json.decode(_remove_bom(content), type=_Header).format == self.name
        except msgspec.DecodeError, RecursionError, UnicodeDecodeError:
            return False

    def decode[T, Earlier = Never](
        self,
        content: bytes | str,
        record_type: type[T],
        location: object,
        earlier_types: Mapping[int, type[Earlier]] | None = None,
    ) -> T | Earlier:
        """Return `content` decoded as `record_type`, or as the entry of `earlier_types` for its version.

        Raises:
            ConjoinError: If `content` is of another format or a later version, or is damaged. It names `location`.
        """
        content = _remove_bom(content)
        prefix = content[:_PREFIX_LENGTH]
        has_object = "{" in prefix if isinstance(prefix, str) else b"{" in prefix
        with self.report_damage(location):
            header = msgspec.json.decode(content, type=_Header) if has_object else _Header()
            if header.format != self.name:
                cause = f"its format is {header.format!r}" if header.format else "it names no format"
                raise ConjoinError(f"this is not {self.description}: {cause}. Make one with {self.command}.")
            if header.version > self.version:
                raise ConjoinError(
                    f"this file has version {header.version}, and this Conjoin reads up to {self.version}. "
                    "Install a newer Conjoin."
                )
            if earlier_types and header.version in earlier_types:
                return msgspec.json.decode(content, type=earlier_types[header.version])
            return msgspec.json.decode(content, type=record_type)

    @contextmanager
    def report_damage(self, location: object, *damage_types: type[ConjoinError]) -> Iterator[None]:
        """Turn an error from decoding or validating the file at `location` into a ConjoinError that names it.

        A ConjoinError keeps its message unless it is one of `damage_types`. Any other ValueError means damage.
        """
        try:
            yield
        except (msgspec.DecodeError, ValueError, RecursionError, ConjoinError) as error:
            if isinstance(error, ConjoinError) and not isinstance(error, damage_types):
                raise ConjoinError(f"{location}: {error}") from None
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise ConjoinError(f"{location}: the file is damaged: {cause}. Get a new copy from its source.") from None


def _remove_bom(content: bytes | str) -> bytes | str:
    return content.removeprefix(codecs.BOM_UTF8) if isinstance(content, bytes) else content
