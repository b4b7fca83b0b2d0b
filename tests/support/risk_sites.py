"""Simulated sites, and a model whose predicted log-odds are the column `x`."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from conjoin.formats import from_estimator


def build_risk_model(slope=1.0, intercept=0.0):
    estimator = LogisticRegression().fit(pd.DataFrame({"x": [-1.5, 1.5]}), [0, 1])
    estimator.coef_ = np.array([[slope]])
    estimator.intercept_ = np.array([intercept])
    return from_estimator(estimator, target="event")


def simulate_risk_site(random, row_count, mean=-1.0, intercept=0.0, slope=1.0):
    """Return rows on which the model has the calibration `intercept` and `slope`."""
    x = random.normal(mean, 1.2, row_count)
    return pd.DataFrame({"x": x, "event": random.binomial(1, expit(intercept + mean + slope * (x - mean)))})
