import numpy as np
import pandas as pd
import polars as pl
import pytest

from conjoin.rules.model_file import decode_model, encode_model
from tests.support import reference
from tests.support.conformance_models import MODELS, list_probe_samples
from tests.support.random_models import generate_model, list_grid_samples


@pytest.fixture(autouse=True)
def force_compilation(monkeypatch):
    monkeypatch.setattr("conjoin.rules.common.jit.Kernel.select_implementation", lambda kernel, steps: kernel.compiled)


def assert_matches_reference(model, samples, rows):
    assert model.predict(rows).tolist() == [reference.predict(model, sample) for sample in samples]
    if model.decision.probabilities:
        expected = [reference.probabilities(model, sample) for sample in samples]
        np.testing.assert_allclose(model.predict_proba(rows), expected, rtol=1e-14)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, list])
@pytest.mark.parametrize("name", MODELS)
def test_predict_matches_reference_on_conformance_models(name, container):
    assert_matches_reference(MODELS[name], list_probe_samples(), container(list_probe_samples()))


@pytest.mark.parametrize("name", MODELS)
def test_encode_model_round_trips(name):
    assert decode_model(encode_model(MODELS[name]), name) == MODELS[name]


@pytest.mark.parametrize("name", MODELS)
def test_interpreted_kernel_matches_reference(name, monkeypatch):
    monkeypatch.setattr(
        "conjoin.rules.common.jit.Kernel.select_implementation", lambda kernel, steps: kernel.run_interpreted
    )
    assert_matches_reference(MODELS[name], list_probe_samples(60), list_probe_samples(60))


def test_predict_matches_reference_on_random_models():
    samples = list_grid_samples()
    rows = pd.DataFrame(samples)
    for seed in range(150):
        assert_matches_reference(generate_model(seed), samples, rows)


def test_predict_proba_is_unchanged_by_blocks_and_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    model, rows = MODELS["forest_averaged_with_logistic"], pd.DataFrame(list_probe_samples())
    repeated_rows = pd.concat([rows] * 251)
    np.testing.assert_array_equal(model.predict_proba(repeated_rows), np.tile(model.predict_proba(rows), (251, 1)))
