"""The statistics and notes of `find_exceptions`, on the searched or the held-out rows."""

import math
from collections.abc import Sequence

import numpy as np

from ...rules import AllOf, Model
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.disclosure import MIN_PEOPLE, Note, select_groups, select_note_texts
from ...rules.text.formatting import ConditionFormatter
from ..design_effects import compute_design_effect
from .calibration import ClassCalibration
from .corrections import compute_log_loss
from .discovery import DiscoveredException, LabelledRows
from .findings import CountedRule, Finding, Findings, format_rate
from .general import AddedException, GeneralRule
from .rates import RateDeviation, calibrate_classes, find_miscalibrated_classes
from .search import evaluate_condition
from .settings import Settings
from .significance import compute_log_enrichment_p


class FindingsBuilder:
    """Collects the findings about `model`, with statistics on `rows`, for which it predicts `risks`.

    `held_out_test_count` is the number of findings if `rows` were held out, and otherwise None.
    """

    def __init__(
        self,
        model: Model,
        rows: LabelledRows,
        risks: FloatArray | None,
        settings: Settings,
        held_out_test_count: int | None,
    ) -> None:
        self._model = model
        self._rows = rows
        self._risks = risks
        self._settings = settings
        self._held_out_test_count = held_out_test_count
        self._formatter = ConditionFormatter(model.features)
        self._findings: list[Finding] = []
        self._remaining = np.ones(len(rows.labels), np.bool_)

    def add_finding(
        self, discovery: DiscoveredException | RateDeviation, addition: AddedException, recurrence: int
    ) -> None:
        """Add the finding for `discovery`, on the rows that no earlier finding covers."""
        rows = self._rows
        label = discovery.label
        general_mask = np.isin(rows.parts, addition.general.parts)
        reference_mask = evaluate_condition(AllOf(addition.conditions), self._model.features, rows.matrix)
        population = general_mask & self._remaining
        exception_mask = population & reference_mask
        self._remaining &= ~exception_mask
        p_value = math.exp(discovery.log_p)
        if self._held_out_test_count is not None:
            log_p = self._compute_held_out_log_p(discovery, exception_mask, population)
            p_value = min(math.exp(log_p) * self._held_out_test_count, 1.0)

        conclusion = self._format_prediction(label)
        if isinstance(discovery, RateDeviation):
            general_text = f"The model gives the probability that {self._format_outcome(label)}."
            conclusion = f"the rate is {'higher' if discovery.direction > 0 else 'lower'} than predicted"
        else:
            general_text = f"If {addition.general.premise}, then {self._format_prediction(addition.general.label)}."
        conditions = self._formatter.format_conditions(addition.conditions)
        finding = Finding(
            self._count_rule(general_mask, addition.general.label, general_text),
            self._count_rule(exception_mask, label, f"unless {conditions}: then {conclusion}"),
            self._count_rule(reference_mask, label, f"If {conditions}, then {conclusion}."),
            addition.conditions,
            p_value,
            recurrence,
            self._settings.fold_count,
            self._held_out_test_count is not None,
            "rate" if isinstance(discovery, RateDeviation) else "class",
        )
        self._findings.append(finding)

    def build_findings(self, repaired: Model, rules: Sequence[GeneralRule]) -> Findings:
        """Return the findings so far, with the `repaired` model and notes on the remaining rows of `rules`."""
        rows = self._rows
        calibration_notes = self._describe_miscalibration()
        notes = (*calibration_notes, *_describe_failing_rules(self._model, rules, rows, self._remaining))
        errors_before = errors_after = _count_errors(self._model, rows)
        log_loss_before = log_loss_after = None
        if self._risks is not None:
            log_loss_before = log_loss_after = compute_log_loss(self._risks, rows.labels)
        if self._findings:
            errors_after = _count_errors(repaired, rows)
            if self._risks is not None:
                log_loss_after = compute_log_loss(repaired.probability_scorer.score_encoded(rows.matrix), rows.labels)
        return Findings(
            tuple(self._findings),
            repaired,
            self._held_out_test_count is not None,
            len(rows.labels),
            errors_before,
            errors_after,
            select_note_texts(notes, public=False),
            public_notes=select_note_texts(notes, public=True),
            log_loss_before=log_loss_before,
            log_loss_after=log_loss_after,
            miscalibrated=bool(calibration_notes),
        )

    def _compute_held_out_log_p(
        self, discovery: DiscoveredException | RateDeviation, mask: BoolArray, population: BoolArray
    ) -> float:
        """Return the unadjusted log p-value of `discovery`, which covers `mask` of the rows in `population`."""
        is_hit = self._rows.labels == discovery.label
        groups = self._rows.groups
        if isinstance(discovery, DiscoveredException):
            return compute_log_enrichment_p(mask[population], is_hit[population], select_groups(groups, population))
        if self._risks is None:
            return 0.0
        calibration = ClassCalibration(self._risks[discovery.label], is_hit, groups)
        return calibration.compute_subgroup_log_p(mask, population, discovery.direction)

    def _count_rule(self, mask: BoolArray, label: int, text: str) -> CountedRule:
        """Return the counts of the rule `text`, which covers `mask` and is about the class `label`."""
        classes = self._model.classes
        labels = self._rows.labels.compress(mask)
        counts = np.bincount(labels, minlength=len(classes)).tolist()
        by_class = dict(zip(classes, counts, strict=False))
        design_effect = compute_design_effect(labels == label, select_groups(self._rows.groups, mask))
        predicted = None
        if self._risks is not None and len(labels):
            predicted = float(self._risks[label].compress(mask).mean())
        return CountedRule(
            text, classes[label], sum(counts), counts[label], by_class, len(mask), design_effect, predicted
        )

    def _describe_miscalibration(self) -> list[Note]:
        """Return a note for each class whose probabilities are wrong overall on the remaining rows."""
        if self._risks is None:
            return []
        calibrations = calibrate_classes(self._risks, self._rows)
        miscalibrations = find_miscalibrated_classes(calibrations, self._remaining, self._settings.significance)
        scope = "outside the exceptions" if self._findings else "overall"
        advice = "Recalibrate the model to correct that."
        notes = []
        for label, (predicted, observed, slope) in miscalibrations.items():
            opening = f"The probability that {self._format_outcome(label)} is miscalibrated {scope}"
            exact = f"observed {format_rate(observed)}, predicted {format_rate(predicted)}"
            public = f"it is too {'low' if observed > predicted else 'high'}"
            if slope is not None:
                public = f"it varies too {'little' if slope > 1 else 'much'} between cases"
                exact += f", and {public} (calibration slope {slope:.2f})"
            notes.append(Note(f"{opening}: {exact}. {advice}", f"{opening}: {public}. {advice}"))
        return notes

    def _format_outcome(self, label: int) -> str:
        target = self._model.decision.target
        return f"{target.name} is {self._formatter.format_value(target, self._model.classes[label])}"

    def _format_prediction(self, label: int) -> str:
        return self._formatter.format_prediction(self._model.decision.target, self._model.classes[label])


