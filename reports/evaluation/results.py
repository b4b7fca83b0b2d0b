"""The records of an evaluation. After `protect_evaluation`, their JSON is the file that sites exchange."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from ...rules import Label
from ...rules.common.arrays import IntArray
from ...rules.common.record import Record
from ...rules.text.formatting import format_count
from ...rules.text.notebook import render_notebook_html
from .metric_keys import Metric, list_metrics

FORMAT = "conjoin-evaluation"
VERSION = 2

type Origin = Literal["training", "cross-validation", "leave-one-site-out", "given"]
type NormalKind = Literal["mean", "area", "distance", "ratio", "coefficient", "difference", "net benefit"]
type Bounds = tuple[int, int]
"""An inclusive range of row counts."""
type Matrix = tuple[tuple[int, ...], ...]
type Cells = tuple[tuple[int | None, ...], ...]
type CellBounds = tuple[tuple[Bounds, ...], ...]

_ORIGIN_SUFFIXES = {"training": " (on its training rows)", "cross-validation": " (cross-validated)"}
_SITE_TABLE_KEYS = ("accuracy", "baseline_accuracy", "auc", "calibration_slope", "calibration_intercept")


class Estimate(Record, frozen=True):
    """An estimate with its 95% confidence interval."""

    value: float
    low: float
    high: float
    kind: Literal["share"] | NormalKind
    weight: float
    """The weight when combined with other sites' estimates: for a proportion or a mean, the row count."""
    error: float = 0.0
    """The standard error."""
    p: float | None = None
    """For a difference: the two-sided p-value of the hypothesis that it is 0."""
    discordant: tuple[int, int] | None = None
    """For a difference of proportions: the counts of rows on which only the first, or only the second, is correct."""
    discordant_people: tuple[int, int] | None = None
    """The people that those rows belong to, if rows are grouped. A protected evaluation omits it."""
    design_effect: float = 1.0
    """For a proportion or a difference of proportions: the factor by which grouped rows inflate its variance."""
    count_bounds: Bounds | None = None
    """The range of `value * weight`, if that count is withheld. `value` is then its midpoint."""
    omitted_sites: int = 0
    """In a combined evaluation: the number of sites that withheld this estimate, and so are not part of it."""
    value_bounds: tuple[float, float] | None = None
    """The range of `value`, if it follows from several withheld counts. `value` is then its midpoint."""

    def get_count_bounds(self) -> Bounds:
        """Return the range of the numerator of a proportion, or of a difference of proportions."""
        count = round(self.value * self.weight)
        return self.count_bounds or (count, count)

    def format_value(self) -> str:
        """Return `value` as text, or its range if the count is withheld."""
        sign = self._sign_option
        bounds = self.value_bounds
        if self.count_bounds:
            bounds = tuple(count / self.weight for count in self.count_bounds)
        if not self._is_percentage:
            return "..".join(f"{value:{sign}.3f}" for value in bounds or (self.value,))
        return "..".join(f"{100 * value:{sign}.1f}" for value in bounds or (self.value,)) + "%"

    def format_uncertainty(self) -> str:
        """Return the interval as text, followed by the p-value and the number of omitted sites, if any."""
        sign = self._sign_option
        if self._is_percentage:
            text = f"({100 * self.low:{sign}.1f} to {100 * self.high:{sign}.1f})"
        else:
            text = f"({self.low:{sign}.3f} to {self.high:{sign}.3f})"
        if self.p is not None:
            text += ", p < 0.001" if self.p < 0.001 else f", p = {self.p:.3f}"
        if self.omitted_sites:
            text += f", without {format_count(self.omitted_sites, 'site')}"
        return text

    def __str__(self) -> str:
        return f"{self.format_value()} {self.format_uncertainty()}"

    @property
    def _is_percentage(self) -> bool:
        return self.kind == "share" or bool(self.discordant)

    @property
    def _sign_option(self) -> str:
        return "+" if self.kind == "difference" else ""


class CalibrationBin(Record, frozen=True):
    """Rows with similar predicted probabilities: their count, the mean probability, and the count of events."""

    rows: int
    predicted: float
    observed: int
    people: tuple[int, int] | None = None
    """If rows are grouped, the people with and without the event. A protected evaluation omits it."""


class Histogram(Record, frozen=True):
    """The predicted log-odds of the `rows` of one class. Cell `k` runs from `k * step` to `(k + 1) * step`."""

    rows: int
    step: float
    cells: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()
    """The rows in each of `cells`. In a protected evaluation they are coarse, and add up to fewer than `rows`."""
    winsor_bounds: Bounds | None = None
    """If rows are grouped, the cells that protection clips to. A protected evaluation omits it."""


class DecisionPoint(Record, frozen=True):
    """The result of treating the rows whose predicted risk is at least `threshold`."""

    threshold: float
    true_positives: Bounds
    false_positives: Bounds
    net_benefit: Estimate


