"""Notes on features that are missing far more often than in training, with versions that may be sent."""

import numpy as np

from ..rules import Model
from ..rules.common.arrays import FloatArray
from ..rules.disclosure import MIN_PEOPLE, Groups, Note, round_count
from .summaries import report_unusual_missing_rates


def collect_missing_rate_notes(model: Model, encoded: FloatArray, groups: Groups) -> list[Note]:
    """Return `report_unusual_missing_rates` for the `encoded` rows. Public texts are based on rounded counts."""
    names = [feature.name for feature in model.features]
    missing_counts = dict(zip(names, np.isnan(encoded).sum(axis=1).tolist(), strict=True))
    row_count = encoded.shape[1]
    person_count = row_count if groups is None else int(groups.max()) + 1
    notes = [Note(text, None) for text in report_unusual_missing_rates(model, missing_counts, row_count)]
    if notes and person_count >= MIN_PEOPLE:
        rows_per_person = row_count / person_count
        rounded = {name: round_count(count, row_count, rows_per_person) for name, count in missing_counts.items()}
        notes += [Note(None, text) for text in report_unusual_missing_rates(model, rounded, row_count)]
    return notes
