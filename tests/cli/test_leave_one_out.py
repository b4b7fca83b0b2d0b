"""Leave-one-site-out validation with the commands integrate and evaluate."""

import shutil
from pathlib import Path

import pytest

from conjoin.formats import load
from tests.support.heart import HEART

SITES = ("cleveland", "budapest", "long_beach")
MODEL_FILES = [f"{site}.json" for site in SITES]


@pytest.fixture(autouse=True)
def site_models(conjoin, tmp_path, monkeypatch):
    shutil.copytree(HEART, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for site in SITES:
        conjoin("learn", f"{site}.csv", "--target", "disease", "--method", "tree", "-o", f"{site}.json")


def test_sites_evaluate_the_models_without_them(conjoin):
    assert (
        conjoin("integrate", *MODEL_FILES, "-o", "all.json", "--weights", "3,1,1", "--leave-one-out", "loo").status == 0
    )
    sources = load("loo/without_budapest.json").decision.sources
    assert {source.name: source.weight for source in sources} == pytest.approx({"cleveland": 0.75, "long_beach": 0.25})
    result_files = [f"{site}_result.json" for site in SITES]
    for site, path in zip(SITES, result_files, strict=True):
        Path(path).write_text(conjoin("evaluate", f"loo/without_{site}.json", f"{site}.csv", "--json").out)
    output = conjoin("evaluate", "--combine", *result_files).out
    assert "Heterogeneity between sites, for leave-one-site-out" in output
    assert "long_beach_result" in output

    Path(result_files[0]).write_text(conjoin("evaluate", "all.json", "cleveland.csv", "--json").out)
    run = conjoin("evaluate", "--combine", *result_files)
    assert run.status != 0
    assert "contains that site" in " ".join(run.err.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*MODEL_FILES[:2], "-o", "all.json", "--leave-one-out", "."], "at least 3 models"),
        ([*MODEL_FILES, "-o", "all.json", "--leave-one-out", "heart.toml"], "is a file"),
        ([*MODEL_FILES, "-o", "without_budapest.json", "--leave-one-out", "."], "would be lost"),
        ([*MODEL_FILES, "-o", "all.json", "--leave-one-out", ".", "--weights", "1,1,0"], "every weight above 0"),
    ],
)
def test_integrate_writes_nothing_if_leave_one_out_is_invalid(conjoin, arguments, message):
    run = conjoin("integrate", *arguments)
    assert message in " ".join(run.err.split())
    assert sorted(path.name for path in Path().glob("*.json")) == sorted(MODEL_FILES)
