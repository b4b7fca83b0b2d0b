"""The property that every model file must satisfy: it is rejected with a ConjoinError, or gives a working model."""

import datetime
import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

from conjoin.formats import load
from conjoin.rules import ConjoinError
from conjoin.rules.common.jit import Kernel


def check_model_file(content):
    """Assert the property for `content`, and return whether it loaded. Kernels are interpreted, to check indices."""
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(Kernel, "select_implementation", lambda kernel, steps: kernel.run_interpreted),
        warnings.catch_warnings(action="error"),
    ):
        path = Path(directory, "model")
        path.write_bytes(content)
        try:
            model = load(path)
        except ConjoinError:
            return False
        assert str(model)
        assert all(map(str, model.rules()[:100]))
        assert model.size.rules == len(model.rules())
        rows = [{feature.name: _choose_value(feature, index) for feature in model.features} for index in range(5)]
        try:
            assert len(model.predict(rows)) == len(rows)
            assert model.predict_proba(rows).shape == (len(rows), len(model.classes))
        except ConjoinError:
            pass  # The model may reject these rows.
        model.save(path)
        assert load(path) == model
        return True


def _choose_value(feature, row_index):
    if feature.categorical:
        values = list(feature.categories) if feature.rejects_unseen else ["unseen", *feature.categories]
    elif feature.kind == "date":
        values = [datetime.date(2024, 1, 1)]
    else:
        values = [0.0, 1.0, 60.0, -1e300]
    if not values or not feature.rejects_blank:
        values.append(None)
    return values[-row_index % len(values)]
