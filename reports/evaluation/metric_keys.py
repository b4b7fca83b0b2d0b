"""The keys under which an evaluation stores its estimates, such as "auc" and "sensitivity for flat".

They are part of the file format. They are built here and looked up by equality, never parsed.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...rules import Label

PER_CLASS_METRICS = ("sensitivity", "specificity", "ppv", "npv", "auc")
RANKING_METRICS = ("average_precision", "ks")
"""Like "observed_expected" and "net_benefit", they need a positive class."""
CALIBRATION_METRICS = ("brier", "log_loss", "observed_expected", "calibration_slope", "calibration_intercept")

_TITLES = {
    "baseline_accuracy": "majority-class baseline",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
    "auc": "AUC",
    "auc_within_sites": "AUC within sites",
    "ks": "KS",
    "brier": "Brier score",
    "observed_expected": "observed/expected",
}


class Metric(NamedTuple):
    """A metric `name`, and the class `label` that it is computed for if each class has its own value."""

    name: str
    label: Label | None = None

    @property
    def key(self) -> str:
        """The key in `Performance.figures`."""
        return self.name if self.label is None else f"{self.name} for {self.label}"

    def format_title(self, class_names: dict[Label, str]) -> str:
        """Return the title for a reader, using the display name of `label` in `class_names` if there is one."""
        title = _TITLES.get(self.name, self.name.replace("_", " "))
        if self.label is None:
            return title
        return f"{title} for {class_names.get(self.label, self.label)}"


def index_evaluated_classes(classes: Sequence[Label], positive: Label | None) -> dict[Label | None, int]:
    """Map each `Metric.label` to the index in `classes` of the class that is evaluated against the rest."""
    if positive is not None:
        return {None: classes.index(positive)}
    return {label: class_index for class_index, label in enumerate(classes)}


def list_metrics(classes: Sequence[Label], positive: Label | None) -> list[Metric]:
    """Return every metric that an evaluation with these `classes` and `positive` class can contain."""
    metrics = [Metric("accuracy"), Metric("baseline_accuracy")]
    for label in index_evaluated_classes(classes, positive):
        metrics += [Metric(name, label) for name in PER_CLASS_METRICS]
    if positive is None:
        return metrics + [Metric(name) for name in CALIBRATION_METRICS if name != "observed_expected"]
    return metrics + [Metric(name) for name in ("auc_within_sites", *RANKING_METRICS, *CALIBRATION_METRICS)]


def sort_by_metric[T](values: Mapping[str, T], classes: Sequence[Label], positive: Label | None) -> dict[str, T]:
    """Return `values` with its keys in the order of `list_metrics`. Unknown keys come last."""
    ordered = {metric.key: values[metric.key] for metric in list_metrics(classes, positive) if metric.key in values}
    return ordered | dict(values)
