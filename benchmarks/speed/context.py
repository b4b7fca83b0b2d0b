"""The inputs of a job: the public tables at any size, a working directory, and the peers' interpreters."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator
from conjoin.rules import Model

from ..tables import LabelledData, read_csv, split_target

ADULT = "adult.csv.gz"
NUMERIC_COLUMNS = ["age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
ROW_COUNTS = (300, 50_000, 500_000)

_read_cached_csv = cache(read_csv)


class BenchmarkContext(NamedTuple):
    """The fields from `rscript` on are paths of interpreters. A peer without one is not run."""

    data_directory: Path
    working_directory: Path
    peer_timeout: float
    rscript: str | None = None
    veritas: str | None = None
    pyoperon: str | None = None
    orbital: str | None = None
    ocean: str | None = None
    pysubgroup: str | None = None
    imodels: str | None = None

    @property
    def numba_cache_directory(self) -> Path:
        return self.working_directory / "numba"

    def load_table(self, name: str = ADULT, row_count: int | None = None) -> pd.DataFrame:
        """Return `row_count` shuffled rows of the table `name`, or all rows.

        If the table has fewer, rows are sampled with replacement, and 10% of the values come from other rows.
        """
        table = _read_cached_csv(self.data_directory / name)
        rng = np.random.default_rng(0)
        if row_count is None or row_count <= len(table):
            indices = rng.permutation(len(table))[:row_count]
            return table.iloc[indices].reset_index(drop=True)
        indices = rng.integers(len(table), size=row_count)
        columns = {}
        for column in table:
            is_replaced = rng.random(row_count) < 0.1
            replacement_indices = rng.integers(len(table), size=row_count)
            columns[column] = table[column].array[np.where(is_replaced, replacement_indices, indices)]
        return pd.DataFrame(columns)

    def load_labelled(self, name: str = ADULT, row_count: int | None = None) -> LabelledData:
        """Return the features and the target of `load_table(name, row_count)`."""
        return split_target(self.load_table(name, row_count))

    def fit_tree_pair(self, leaf_count: int) -> list[Model]:
        """Return two trees of `leaf_count` leaves that predict income and sex from adult's numeric columns."""
        table = self.load_table()
        X = table[NUMERIC_COLUMNS].astype(float)
        tree = DecisionTreeClassifier(max_leaf_nodes=leaf_count, random_state=0)
        return [from_estimator(tree.fit(X, table[target]), data=X, target=target) for target in ("income", "sex")]

    def write_file(self, name: str, content: Model | pd.DataFrame | str | bytes = b"") -> Path:
        """Write `content` to the file `name` in the working directory, and return its path."""
        path = self.working_directory / name
        match content:
            case Model():
                content.save(path)
            case pd.DataFrame() if path.suffix == ".parquet":
                content.to_parquet(path, index=False)
            case pd.DataFrame():
                content.to_csv(path, index=False)
            case str():
                path.write_bytes(content.encode())
            case _:
                path.write_bytes(content)
        return path

    def write_models(self, models: list[Model]) -> list[Path]:
        """Write each of `models` to a file named after its target, and return the paths."""
        return [self.write_file(f"{model.targets[0]}.json", model) for model in models]


def encode_categories(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` as floats, with ordinal codes for its non-numeric columns."""
    return table.apply(lambda column: column if column.dtype.kind in "if" else pd.factorize(column)[0]).astype(float)
