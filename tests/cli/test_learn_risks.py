import re

import numpy as np
import pandas as pd


def test_learn_gives_risks_directions_and_the_baseline_for_a_rare_outcome(conjoin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(30, 90, 1000), "egfr": rng.integers(15, 120, 1000)})
    margins = table["age"] / 15 - table["egfr"] / 30 + rng.logistic(size=len(table))
    table["death"] = np.where(margins > np.quantile(margins, 0.95), "yes", "no")
    table.to_csv("patients.csv", index=False)
    directions = ("--increasing", "age", "--decreasing", "egfr")

    run = conjoin("learn", "patients.csv", "--target", "death", "-o", "death.json", *directions)

    assert run.status == 0
    assert "against 5.0% overall" in run.out
    assert re.search(
        r"Its AUC is 0\.[89]\d+ and its accuracy is .* \(the most common class alone gets 95.0%\)", run.out
    )
    assert conjoin("check", "death.json", *directions).status == 0
