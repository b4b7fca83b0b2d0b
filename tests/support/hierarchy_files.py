"""Sample concept hierarchy files, and the check that the fuzzer and the tests apply to mutations of them."""

import datetime
import tempfile
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import msgspec

from conjoin.learners.concepts import ConceptHierarchy
from conjoin.rules import ConjoinError
from conjoin.rules.common.jit import Kernel
from tests.support.corrupted_models import corrupt_content


@cache
def build_sample_files():
    """Return the contents of three hierarchy files, small enough for interpreted kernels."""
    rows = [
        {
            "id": f"p{index}",
            "age": index * 7 % 5,
            "day": datetime.date(2024, 1, 1 + index),
            "signs": "a;b" if index % 2 else "a",
            "ill": index % 3 == 0,
        }
        for index in range(7)
    ]
    hierarchies = (ConceptHierarchy("ill", "id").add(rows[:count], separators={"signs": ";"}) for count in (1, 2, 7))
    return [msgspec.json.encode(hierarchy.__getstate__()) for hierarchy in hierarchies]


def mutate_file(content, generator):
    return corrupt_content("conjoin", content, generator)


def check_file(content):
    """Return whether `content` loads. If so, check that each operation succeeds or raises ConjoinError.

    The kernels are interpreted, so that an out-of-range index raises.
    """
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(Kernel, "select_implementation", lambda kernel, steps: kernel.run_interpreted),
        warnings.catch_warnings(action="error"),
    ):
        path = Path(directory, "hierarchy")
        path.write_bytes(content)
        try:
            hierarchy = ConceptHierarchy.load(path)
        except ConjoinError:
            return False
        row = {}
        for attribute in hierarchy.attributes:
            feature = attribute.feature
            row[feature.name] = feature.decode(0) if feature.categories or not feature.categorical else None
        for operation in (
            lambda: hierarchy.describe(3),
            lambda: str(hierarchy.explain(row)),
            lambda: hierarchy.impute(dict.fromkeys(row)),
            lambda: (hierarchy.clusters(row, 2), hierarchy.unusualness()),
            lambda: hierarchy.add([row | {hierarchy.id_column or "note": name} for name in ("new", "newer")]),
            lambda: hierarchy.forget(hierarchy.ids[::2]),
        ):
            with suppress(ConjoinError):
                operation()
        hierarchy.save(path)
        assert ConceptHierarchy.load(path).ids == hierarchy.ids
        return True
