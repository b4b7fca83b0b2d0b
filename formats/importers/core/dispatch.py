"""Find the registered reader of a fitted estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

lazy from sklearn.exceptions import NotFittedError
lazy from sklearn.utils.validation import check_is_fitted

from ....rules import ConjoinError, Label
from ...registry import ESTIMATOR_MODULES, resolve_importer
from .builder import ClassifierOutputs, ModelBuilder
from .columns import Column
from .options import ImportOptions, make_unsupported_error


@dataclass(frozen=True)
class EstimatorReader:
    """The functions that import one estimator class. The optional ones replace scikit-learn's conventions."""

    read_outputs: Callable[[Any, Sequence[Column], ModelBuilder], ClassifierOutputs]
    get_input_names: Callable[[Any, ImportOptions], Sequence[str] | int] | None = None
    count_classes: Callable[[Any], int] | None = None
    predict: Callable[[Any, Any], tuple[Any, Any]] | None = None
    """Returns the class indices for some rows, and their probabilities or None."""
    get_delegate: Callable[[Any], Any] | None = None
    """For a meta-estimator: returns an inner estimator that receives the rows unchanged."""


def get_estimator_kind(estimator: object) -> str:
    """Return the package and class of `estimator`, such as "sklearn.SVC". A subclass may predict differently."""
    package = type(estimator).__module__.partition(".")[0]
    return f"{package}.{type(estimator).__name__}"


@cache
def _load_readers(package: str) -> dict[str, EstimatorReader]:
    """Import the modules that are registered for `package`, and return their readers by class name."""
    readers = {}
    for module_name in ESTIMATOR_MODULES.get(package, ()):
        readers |= resolve_importer(f"{module_name}:READERS")
    return readers


def _get_registered_reader(estimator: Any) -> EstimatorReader | None:
    package, _, class_name = get_estimator_kind(estimator).partition(".")
    return _load_readers(package).get(class_name)


def find_reader(estimator: Any) -> EstimatorReader:
    """Return the reader of `estimator`, or raise ConjoinError if it is not a supported classifier."""
    class_name = type(estimator).__name__
    if _is_regressor(estimator):
        raise make_unsupported_error(f"{class_name} is not a classifier, so it", "Only classifiers are supported.")
    if not hasattr(estimator, "predict"):
        raise ConjoinError(f"This {class_name} has no predict method. Pass a classifier, or open a file with load().")
    reader = _get_registered_reader(estimator)
    if reader is None:
        raise make_unsupported_error(class_name)
    return reader


def _is_regressor(estimator: Any) -> bool:
    if type(estimator).__name__.endswith(("Regressor", "Ranker")):
        return True
    # A wrapper is not rejected here, so that the error names the estimator inside it.
    is_wrapper = hasattr(estimator, "steps") or hasattr(estimator, "best_estimator_")
    if is_wrapper or isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        return False
    return estimator.__sklearn_tags__().estimator_type == "regressor"


def read_estimator(estimator: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    """Add the values that `estimator` computes from `columns` to `builder`, and return its outputs."""
    class_weight = getattr(estimator, "class_weight", None)
    is_uniform = isinstance(class_weight, Mapping) and set(class_weight.values()) <= {1}
    if class_weight is not None and not is_uniform:
        builder.reweighted_by.append("class_weight")
    return find_reader(estimator).read_outputs(estimator, columns, builder)


def get_input_names(fitted: Any, options: ImportOptions) -> Sequence[str] | int:
    """Return the names of the columns that `fitted` was fitted on, or their count if they had no names."""
    reader = find_reader(fitted)
    try:
        if hasattr(fitted, "fit"):
            check_is_fitted(fitted)
    except NotFittedError:
        raise ConjoinError(f"This {type(fitted).__name__} is not fitted. Call its fit method first.") from None
    while reader and reader.get_delegate:
        fitted = reader.get_delegate(fitted)
        reader = _get_registered_reader(fitted)
    if reader and reader.get_input_names:
        return reader.get_input_names(fitted, options)
    if hasattr(fitted, "feature_names_in_"):
        return [str(name) for name in fitted.feature_names_in_]
    if not hasattr(fitted, "n_features_in_"):
        raise make_unsupported_error(f"{type(fitted).__name__}, which does not record its columns,")
    return int(fitted.n_features_in_)


def get_classes(fitted: Any) -> list[Label]:
    """Return the class labels of `fitted` as Python scalars."""
    if count_classes := find_reader(fitted).count_classes:
        return list(range(count_classes(fitted)))
    classes = [label.item() if hasattr(label, "item") else label for label in fitted.classes_]
    is_temporal = fitted.classes_.dtype.kind in "mM"
    if is_temporal or not all(isinstance(label, str | int | float) for label in classes):
        raise make_unsupported_error(
            f"A model with the class {fitted.classes_[0]!r}", "Fit it on string or numeric labels."
        )
    return classes
