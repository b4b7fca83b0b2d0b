"""The report section that compares the sources of an integrated model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from msgspec.structs import replace

from ...rules import Decision, Label, Model
from ...rules.analysis.dependencies import select_required_values
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.runtime.scorer import Scorer
from ...rules.text.formatting import format_count
from ..charts.regions import build_outcome_map
from ..charts.synthetic_samples import SAMPLE_COUNT, SyntheticSamples, predict_class_indices
from ..effects import build_interval_table
from .blocks import Aside, Block, Cell, Heading, Omission, Section, Table
from .effects import build_disagreement_blocks, build_forest_blocks
from .maps import build_map_block

_TITLE = "Where the sites agree and differ"
_MAX_SITES = 8
_MAX_CHANGES = 30
_NO_CONSENSUS = -2


class _SiteModel:
    """The source `decision` of the model `integrated`, in terms of the features and classes of the latter."""

    def __init__(self, integrated: Model, decision: Decision) -> None:
        values = select_required_values(integrated.values, [*decision.scores, *(decision.probabilities or ())])
        self._model = Model(integrated.features, values, (replace(decision, sources=()),))
        class_codes = integrated.decision.target.codes
        self._index_map = np.array([*(class_codes[label] for label in decision.classes), -1])
        slots = self._model.program.decision_slots[0].probabilities
        self._scorer = Scorer(self._model.program, slots) if slots else None

    def predict_classes(self, samples: FloatArray) -> IntArray:
        """Return the predicted class index, or -1, for each of `samples`."""
        return self._index_map[predict_class_indices(self._model, samples)[0]]

    def compute_mean_probability(self, samples: FloatArray, class_index: int) -> float:
        """Return the mean probability of `class_index` over `samples` or, without probabilities, its frequency."""
        if self._scorer is None:
            return float((self.predict_classes(samples) == class_index).mean())
        probabilities = self._scorer.score_encoded(samples)[self._index_map[:-1] == class_index]
        return float(np.nan_to_num(probabilities).sum()) / SAMPLE_COUNT


def build_sites_section(synthetic: SyntheticSamples, axes: Sequence[str] | None) -> Section:
    """Return the comparison of the sources of `synthetic.model`. `axes` names the features of the consensus map."""
    decision = synthetic.model.decision
    blocks: list[Block] = [_build_sources_table(synthetic)]
    table = build_interval_table(synthetic.model)
    if table and table.adjusted_p_values:
        blocks += build_disagreement_blocks(table)
        blocks += build_forest_blocks(table, by_site=True)
        blocks.append(Aside(f"A diamond is for all sites, and a square for one. {table.describe_method()}"))
    if not synthetic.is_plausible:
        return Section(_TITLE, blocks)
    sites = {source.name: _SiteModel(synthetic.model, source.decision) for source in decision.sources}
    if not (table and table.is_adjusted):
        blocks += _build_effect_blocks(synthetic, dict(islice(sites.items(), _MAX_SITES)))
        if len(sites) > _MAX_SITES:
            blocks.append(Omission(f"Only the first {_MAX_SITES} of {len(sites):,} sites' models are compared."))

    def compute_consensus(samples: FloatArray) -> IntArray:
        votes = np.array([site.predict_classes(samples) for site in sites.values()])
        return np.where(np.ptp(votes, axis=0) == 0, votes[0], _NO_CONSENSUS)[None]

    def build_legend_entry(outcome: tuple[int, ...]) -> tuple[str, int]:
        (class_index,) = outcome
        if class_index == _NO_CONSENSUS:
            return "the sites differ", -1
        label = None if class_index < 0 else decision.classes[class_index]
        colour_index = len(decision.classes) if class_index < 0 else class_index
        return f"at all sites, {synthetic.formatter.format_prediction(decision.target, label)}", colour_index

    chart = build_outcome_map(synthetic, axes, compute_consensus, build_legend_entry)
    if chart:
        blocks += [Heading("Where their predictions agree"), build_map_block(chart, synthetic.formatter, axes)]
    return Section(_TITLE, blocks)


def _build_sources_table(synthetic: SyntheticSamples) -> Table:
    decision = synthetic.model.decision
    rows = []
    for source in decision.sources:
        class_counts = Counter[Label]()
        for site in source.decision.sites:
            class_counts.update(dict(zip(site.classes, site.class_counts, strict=True)))
        row_count = class_counts.total()
        if row_count:
            statistics = [f"{row_count:,}", *(f"{class_counts[label] / row_count:.0%}" for label in decision.classes)]
        else:
            statistics = ["unknown"] * (len(decision.classes) + 1)
        rows.append([f"{source.name} ({source.decision.method})", f"{source.weight:.0%}", *statistics])
    formatter = synthetic.formatter
    target_name = formatter.format_name(decision.target)
    class_headers = [f"{target_name}: {formatter.format_value(decision.target, label)}" for label in decision.classes]
    return Table(["site", "weight", "rows", *class_headers], rows, numeric=True)


def _build_effect_blocks(synthetic: SyntheticSamples, sites: dict[str, _SiteModel]) -> Iterator[Block]:
    """Yield a table of the effect of each typical feature change on the last class, at each of `sites`."""
    decision = synthetic.model.decision
    changes = _compute_effects(synthetic, list(sites.values()), len(decision.classes) - 1)
    if not changes:
        return
    target_name = synthetic.formatter.format_name(decision.target)
    class_name = synthetic.formatter.format_value(decision.target, decision.classes[-1])
    yield Heading("What each feature does in each site's model")
    yield Aside(
        f"By how many percentage points the probability that {target_name} is {class_name} moves at each site, on "
        f"average over {SAMPLE_COUNT} made-up cases. A dash means that the site's model ignores the change. "
        "These numbers have no intervals, so a difference between them may be chance."
    )
    rows = []
    for text, effects in changes[:_MAX_CHANGES]:
        rows.append([text, *map(_build_effect_cell, effects)])
    yield Table(["change", *sites], rows, numeric=True)
    if len(changes) > _MAX_CHANGES:
        yield Omission(f"The sites are not compared on {format_count(len(changes) - _MAX_CHANGES, 'smaller change')}.")


def _compute_effects(
    synthetic: SyntheticSamples, sites: list[_SiteModel], class_index: int
) -> list[tuple[str, FloatArray]]:
    """Return the text of each change that affects `class_index`, and its effect at each of `sites`, largest first."""
    changes = []
    for feature_index in synthetic.candidate_features:
        samples = synthetic.samples.copy()
        for change in synthetic.iter_changes(feature_index):
            samples[feature_index] = change.start
            before = [site.compute_mean_probability(samples, class_index) for site in sites]
            samples[feature_index] = change.end
            after = [site.compute_mean_probability(samples, class_index) for site in sites]
            if after != before:
                changes.append((change.text, np.subtract(after, before)))
    return sorted(changes, key=lambda change: -np.abs(change[1]).max())


def _build_effect_cell(effect: float) -> Cell:
    text = f"{100 * effect:+.1f}" if effect else "\N{EN DASH}"
    return Cell(text, shade=min(abs(effect) * 2, 1.0))
