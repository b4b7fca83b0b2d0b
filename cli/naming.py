"""Naming of several models in a command's output."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

lazy from ..formats import load
lazy from ..rules import Model


def load_named_models(paths: Sequence[Path]) -> dict[str, Model]:
    """Load the models at `paths`, under the names from `assign_path_names`."""
    return {name: load(path) for name, path in assign_path_names(paths).items()}


def assign_path_names(paths: Sequence[Path]) -> dict[str, Path]:
    """Return `paths` by name, which is the file stem or, where that repeats, the whole path."""
    stem_counts = Counter(path.stem for path in paths)
    named_paths: dict[str, Path] = {}
    for number, path in enumerate(paths, 1):
        name = path.stem if stem_counts[path.stem] == 1 else str(path)
        if name in named_paths:
            name += f" ({number})"
        named_paths[name] = path
    return named_paths
