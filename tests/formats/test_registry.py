import sys
from types import SimpleNamespace

import numpy as np
import pytest

from conjoin.formats import load, registry
from conjoin.formats.importers.core.builder import ModelBuilder
from conjoin.formats.importers.core.finalization import build_model
from conjoin.formats.importers.core.linear import LinearScore
from conjoin.rules import ConjoinError


def read_slope_file(content, options):
    builder = ModelBuilder(["x"], options)
    slope = float(content.removeprefix("slope"))
    score = builder.add_value("score", LinearScore(builder.inputs.columns, np.array([slope]), 0.0))
    return build_model(builder, builder.add_logistic("logistic regression", score), ["no", "yes"]), builder


def test_one_module_and_one_row_add_a_file_format(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "conjoin.formats.importers.slope", SimpleNamespace(read=read_slope_file))
    row = registry.FileFormat("Slope", "slope:read", text_signature="slope ")
    monkeypatch.setattr(registry, "FILE_FORMATS", (row, *registry.FILE_FORMATS))
    path = tmp_path / "model.txt"

    path.write_text("slope -2")
    assert load(path).predict([{"x": -1}, {"x": 1}]).tolist() == ["yes", "no"]

    path.write_text("slope steep")
    with pytest.raises(ConjoinError, match=r"model\.txt: invalid Slope file"):
        load(path)
