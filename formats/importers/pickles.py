"""Deserialize Python objects from skops files, and from pickles that the user trusts."""

import io
import zipfile
from fnmatch import fnmatchcase
from typing import Any

import joblib
lazy from skops import io as skops_io

from ...rules import ConjoinError

_TRUST_HINT = "If you trust its source, convert it with `conjoin import --trusted`, or pass trusted=True."
_SAFE_TYPE_PATTERNS = (
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.mutual_info_classif",
    "sklearn.feature_selection._univariate_selection.chi2",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.metrics._*_score",
    "sklearn.metrics._classification.*_loss",
    "sklearn.metrics._scorer._*Scorer",
    "sklearn.model_selection._split.*Fold",
    "sklearn.model_selection._split.*Split",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.*Request",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGB*Classifier",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
)
"""The types in supported estimators that skops does not trust by default.

skops distrusts trees because scikit-learn does not check their child indices. The importer checks them first.
"""


def deserialize_object(format_name: str, content: bytes, source_name: str, trusted: bool) -> Any:
    """Return the object in `content`, from the skops or pickle file `source_name`. A pickle must be `trusted`."""
    if format_name == "pickle" and not trusted:
        raise ConjoinError(f"{source_name}: this looks like a pickle, which can run arbitrary code. {_TRUST_HINT}")
    try:
        if format_name == "skops":
            return _deserialize_skops(content, source_name, trusted)
        return joblib.load(io.BytesIO(content))
    except ConjoinError:
        raise
    except Exception as error:  # Deserialization runs other libraries' code, which may raise anything.
        raise ConjoinError(
            f"{source_name}: this cannot be opened as a {format_name} file ({type(error).__name__}: {error}). "
            "Check that it is a model, and that the libraries which saved it are installed in the same versions."
        ) from None


def _deserialize_skops(content: bytes, source_name: str, trusted: bool) -> Any:
    if "schema.json" not in zipfile.ZipFile(io.BytesIO(content)).namelist():
        raise ConjoinError(f"{source_name}: this is a zip file or a spreadsheet, not a model. Pass the model file.")
    try:
        untrusted_types = skops_io.get_untrusted_types(data=content)
    except ImportError:
        raise ConjoinError(f"{source_name}: to read a skops file, run: pip install 'conjoin[skops]'") from None
    unsafe_types = [name for name in untrusted_types if not _is_safe_type(name)]
    if unsafe_types and not trusted:
        raise ConjoinError(
            f"{source_name}: the file contains {', '.join(unsafe_types)}, which may run code when opened. {_TRUST_HINT}"
        )
    return skops_io.loads(content, trusted=untrusted_types)


def _is_safe_type(type_name: str) -> bool:
    return any(fnmatchcase(type_name, pattern) for pattern in _SAFE_TYPE_PATTERNS)
