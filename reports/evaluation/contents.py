"""The listing of everything that an evaluation file contains, for `--disclosure`."""

from collections.abc import Iterator

from scipy.special import expit

from ...rules.disclosure import EVALUATION_SAFEGUARDS
from .publishing import protect_evaluation
from .results import Estimate, Evaluation, Performance, format_count_range

UNPROTECTED_FILE_RISK = (
    "This file has exact figures, from which single people's values can be solved for. Do not send it. "
    "`conjoin evaluate --combine FILE --json` prints a protected version, which holds what is listed below."
)


def list_published_contents(evaluation: Evaluation) -> dict[str, list[str]]:
    """Return, by section title, the lines that describe `evaluation` after disclosure control."""
    evaluation = protect_evaluation(evaluation)
    classes = ", ".join(map(str, evaluation.classes))
    sections = {"Rows": [f"{evaluation.format_sample_size()}; {evaluation.target} has the classes {classes}."]}
    for label, bounds in zip(evaluation.classes, evaluation.get_class_rows(), strict=True):
        sections["Rows"].append(f"Rows of class {label}: {format_count_range(*bounds)}")
    if evaluation.shared_rows is not None:
        sections["Rows"].append(f"About {evaluation.shared_rows:,} also occur in the training table.")
    for model in evaluation.models:
        sections[f"Model {model.name}"] = list(_describe_performance(model, evaluation))
    for difference in evaluation.differences:
        sections[f"{difference.model} minus {difference.minus}"] = _describe_estimates(difference.figures, evaluation)
    for site in evaluation.sites:
        for title, lines in list_published_contents(site).items():
            if title not in ("Notes", "Safeguards"):
                sections[f"{site.site_name}: {title}"] = lines
    sections["Notes"] = list(evaluation.notes)
    sections["Safeguards"] = list(map(str, EVALUATION_SAFEGUARDS))
    return {title: lines for title, lines in sections.items() if lines}


def _describe_estimates(estimates: dict[str, Estimate], evaluation: Evaluation) -> list[str]:
    return [f"{title}: {estimates[key]}" for key, title in evaluation.format_metric_titles(estimates).items()]


def _describe_performance(model: Performance, evaluation: Evaluation) -> Iterator[str]:
    yield from _describe_estimates(model.figures, evaluation)
    for title in evaluation.format_metric_titles(model.withheld).values():
        yield f"{title}: withheld"
    predictions = (*evaluation.classes, "no prediction")
    for label, row in zip(evaluation.classes, model.get_confusion_bounds().tolist(), strict=True):
        cells = (f"{name}: {format_count_range(*bounds)}" for name, bounds in zip(predictions, row, strict=True))
        yield f"Rows of class {label}, by prediction: {'; '.join(cells)}"
    for bin_ in model.calibration:
        yield f"Predicted about {bin_.predicted:.1%}: true for about {bin_.observed:,} of {bin_.rows:,} rows"
    for point in model.decision_curve.points if model.decision_curve else ():
        yield (
            f"At a risk of {100 * point.threshold:.4g}% or more: {format_count_range(*point.true_positives)} true and "
            f"{format_count_range(*point.false_positives)} false positives, net benefit {point.net_benefit}"
        )
    for outcome, histogram in zip(("positive", "other"), model.histograms or (), strict=False):
        risks = [expit((cell + 0.5) * histogram.step) for cell in histogram.cells]
        cells = [f"{count:,} near {100 * risk:.3g}%" for count, risk in zip(histogram.counts, risks, strict=True)]
        yield f"Risks of about {histogram.rows:,} {outcome} rows: {'; '.join(cells) or 'not given'}"
    if model.sources:
        yield f"Integrated from {', '.join(source.name for source in model.sources)}, with a hash of each"
