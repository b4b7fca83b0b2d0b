"""C5.0 in rules mode, through R's package C50."""

import io
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

RECORDING_DATE = "2027-01-02"
RECORDED_RESULTS = {
    "746Data": (84.7, 9.8),
    "1625Data": (90.6, 15.8),
    "cleveland": (78.9, 30.0),
    "votes": (95.9, 5.0),
    "breast_cancer_ljubljana": (73.8, 8.0),
    "german_credit": (74.3, 76.4),
    "mushroom": (99.8, 13.2),
    "soybean": (92.7, 100.2),
    "adult": (86.8, 155.6),
    "cyp2d6": (84.2, 148.4),
    "schillingData": (92.0, 25.0),
}
"""The mean accuracy in percent and condition count of `evaluate_c50` on the folds of `exceptions_accuracy`."""
RECORDED_PAPER_ROW = ("16.7 ± 2.1", "85.1 ± 4.0", "", 6.67, "", "")
"""Its row in that benchmark's comparison with the paper."""

R_SCRIPT = r"""
suppressMessages(library(C50))
rows <- read.csv(commandArgs(TRUE)[1], na.strings = "", stringsAsFactors = TRUE)
X <- rows[grep("^v", names(rows))]
X <- X[sapply(X, function(column) !is.factor(column) || nlevels(column) > 1)]
cat("accuracy,sensitivity,conditions,seconds\n")
for (is_test in rows[grep("^test", names(rows))]) {
  X_train <- X[is_test == 0, ]
  start <- proc.time()[["user.self"]]
  model <- C5.0(X_train, rows$y[is_test == 0], rules = TRUE)
  seconds <- proc.time()[["user.self"]] - start
  y_test <- rows$y[is_test == 1]
  is_correct <- if (length(y_test)) predict(model, X[is_test == 1, ]) == y_test else NA
  condition_count <- sum(startsWith(strsplit(model$rules, "\n")[[1]], "type="))
  cat(mean(is_correct), mean(is_correct[y_test == "k1"]), condition_count, seconds, sep = ",")
  cat("\n")
}
"""


def evaluate_c50(rscript: str, X: pd.DataFrame, y: pd.Series, test_sets: Sequence[np.ndarray]) -> pd.DataFrame:
    """Fit C5.0 with `rscript` to `X` and `y`, holding out each index array of `test_sets` in turn.

    Returns one row per test set: accuracy, sensitivity for the second class, condition count and CPU seconds.
    """
    # C5.0 fails on punctuation in names and values, so both are replaced by codes.
    columns = {}
    for column_index, (_, column) in enumerate(X.items()):
        columns[f"v{column_index}"] = column if column.dtype.kind in "if" else _encode_column(column)
    columns["y"] = _encode_column(y)
    for fold_index, test_indices in enumerate(test_sets):
        columns[f"test{fold_index}"] = np.isin(np.arange(len(y)), test_indices).astype(int)
    with tempfile.TemporaryDirectory() as directory:
        table_path = Path(directory, "rows.csv")
        script_path = Path(directory, "c50.R")
        pd.DataFrame(columns).to_csv(table_path, index=False)
        script_path.write_text(R_SCRIPT)
        output = subprocess.check_output([rscript, script_path, table_path], text=True)
    return pd.read_csv(io.StringIO(output))


def _encode_column(column: pd.Series) -> np.ndarray:
    """Return `column` with its sorted values renamed k0, k1, ..., and None for missing values."""
    codes, categories = pd.factorize(column, sort=True)
    names = [f"k{code}" for code in range(len(categories))]
    return np.array([*names, None])[codes]