class DecisionCurve(Record, frozen=True):
    """The net benefit at several thresholds, on `rows` of which `events` are positive."""

    rows: int
    events: int
    points: tuple[DecisionPoint, ...]

    def format_table(self) -> list[list[str]]:
        """Return a header and a row for each threshold. Treating nobody has a net benefit of 0."""
        rows = [["risk threshold", "net benefit", "if all are treated"]]
        for point in self.points:
            odds = point.threshold / (1 - point.threshold)
            treat_all = (self.events - odds * (self.rows - self.events)) / self.rows
            rows.append([f"{100 * point.threshold:.4g}%", str(point.net_benefit), f"{treat_all:.3f}"])
        return rows


class SiteHeterogeneity(Record, frozen=True):
    """How far one metric differs between sites: on the logit scale for a proportion or an AUC, and log for a ratio."""

    site_count: int
    q: float
    p: float
    i_squared: float
    tau_squared: float


class SourceIdentity(Record, frozen=True):
    """A model that an evaluated model was integrated from, with a hash of its training statistics."""

    name: str
    fingerprint: str


class Performance(Record, frozen=True):
    """The estimates of one model."""

    name: str
    origin: Origin
    """How the rows relate to the model. "given" means that nothing shows that it was trained on them."""
    figures: dict[str, Estimate]
    """The estimates, by `Metric.key`."""
    confusion: Cells
    """A row for each true class: the counts of each predicted class, then that of no prediction. None is withheld."""
    calibration: tuple[CalibrationBin, ...] = ()
    fingerprint: str | None = None
    """A hash of the model file, which shows whether two sites evaluated the same model."""
    confusion_bounds: CellBounds | None = None
    """The range of each cell of `confusion`, if any is withheld."""
    confusion_people: Matrix | None = None
    """The people in each cell of `confusion`, if rows are grouped. A protected evaluation omits it."""
    withheld: tuple[str, ...] = ()
    """The keys of the estimates that would be based on too few people."""
    decision_curve: DecisionCurve | None = None
    histograms: tuple[Histogram, Histogram] | None = None
    """Of the positive and of the other rows. They let `combine` pool the estimates that are not means."""
    sources: tuple[SourceIdentity, ...] = ()
    integration_method: str | None = None
    heterogeneity: dict[str, SiteHeterogeneity] = {}
    """In a combined evaluation: how far the sites differ, by `Metric.key`."""

    def get_confusion_bounds(self) -> IntArray:
        """Return an array of shape (class_count, class_count + 1, 2) with each cell's minimum and maximum."""
        if self.confusion_bounds is not None:
            return np.array(self.confusion_bounds, np.intp)
        return np.array(self.confusion, np.intp)[..., None].repeat(2, axis=2)


class Difference(Record, frozen=True):
    """The estimates of `model` minus those of the model `minus`, on the same rows."""

    model: str
    minus: str
    figures: dict[str, Estimate]


