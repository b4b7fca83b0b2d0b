"""Loading of the public CSV tables."""

from pathlib import Path

import pandas as pd

type LabelledData = tuple[pd.DataFrame, pd.Series]


def read_csv(path: Path, dtype: type | None = None) -> pd.DataFrame:
    """Read `path` with the column type `dtype`, treating only empty fields as missing."""
    return pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=dtype)


def split_target(table: pd.DataFrame) -> LabelledData:
    """Return the features of `table` and its target, which is the last column."""
    return table.iloc[:, :-1], table.iloc[:, -1]
