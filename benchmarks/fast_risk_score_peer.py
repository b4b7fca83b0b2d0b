"""imodels' FastRiskScore, which runs in its own interpreter because imodels 3.0.4 needs scikit-learn 1.9.

As a script, this reads a table and its test sets as JSON on stdin, and writes the result of each fold to stdout.
"""

import json
import subprocess
import sys
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score


def evaluate_fast_risk_score(
    python: str, max_conditions: int, X: pd.DataFrame, y: pd.Series, test_sets: Sequence[np.ndarray]
) -> pd.DataFrame:
    """Return the AUC, log loss, condition count and CPU seconds of a fit in `python`, for each of `test_sets`."""
    request = {
        "max_conditions": max_conditions,
        "columns": X.to_dict("list"),
        "labels": y.tolist(),
        "test_sets": [test_indices.tolist() for test_indices in test_sets],
    }
    output = subprocess.check_output([python, "-P", "-W", "ignore", __file__], input=json.dumps(request), text=True)
    return pd.DataFrame(json.loads(output.splitlines()[-1]))


def main() -> None:
    from imodels import FastRiskScoreClassifier

    request = json.load(sys.stdin)
    X = pd.DataFrame(request["columns"])
    y = pd.Series(request["labels"])
    learner = FastRiskScoreClassifier(k=request["max_conditions"])
    learner.fit(X, y)  # The first fit compiles or loads the search, and is not timed.
    results = []
    for test_indices in request["test_sets"]:
        X_train = X.drop(index=test_indices)
        y_train = y.drop(index=test_indices)
        start = time.process_time()
        learner.fit(X_train, y_train)
        seconds = time.process_time() - start
        risks = learner.predict_proba(X.loc[test_indices])[:, 1]
        results.append(
            {
                "auc": roc_auc_score(y[test_indices], risks),
                "log_loss": log_loss(y[test_indices], risks),
                "conditions": len(learner.points_),
                "seconds": seconds,
            }
        )
    print(json.dumps(results))


if __name__ == "__main__":
    main()
