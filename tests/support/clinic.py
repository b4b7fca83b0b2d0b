"""Synthetic patients in three groups, with numbers, categories, lists and missing values."""

import numpy as np
import pandas as pd


def generate_patients(row_count, seed=0, missing_rate=0.1):
    random = np.random.default_rng(seed)
    group = random.integers(3, size=row_count)

    def sample_by_group(*values):
        return np.array(values, object)[
            np.where(random.random(row_count) < 0.9, group, random.integers(3, size=row_count))
        ]

    frame = pd.DataFrame(
        {
            "age": np.round(30 + 20 * group + random.normal(0, 4, row_count)),
            "fever": np.round(37 + (group == 1) * 2 + random.normal(0, 0.3, row_count), 1),
            "pain": sample_by_group("head", "chest", "joint"),
            "skin": sample_by_group("clear", "pale", "red"),
            "ward": random.choice(["east", "west"], row_count),
            "signs": [["cough", "rash", "limp"][index : index + 1] + ["tired"] * random.integers(2) for index in group],
        }
    )
    return frame.mask(random.random(frame.shape) < missing_rate).assign(
        illness=np.array(["flu", "angina", "gout"])[group]
    )
