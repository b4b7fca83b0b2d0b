"""A synthetic compound screen, and a fusion with a small search budget."""

import numpy as np
import pandas as pd
from scipy.special import expit

from conjoin.learners import GeneticFusionClassifier


def generate_screen(rows=1200, seed=0):
    """Return scores and labels. Docking and QSAR each detect one kind of active, so their maximum is predictive."""
    random = np.random.default_rng(seed)
    active, kind = random.random(rows) < 0.25, random.random(rows) < 0.5
    scores = {
        "docking": -7 - 3.5 * (active & kind) + random.normal(size=rows),
        "qsar": expit(-2 + 3.5 * (active & ~kind) + random.normal(size=rows)),
        "noise": random.normal(size=rows),
    }
    return pd.DataFrame(scores), pd.Series(np.where(active, "active", "inactive"), name="activity")


def create_fast_fusion(estimators=None, **options):
    return GeneticFusionClassifier(
        estimators, **{"population": 60, "generations": 5, "folds": 3, "random_state": 0} | options
    )
