"""Reading, validation and writing of evaluation files."""

import msgspec

from ...rules import ConjoinError
from ...rules.common.files import FilePath, open_atomic_writer, read_text
from ...rules.common.versioned_json import JsonFormat
from .histograms import PUBLISHED_STEP
from .publishing import protect_evaluation
from .results import FORMAT, VERSION, Estimate, Evaluation, Histogram, Performance

_MAX_CELL = 10_000
_JSON_FORMAT = JsonFormat(FORMAT, VERSION, "an evaluation", "`conjoin evaluate --json`")


def read_evaluation(path: FilePath) -> Evaluation:
    """Read the evaluation at `path`, as written by `save_evaluation` or `conjoin evaluate --json`."""
    evaluation = _JSON_FORMAT.decode(read_text(path), Evaluation, path)
    if not _is_consistent(evaluation):
        raise ConjoinError(f"{path}: invalid evaluation file: its counts do not add up. Get a new copy from its site.")
    return evaluation


def save_evaluation(evaluation: Evaluation, path: FilePath) -> None:
    """Write `evaluation` to `path` after disclosure control, as `conjoin evaluate --json` prints it."""
    encoded = msgspec.json.encode(protect_evaluation(evaluation))
    with open_atomic_writer(path) as stream:
        stream.write(msgspec.json.format(encoded) + b"\n")


def is_evaluation_file(path: FilePath) -> bool:
    """Return whether the file at `path` declares the evaluation format."""
    try:
        return _JSON_FORMAT.matches(read_text(path))
    except ConjoinError:
        return False


def _is_consistent(evaluation: Evaluation) -> bool:
    models = evaluation.models
    person_count = evaluation.rows if evaluation.people is None else evaluation.people
    estimates = [estimate for result in (*models, *evaluation.differences) for estimate in result.figures.values()]
    return (
        len(models) > 0
        and len(evaluation.differences) == len(models) * (len(models) - 1) // 2
        and 0 < person_count <= evaluation.rows
        and evaluation.positive in (None, *evaluation.classes)
        and set(evaluation.unknown_classes) <= set(evaluation.classes)
        and len(evaluation.class_people or evaluation.classes) == len(evaluation.classes)
        and all(_is_confusion_consistent(model, evaluation) for model in models)
        and all(bin_.rows > 0 and 0 <= bin_.observed <= bin_.rows for model in models for bin_ in model.calibration)
        and all(map(_is_estimate_consistent, estimates))
        and len(evaluation.get_class_rows()) == len(evaluation.classes)
        and all(0 <= minimum <= maximum for minimum, maximum in evaluation.get_class_rows())
        and all(_is_histogram_consistent(histogram) for model in models for histogram in model.histograms or ())
        and all(map(_is_decision_curve_consistent, models))
        and all(len(site.models) == len(models) and not site.sites for site in evaluation.sites)
        and all(site.protected == evaluation.protected and _is_consistent(site) for site in evaluation.sites)
    )


def _is_confusion_consistent(model: Performance, evaluation: Evaluation) -> bool:
    class_count = len(evaluation.classes)
    for matrix in (model.confusion, model.confusion_bounds, model.confusion_people):
        if matrix is not None and [len(row) for row in matrix] != [class_count + 1] * class_count:
            return False
    has_withheld_cells = any(None in row for row in model.confusion)
    if has_withheld_cells and not (evaluation.protected and model.confusion_bounds):
        return False
    minimum, maximum = model.get_confusion_bounds().sum(axis=(0, 1))
    return minimum <= evaluation.rows <= maximum


def _is_histogram_consistent(histogram: Histogram) -> bool:
    return (
        0 < histogram.step <= PUBLISHED_STEP
        and len(histogram.cells) == len(histogram.counts)
        and list(histogram.cells) == sorted(histogram.cells)
        and all(abs(cell) <= _MAX_CELL for cell in histogram.cells)
        and all(count > 0 for count in histogram.counts)
        and sum(histogram.counts) <= histogram.rows
    )


def _is_decision_curve_consistent(model: Performance) -> bool:
    curve = model.decision_curve
    if curve is None:
        return True
    return curve.rows > 0 and 0 <= curve.events <= curve.rows and all(0 < point.threshold < 1 for point in curve.points)


def _is_estimate_consistent(estimate: Estimate) -> bool:
    if not (estimate.weight > 0 and estimate.design_effect > 0):
        return False
    if estimate.kind == "share" and not 0 <= estimate.value <= 1 <= estimate.weight:
        return False
    if estimate.discordant and (min(estimate.discordant) < 0 or sum(estimate.discordant) > estimate.weight):
        return False
    minimum, maximum = estimate.count_bounds or (0, 0)
    lower_limit = 0 if estimate.kind == "share" else -estimate.weight
    return lower_limit <= minimum <= maximum <= estimate.weight
