"""The provenance of a page: its input files with their hashes, the command and the library versions."""

import hashlib
import platform
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from ...rules import ConjoinError, Model
from ...rules.common.files import FilePath
from ...rules.model_file import encode_model
from ...solver.language.source import Source
from .blocks import Aside, Block, Cell, Code, Heading, Omission, Section, Table

_LIBRARIES = ("clingo", "highspy", "numba", "numpy", "scikit-learn", "scipy")
_MAX_QUOTED_LINES = 500


def build_provenance_section(files: Sequence[FilePath], models: Mapping[str, Model], command: str | None) -> Section:
    """Return `command`, the hashes of `files`, and the versions. Without `files`, each of `models` is hashed."""
    digests = []
    for path in dict.fromkeys(files):
        name = "standard input" if path == "-" else Path(path).name
        digests.append((name, _hash_file(Path(path))))
    if not digests:
        digests = [(name, hashlib.sha256(encode_model(model)).hexdigest()) for name, model in models.items()]
    blocks: list[Block] = [Code(command)] if command else []
    if digests:
        blocks.append(Table(["file", "SHA-256"], [[name, Cell(digest, is_code=True)] for name, digest in digests]))
    timestamp = f"{datetime.now(UTC):%Y-%m-%d at %H:%M} UTC"
    versions = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _LIBRARIES)]
    blocks.append(Aside(f"Made on {timestamp} by Conjoin {version('conjoin')}, with {', '.join(versions)}."))
    return Section("How this page was made", blocks)


def build_rule_file_sections(rules: Sequence[str | Path]) -> Iterator[Section]:
    """Yield a section that quotes `rules`, each of which is text or a path, unless there are none."""
    blocks: list[Block] = []
    for text_or_path in rules:
        lines = Source.from_rules(text_or_path).lines
        if not isinstance(text_or_path, str):
            blocks.append(Heading(text_or_path.name))
        blocks.append(Code("\n".join(lines[:_MAX_QUOTED_LINES]).strip("\n")))
        if len(lines) > _MAX_QUOTED_LINES:
            blocks.append(Omission(f"A rule file is quoted only to line {_MAX_QUOTED_LINES} of {len(lines):,}."))
    if blocks:
        yield Section("The rule files, as written", blocks)


def _hash_file(path: Path) -> str:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        return "none, as it could be read only once"
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise ConjoinError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
