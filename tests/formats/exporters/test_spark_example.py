import runpy

import pytest

from tests.support.environment import ROOT


@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_models_from_partitions_score_the_table(engine):
    example = runpy.run_path(str(ROOT / "examples" / "spark_partitions.py"))
    spark = engine.connection
    spark.read.csv(str(ROOT / "cli" / "data" / "cleveland.csv"), header=True, inferSchema=True).createTempView("heart")
    scored = example["learn_and_score"](spark, "heart", "disease").collect()
    assert len(scored) == 303
    assert sum(row.prediction == row.disease for row in scored) > 0.8 * 303
