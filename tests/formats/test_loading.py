import gzip
import pickle
import zipfile

import joblib
import numpy as np
import pytest
import skops.io as skops
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator, load
from conjoin.rules import ConjoinError
from tests.support.importer_cases import NUMBERS, as_categories, assert_same_predictions, generate_patients
from tests.support.pmml_files import FILES

ROWS, LABELS = generate_patients()


@pytest.fixture
def tree():
    return DecisionTreeClassifier(max_depth=3).fit(ROWS[NUMBERS], LABELS)


def test_load_detects_the_format_from_the_content(tree, tmp_path):
    model, path = from_estimator(tree), tmp_path / "model.pmml"
    model.save(path)
    assert load(path) == model
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes())
    assert load(path) == model
    (tmp_path / "model.json").write_text(FILES["logit"])
    assert load(tmp_path / "model.json").decision.method == "logistic regression"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"{", "damaged"),
        (b'{"rows": []}', "not a model file"),
        (b'{"learner": {}}', "invalid XGBoost file"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not a text file"),
        (b"PK\x03\x04 and no more", "cannot be opened"),
    ],
)
def test_load_rejects_content_that_is_not_a_model(content, cause, tmp_path):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(ConjoinError, match=cause):
        load(tmp_path / "m")


def test_load_rejects_a_nonexistent_file_and_a_spreadsheet(tmp_path):
    with pytest.raises(ConjoinError, match="absent.json: cannot be read"):
        load(tmp_path / "absent.json")
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "")
    with pytest.raises(ConjoinError, match="a spreadsheet, not a model"):
        load(tmp_path / "book.xlsx")


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("compressor", [pickle.dumps, lambda loaded: gzip.compress(pickle.dumps(loaded))])
def test_a_pickle_is_not_opened_without_trust(compressor, tmp_path):
    (tmp_path / "m.json").write_bytes(compressor(Marker(tmp_path / "opened")))
    with pytest.raises(ConjoinError, match="looks like a pickle.*--trusted"):
        load(tmp_path / "m.json")
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize("compress", [0, 3, ("xz", 1), ("bz2", 1)])
def test_load_reads_a_trusted_joblib_file(compress, tree, tmp_path):
    joblib.dump(tree, tmp_path / "m", compress)
    assert load(tmp_path / "m", trusted=True) == from_estimator(tree)


def test_skops_files_need_no_trust(tree, tmp_path):
    rows = as_categories(ROWS)
    boosting = CalibratedClassifierCV(HistGradientBoostingClassifier(max_iter=3), cv=2).fit(rows, LABELS)
    for source, rows_argument in [(tree, ROWS[NUMBERS]), (boosting, rows)]:
        skops.dump(source, tmp_path / "m")
        assert_same_predictions(load(tmp_path / "m"), source, rows_argument)


def test_load_rejects_a_skops_file_with_unsafe_types_or_an_invalid_tree(tree, tmp_path):
    skops.dump(make_pipeline(FunctionTransformer(generate_patients), tree), tmp_path / "m")
    with pytest.raises(ConjoinError, match="contains tests.*generate_patients, which may run code"):
        load(tmp_path / "m")
    for link in (0, -2, 10**6):
        tree.tree_.children_left[0] = np.intp(link)
        skops.dump(tree, tmp_path / "m")
        with pytest.raises(ConjoinError, match="cycle or a child index that is out of range"):
            load(tmp_path / "m")
