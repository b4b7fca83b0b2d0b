"""OCEAN's L1 counterfactuals with its open-source solver, CP-SAT. It runs under its own Python 3.12.

Reads a pickle of (classifier, X_train, rows, timeout per row) from standard input, and prints the elapsed seconds.
"""

import pickle
import sys
import time
import warnings

import pandas as pd
from ocean import ConstraintProgrammingExplainer
from ocean.abc import Mapper
from ocean.feature import Feature


def main() -> None:
    warnings.simplefilter("ignore")
    classifier, X_train, rows, timeout = pickle.load(sys.stdin.buffer)
    features = {}
    for column_index, values in enumerate(X_train.T):
        bounds = (values.min() - 0.5, values.max() + 0.5)
        features[f"f{column_index}"] = Feature(Feature.Type.CONTINUOUS, levels=bounds)
    mapper = Mapper(features, columns=pd.Index(list(features)))
    explainer = ConstraintProgrammingExplainer(classifier, mapper=mapper)
    labels = classifier.predict(rows)
    start = time.perf_counter()
    for row, label in zip(rows, labels, strict=True):
        explainer.explain(row, y=1 - int(label), norm=1, max_time=timeout)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
