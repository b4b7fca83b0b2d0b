"""The migration from format version 1, which release 0.1.0 wrote."""

from itertools import groupby
from typing import Literal

from msgspec.structs import replace

from ..common.record import Record
from ..features import with_source_spelling
from ..model import Model
from ..model_data import ModelData
from ..outputs import Decision
from ..runtime.precision import attach_scalings
from ..site_statistics import Site
from ..validation import MalformedModelError

# Version 1 identified these kinds of decision only by their `method` text.
_INTEGRATION_METHODS = {"integrated model": "auto", "average of models": "average"}
_FUSION_METHODS = ("fusion of classifiers", "fusion of classifiers with exceptions")
_MAX_SHARE_RATIO = 1.1
"""`Site.shares` have two digits, so a smaller ratio to the unweighted proportion may be rounding."""


class ModelV1(ModelData, frozen=True):
    float32: tuple[dict[str, tuple[tuple[float, float], ...]], ...] = ()
    """For each scaler, the bound pairs of its features. Version 2 stores them in `Feature.float32`."""


class ModelFileV1(Record, frozen=True):
    format: Literal["conjoin-model"]
    version: Literal[1]
    model: ModelV1


def migrate_from_v1(stored: ModelV1) -> Model:
    """Return the model `stored`, with the fields that version 1 left implicit or stored elsewhere."""
    features = stored.features
    if stored.float32:
        unknown_names = set().union(*stored.float32) - {feature.name for feature in features}
        if unknown_names:
            raise MalformedModelError(f"float32 names the unknown feature {min(unknown_names)!r}")
        features = attach_scalings(features, stored.float32)
    if any(decision.imported for decision in stored.decisions):
        features = with_source_spelling(features)
    decisions = tuple(map(_migrate_decision, stored.decisions))
    return Model(features, stored.values, decisions, stored.tuples)


def _migrate_decision(decision: Decision) -> Decision:
    """Return `decision` with `integration_method` and `formulas`, which version 1 stored only as text."""
    sources = tuple(replace(source, decision=_migrate_decision(source.decision)) for source in decision.sources)
    if sources:
        decision = replace(decision, sources=sources, integration_method=_INTEGRATION_METHODS.get(decision.method))
    # `integrate` undid the weights of its sources, unless it averaged them.
    if decision.integration_method != "auto" and any(map(_is_reweighted, decision.sites)):
        decision = replace(decision, reweighted_by=("class_weight or sample_weight",))
    if decision.method not in _FUSION_METHODS and not any(source.decision.formulas for source in sources):
        return decision
    # Each line of a formula was one note, without a final period.
    notes: list[str] = []
    formulas: list[str] = []
    for is_sentence, lines in groupby(decision.notes, lambda note: note.endswith(".")):
        if is_sentence:
            notes.extend(lines)
        else:
            formulas.append("\n".join(lines))
    return replace(decision, notes=tuple(notes), formulas=tuple(formulas))


def _is_reweighted(site: Site) -> bool:
    """Return whether the weights at `site` changed the class proportions."""
    row_count = sum(site.class_counts)
    shares = zip(site.shares or (), site.class_counts, strict=False)
    return any(share * row_count > _MAX_SHARE_RATIO * count for share, count in shares)
