"""Tables with a known general rule, and a known exception to it."""

import numpy as np
import pandas as pd

from conjoin.rules import Clause, Decision, Feature, Largest, Model, RuleSet, Threshold
from conjoin.rules.builder import make_column_refs

WARDS = ("A", "B", "C", "D", "E")


def generate_patients(seed, rows=5000, noise=0.05, planted=True):
    """Return X, y and the mask of the exception: ill over age 50, unless in ward C on a dose over 80 (2% of rows)."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(1, 101, rows), "dose": rng.uniform(0, 100, rows).round(1)})
    X["ward"] = rng.choice(WARDS, rows)
    for other in range(4):
        X[f"lab{other}"] = rng.normal(size=rows).round(2)
        X[f"code{other}"] = rng.choice([f"{letter}{other}" for letter in "pqrs"], rows)
    inside = ((X["age"] > 50) & (X["ward"] == "C") & (X["dose"] > 80)).to_numpy() & planted
    ill = ((X["age"] > 50) & ~inside) ^ (rng.random(rows) < noise)
    return X, pd.Series(np.where(ill, "ill", "well"), name="state"), inside


def build_guideline(X):
    """Return a model of only the general rule, over all columns of `X`."""
    features = tuple(
        Feature(name) if X[name].dtype.kind in "if" else Feature(name, "category", tuple(sorted(set(X[name]))))
        for name in X
    )
    rules = RuleSet((Clause((Threshold("age", ">", 50),), (1.0, 0.0)), Clause((), (0.0, 1.0))))
    target, probabilities = Feature("state", "category", ("ill", "well")), make_column_refs("rules", 2)
    return Model(features, {"rules": rules}, (Decision(target, Largest(probabilities), probabilities),))
