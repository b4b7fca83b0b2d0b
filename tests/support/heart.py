"""The bundled heart tables."""

import pandas as pd

from tests.support.environment import ROOT

HEART = ROOT / "cli" / "data"
DICTIONARY = HEART / "heart.toml"


def load_hospital(name):
    X = pd.read_csv(HEART / f"{name}.csv")
    return X, X.pop("disease")