def _count_errors(model: Model, rows: LabelledRows) -> int:
    return int((model.class_scorer.score_encoded(rows.matrix)[0] != rows.labels).sum())


def _describe_failing_rules(
    model: Model, rules: Sequence[GeneralRule], rows: LabelledRows, remaining: BoolArray
) -> tuple[Note, ...]:
    """Return a note for each of `rules` that is mostly wrong on its `remaining` rows, which no exception can fix."""
    notes = []
    for rule in rules:
        if len(rule.parts) != 1:
            continue
        mask = remaining & (rows.parts == rule.parts[0])
        labels = rows.labels[mask]
        counts = np.bincount(labels, minlength=len(model.classes))
        totals = np.bincount(labels, rows.weights[mask], len(model.classes))
        design_effect = compute_design_effect(labels == rule.label, select_groups(rows.groups, mask))
        standard_error = math.sqrt(design_effect * (totals.max() + totals[rule.label]))
        if counts.max() >= MIN_PEOPLE and totals.max() - totals[rule.label] > 2 * standard_error:
            opening = f"Where {rule.premise}, the model is"
            exact = f"right for only {counts[rule.label]:,} of {counts.sum():,}"
            ending = "rows that no exception takes. Learn the model again to correct that."
            notes.append(Note(f"{opening} {exact} {ending}", f"{opening} mostly wrong on the {ending}"))
    return tuple(notes)
