"""Building the fused model: its probabilities and its decision threshold."""

import math
from collections.abc import Sequence

import numpy as np

from ...rules import Cut, Decision, Feature, Largest, Model, Ref
from ...rules.analysis.dependencies import select_required_values
from ...rules.builder import add_link
from ...rules.common.arrays import FloatArray
from ...rules.common.floats import compute_logistic
from ...rules.disclosure import MIN_PEOPLE
from ..thresholds import find_shortest_between
from .results import Fusion
from .scores import Scores
from .values import FormulaValueBuilder

METHOD = "fusion of classifiers"


def build_fused_model(
    scores: Scores,
    columns: Sequence[int],
    fusions: Sequence[Fusion],
    target: Feature,
    threshold: float | None,
    notes: Sequence[str],
) -> tuple[Model, list[Ref]]:
    """Return the model of `fusions`, and a reference to the log-odds of each.

    `columns` has the index of each classifier in `scores`. `threshold` applies to the positive class's probability.
    """
    builder = FormulaValueBuilder(scores.values)
    log_odds = []
    for fusion, refs in zip(fusions, scores.refs, strict=True):
        refs_by_column = dict(zip(columns, refs, strict=True))
        log_odds.append(builder.add_formula(fusion.formula, refs_by_column, f"log-odds of {fusion.label}"))
    if len(fusions) > 1:
        choice = Largest(tuple(log_odds))
        probabilities = builder.add_probabilities(log_odds)
    else:
        positive_index = target.codes[fusions[0].label]
        negative, positive = add_link(builder.values, log_odds)
        probabilities = (negative, positive) if positive_index else (positive, negative)
        if threshold is None:
            choice = Cut(log_odds[0], 0.0, not positive_index, positive_index)
        else:
            choice = Cut(positive, threshold, True, positive_index)
    decision = Decision(
        target,
        choice,
        probabilities,
        threshold,
        METHOD,
        imported=any(source.imported for source in scores.decisions),
        mimics=tuple(mimicry for source in scores.decisions for mimicry in source.mimics),
        notes=(*notes, *(fusion.verdict for fusion in fusions)),
        formulas=tuple(fusion.text for fusion in fusions),
    )
    values = select_required_values(builder.values, [*decision.scores, *probabilities])
    return Model(scores.features, values, (decision,)), log_odds


def compute_rate_threshold(negative_log_odds: FloatArray, rate: float) -> float:
    """Return a probability with few digits that at most the proportion `rate` of `negative_log_odds` reach.

    It lies strictly above the highest negative that is below it, so that it does not disclose that row's score.
    """
    margins = np.sort(negative_log_odds).clip(-30.0, 30.0)
    margin = float(margins[-1 - math.floor(rate * len(margins))])
    higher_margins = margins[margins > margin]
    if len(higher_margins):
        next_margin = float(higher_margins[0])
    else:
        # There is no gap above all negatives, so the range of the highest few is used as its width.
        next_margin = margin + max(margin - float(margins[-MIN_PEOPLE:][0]), 0.01)
    probability = compute_logistic(margin)
    threshold = float(find_shortest_between(probability, compute_logistic(next_margin))[0])
    return max(threshold, math.nextafter(probability, 1.0))
