"""Recognition of evaluations in which each site tested a model that was integrated from the other sites."""

import hashlib
from collections.abc import Sequence

import msgspec

from ...rules import ConjoinError, Model
from ...rules.text.formatting import format_list
from .results import Evaluation, Performance, SourceIdentity


def identify_sources(model: Model) -> tuple[SourceIdentity, ...]:
    """Return the identities of the models that `model` was integrated from. They do not depend on the other sources."""
    identities = []
    for source in model.decision.sources:
        statistics = [(site.classes, site.class_counts, site.features) for site in source.decision.sites]
        encoded = msgspec.json.encode([source.decision.method, statistics or source.name], order="sorted")
        identities.append(SourceIdentity(source.name, hashlib.sha256(encoded).hexdigest()[:16]))
    return tuple(identities)


def is_same_model(performances: Sequence[Performance]) -> bool:
    """Return whether all `performances` are of one model file."""
    return len({performance.fingerprint for performance in performances}) == 1


def validate_leave_one_out(sites: Sequence[Evaluation], model_index: int) -> None:
    """Raise `ConjoinError` unless each of `sites` has, at `model_index`, a model without a source of its own."""
    performances = [site.models[model_index] for site in sites]
    fingerprint_sets = [{source.fingerprint for source in performance.sources} for performance in performances]
    all_fingerprints = set().union(*fingerprint_sets)
    first = performances[0]
    for site, performance, fingerprints in zip(sites, performances, fingerprint_sets, strict=True):
        is_related = fingerprints & fingerprint_sets[0] and performance.integration_method == first.integration_method
        if not is_related and performance.fingerprint != first.fingerprint:
            raise ConjoinError(
                f"{sites[0].site_name} and {site.site_name} evaluated different models. Each site must evaluate the "
                "same files in the same order, or its own file from `conjoin integrate --leave-one-out`."
            )
    site_by_omitted_source: dict[str, str | None] = {}
    for site, performance, fingerprints in zip(sites, performances, fingerprint_sets, strict=True):
        source_names = [source.name for source in performance.sources]
        if performance.origin == "training" or fingerprints == all_fingerprints or site.site_name in source_names:
            raise ConjoinError(
                f"The sites evaluated different models, but not with each site left out: {site.site_name} evaluated "
                f"{performance.name}, which is made from {format_list(source_names)} and so contains that site. Each "
                "site must evaluate the file without itself, or all the same file."
            )
        for fingerprint in all_fingerprints - fingerprints:
            other_name = site_by_omitted_source.setdefault(fingerprint, site.site_name)
            if other_name != site.site_name:
                raise ConjoinError(
                    f"{other_name} and {site.site_name} evaluated models that leave out the same site, so one of "
                    "them evaluated a model that contains its own. Each site must evaluate the file without itself."
                )