class Evaluation(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The performance of one or more models on the same rows."""

    format: Literal["conjoin-evaluation"] = FORMAT
    version: int = VERSION
    target: str
    classes: tuple[Label, ...]
    positive: Label | None
    """The class that sensitivity, AUC and calibration refer to. With None, each class has its own estimates."""
    rows: int
    display: tuple[str, str] | None = None
    """The display names of the target and the positive class."""
    class_names: tuple[tuple[Label, str], ...] = ()
    """The display names of the classes, if each has its own estimates."""
    shared_rows: int | None = None
    """The number of rows that also occur in the training table, if one was given."""
    models: tuple[Performance, ...]
    differences: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()
    people: int | None = None
    """The number of groups, if rows are grouped."""
    class_rows: tuple[Bounds, ...] | None = None
    """In a protected evaluation: the range of each class's row count."""
    site_name: str | None = None
    """The name of an evaluation among the `sites` of a combined one."""
    sites: tuple[Evaluation, ...] = ()
    """In a combined evaluation: those that it was combined from."""
    protected: bool = False
    """Whether disclosure control was applied. It leaves the three fields below empty."""
    public_notes: tuple[str, ...] = ()
    """`notes` without the counts and names that could describe a few people."""
    class_people: tuple[int, ...] | None = None
    """The people in each class, if rows are grouped."""
    unknown_classes: tuple[Label, ...] = ()
    """The classes that occur in the rows and in no model."""

    @property
    def rows_per_person(self) -> float:
        return self.rows / (self.people or self.rows)

    def get_class_rows(self) -> tuple[Bounds, ...]:
        """Return the minimum and maximum row count of each of `classes`."""
        return self.class_rows or tuple(map(tuple, self.models[0].get_confusion_bounds().sum(axis=1).tolist()))

    def format_sample_size(self) -> str:
        """Return the row count and, if rows are grouped, the person count."""
        text = format_count(self.rows, "row")
        return text if self.people is None else f"{text} of {self.people:,} people"

    def format_metric_titles(self, keys: Iterable[str]) -> dict[str, str]:
        """Map each distinct metric key in `keys` to its title for a reader."""
        metrics = {metric.key: metric for metric in list_metrics(self.classes, self.positive)}
        class_names = dict(self.class_names)
        return {key: metrics.get(key, Metric(key)).format_title(class_names) for key in keys}

    def __str__(self) -> str:
        target, positive = self.display or (self.target, self.positive)
        headline = f"{target}, on {self.format_sample_size()}, with 95% intervals."
        if self.positive is not None:
            headline += f" The positive class is {positive}."
        lines = [headline, *self.notes]
        columns = {model.name + _ORIGIN_SUFFIXES.get(model.origin, ""): model.figures for model in self.models}
        if any(columns.values()):
            lines += ["", *self._format_table(columns)]
        for difference in self.differences:
            lines += ["", *self._format_table({f"{difference.model} minus {difference.minus}": difference.figures})]
        for model_index, model in enumerate(self.models):
            if len(self.sites) > 1:
                lines += ["", f"Each site, for {model.name}", *self._format_site_table(model_index)]
            if model.heterogeneity:
                lines += ["", f"Heterogeneity between sites, for {model.name}", *self._format_heterogeneity(model)]
            if len(model.calibration) > 1:
                lines += ["", f"Calibration of {model.name}", *_format_calibration_table(model.calibration)]
            if model.decision_curve and model.decision_curve.points:
                lines += ["", f"Net benefit of {model.name}", *align_columns(model.decision_curve.format_table())]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    _repr_html_ = render_notebook_html

    def _format_table(self, columns: dict[str, dict[str, Estimate]]) -> Iterator[str]:
        """Return the lines of a table with a row for each metric. `columns` maps a header to its estimates."""
        titles = self.format_metric_titles(key for estimates in columns.values() for key in estimates)
        rows = [["", *columns]]
        for key, title in titles.items():
            rows.append([title, *(str(estimates.get(key, "-")) for estimates in columns.values())])
        return align_columns(rows)

    def _format_site_table(self, model_index: int) -> Iterator[str]:
        """Return the lines of a table with each site's main estimates for the model at `model_index`."""
        titles = self.format_metric_titles(key for key in _SITE_TABLE_KEYS if key in self.models[model_index].figures)
        rows = [["", "rows", *titles.values()]]
        for site in self.sites:
            estimates = site.models[model_index].figures
            row = [site.site_name or "", f"{site.rows:,}"]
            for key in titles:
                if key not in estimates:
                    row.append("-")
                elif estimates[key].kind == "share":
                    row.append(estimates[key].format_value())
                else:
                    row.append(str(estimates[key]))
            rows.append(row)
        return align_columns(rows)

    def _format_heterogeneity(self, model: Performance) -> Iterator[str]:
        rows = [["", "sites", "Q", "p", "I²", "τ²"]]
        for key, title in self.format_metric_titles(model.heterogeneity).items():
            result = model.heterogeneity[key]
            p_text = "< 0.001" if result.p < 0.001 else f"{result.p:.3f}"
            spread = [f"{result.i_squared:.0%}", f"{result.tau_squared:.3f}"]
            rows.append([title, str(result.site_count), f"{result.q:.1f}", p_text, *spread])
        return align_columns(rows)


def format_count_range(minimum: int, maximum: int) -> str:
    """Return an exact count if `minimum` equals `maximum`, and otherwise their range."""
    return f"{minimum:,}" if minimum == maximum else f"{minimum:,} to {maximum:,}"


def split_confusion(low: IntArray, high: IntArray) -> tuple[Cells, CellBounds | None]:
    """Return `Performance.confusion` and `Performance.confusion_bounds` for cells from `low` to `high`."""
    bounds = []
    cells = []
    for low_row, high_row in zip(low.tolist(), high.tolist(), strict=True):
        row_bounds = tuple(zip(low_row, high_row, strict=True))
        bounds.append(row_bounds)
        cells.append(tuple(minimum if minimum == maximum else None for minimum, maximum in row_bounds))
    return tuple(cells), None if np.array_equal(low, high) else tuple(bounds)


def align_columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield each of `rows` as an indented line, with its cells padded to the width of their column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "   ".join(map(str.ljust, row, widths, strict=True)).rstrip()


def _format_calibration_table(bins: Sequence[CalibrationBin]) -> Iterator[str]:
    rows = [("predicted", "observed", "rows")]
    for bin_ in bins:
        decimals = 2 if bin_.predicted < 0.01 else 1
        rows.append((f"{bin_.predicted:.{decimals}%}", f"{bin_.observed / bin_.rows:.{decimals}%}", f"{bin_.rows:,}"))
    return align_columns(rows)
