"""Sites whose rows follow one known logistic model."""

import numpy as np
import pandas as pd

ODDS_RATIOS = pd.Series({"marker": 4.0, "age": 1.5, "treated": 0.7})


def simulate_site(rng, row_count, *, intercept=-1.0, severity=0.0, odds_ratios=ODDS_RATIOS):
    """Return correlated standard normal features, shifted by `severity`, and outcomes that follow `odds_ratios`."""
    common_factor = rng.normal(size=(row_count, 1))
    values = np.sqrt(0.7) * rng.normal(size=(row_count, len(odds_ratios))) + np.sqrt(0.3) * common_factor + severity
    X = pd.DataFrame(values, columns=odds_ratios.index)
    return X, (rng.logistic(size=row_count) < intercept + X @ np.log(odds_ratios)).rename("died")
