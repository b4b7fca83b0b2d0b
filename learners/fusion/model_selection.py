"""Fusing the scores for one class: one evolution run per fold, and a held-out comparison with the baselines."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np
from numpy.random import Generator

from ...rules import Label
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import Groups, find_dominant_value, select_groups, select_usable_rows, winsorize
from ..ranking import Z95, Area, compute_roc_curve
from .assembly import assemble_formulas
from .baselines import build_baselines
from .budget import TimeBudget
from .evolution import ALL_OPERATORS, PIECEWISE_LINEAR, EvolutionRun, FitnessEvaluator, Program
from .formulas import Formula, FormulaEvaluator, build_weighted_sum, count_nodes, from_genes, is_linear
from .inputs import calibrate_scores
from .results import FrontPoint, Fusion, Method, ValidationResult
from .sampling import sample_rows
from .settings import Settings
from .validation import FoldEvaluator, FoldResult

MAX_ROWS = 40_000
"""The maximum size of the sample on which weights are fitted and methods are compared."""
MAX_SEARCH_ROWS = 8_000


class _FoldFit:
    """The normalization, baselines and evolution run that are fitted on one set of training rows."""

    def __init__(
        self, scores: FloatArray, positive: BoolArray, settings: Settings, random: Generator, groups: Groups
    ) -> None:
        scores = np.array([winsorize(values, groups) for values in scores])
        self._groups = groups
        self._max_size = settings.max_size
        self.positive = positive
        self.evaluator = FormulaEvaluator(scores)
        is_nonlinear = not settings.piecewise_linear
        rows = sample_rows(positive, MAX_SEARCH_ROWS, random)
        self._calibrations = calibrate_scores(
            scores[:, rows], positive[rows], is_nonlinear, select_groups(groups, rows)
        )
        self.inputs = [calibration.best for calibration in self._calibrations]
        self.baselines = build_baselines(self._calibrations, self.evaluator, positive, settings.max_fpr, is_nonlinear)
        input_values = self.evaluator.evaluate_formulas(self.inputs)
        fitness_evaluator = FitnessEvaluator(input_values[:, rows], positive[rows], settings.max_fpr)
        operators = ALL_OPERATORS if is_nonlinear else PIECEWISE_LINEAR
        self.run = EvolutionRun(fitness_evaluator, settings.population, operators, random)

    def build_formulas(self, subtrees: Sequence[Program]) -> list[Formula]:
        """Return formulas of `subtrees` within the size limit, from the largest to the best single classifier."""
        terms = [from_genes(subtree, self.inputs) for subtree in subtrees]
        formulas = assemble_formulas(self._calibrations, terms, self.evaluator, self.positive, self._groups)
        formulas.append(self.baselines[Method.BEST_SINGLE])
        return [formula for formula in formulas if count_nodes(formula) <= self._max_size]


class ModelSelection:
    """Selects a fusion of `scores`, of shape (classifier_count, row_count), by cross-validation over `folds`."""

    def __init__(
        self,
        scores: FloatArray,
        positive: BoolArray,
        folds: IntArray,
        settings: Settings,
        random: Generator,
        pool: Executor,
        groups: Groups = None,
    ) -> None:
        self._settings = settings
        self._pool = pool
        self._prevalence = float(positive.mean())
        rows = sample_rows(positive, MAX_ROWS, random)
        self._scores = scores[:, rows]
        self._positive = positive[rows]
        self._groups = select_groups(groups, rows)
        _suppress_identifying_scores(self._scores, self._positive.astype(np.intp), self._groups)
        self._test_masks = [folds[rows] == fold for fold in np.unique(folds[rows])]
        training_masks = [*(~mask for mask in self._test_masks), np.ones(len(rows), bool)]
        *self._fold_fits, self._final_fit = pool.map(self._fit_fold, training_masks, random.spawn(len(training_masks)))
        self._generation_count = 0

    def run_search(self, budget: TimeBudget, on_generation: Callable[[], None]) -> None:
        """Advance all runs in lockstep until done or `budget` is exhausted, calling `on_generation` at each step."""
        while self._generation_count < self._settings.generations and not budget.is_exhausted:
            list(self._pool.map(lambda fit: fit.run.advance_generation(), self._fold_fits))
            self._generation_count += 1
            on_generation()

    def build_result(self, label: Label, display: str, names: tuple[str, ...]) -> Fusion:
        """Return the fusion for the class `label`, shown as `display`, of the classifiers `names`."""
        max_fpr = self._settings.max_fpr
        fold_subtrees = [fit.run.collect_subtrees() for fit in self._fold_fits]
        all_subtrees = list(dict.fromkeys(subtree for subtrees in fold_subtrees for subtree in subtrees))
        validator = FoldEvaluator(self._scores, self._positive, self._test_masks, max_fpr, self._groups)
        final_formulas, *fold_formulas = self._assemble_formulas(validator, [all_subtrees, *fold_subtrees])
        results = self._validate_methods(validator, final_formulas[0], _select_by_size(fold_formulas, math.inf))

        front: list[FrontPoint] = []
        for formula in sorted(final_formulas, key=count_nodes):
            size = count_nodes(formula)
            if formula is final_formulas[0]:
                area = results[0].auc
            else:
                area = validator.compute_area(_select_by_size(fold_formulas, size))
            if not front or (area > front[-1].auc and size > front[-1].size):
                front.append(FrontPoint(size, area, self._correct_prevalence(formula), names))

        hulls = tuple(
            compute_roc_curve(self._positive, self._final_fit.evaluator(score)).hull()
            for score in self._final_fit.inputs
        )
        chosen = _choose_method(results, self._settings.max_size)
        return Fusion(
            label, display, names, chosen, tuple(results), tuple(front), hulls, max_fpr, self._generation_count
        )

    def _fit_fold(self, mask: BoolArray, random: Generator) -> _FoldFit:
        groups = select_groups(self._groups, mask)
        return _FoldFit(self._scores[:, mask], self._positive[mask], self._settings, random, groups)

    def _assemble_formulas(
        self, validator: FoldEvaluator, subtrees: Sequence[Sequence[Program]]
    ) -> list[list[Formula]]:
        """Return the formulas of the final fit and of each fold, with their `subtrees` only if those clearly help."""
        fits = [self._final_fit, *self._fold_fits]
        evolved_formulas = list(self._pool.map(_FoldFit.build_formulas, fits, subtrees))
        if is_linear(evolved_formulas[0][0]):
            return evolved_formulas
        linear_formulas = list(self._pool.map(lambda fit: fit.build_formulas(()), fits))
        evolved = validator.evaluate_formulas(_select_by_size(evolved_formulas[1:], math.inf))
        linear = validator.evaluate_formulas(_select_by_size(linear_formulas[1:], math.inf))
        lead = evolved.curve.area(self._settings.max_fpr) - linear.curve.area(self._settings.max_fpr)
        return evolved_formulas if lead > evolved.compute_standard_error(baseline=linear) + 1e-9 else linear_formulas

    def _validate_methods(
        self, validator: FoldEvaluator, final_formula: Formula, fold_formulas: Sequence[Formula]
    ) -> list[ValidationResult]:
        """Return the held-out results of the evolved `fold_formulas`, then of each baseline, then of the MRROC."""
        evolved = validator.evaluate_formulas(fold_formulas)
        results = [self._summarize_method(Method.EVOLVED, final_formula, evolved, evolved)]
        for method, formula in self._final_fit.baselines.items():
            fold_result = validator.evaluate_formulas([fit.baselines[method] for fit in self._fold_fits])
            results.append(self._summarize_method(method, formula, fold_result, evolved))
        training_sets = [
            (fit.inputs, fit.evaluator.evaluate_formulas(fit.inputs), fit.positive) for fit in self._fold_fits
        ]
        results.append(self._summarize_method(Method.MRROC, None, validator.evaluate_mrroc(training_sets), evolved))
        return results

    def _summarize_method(
        self, method: Method, formula: Formula | None, result: FoldResult, evolved: FoldResult
    ) -> ValidationResult:
        area = Area(result.curve.area(self._settings.max_fpr), result.compute_standard_error())
        margin = Z95 * result.compute_standard_error(baseline=evolved)
        if formula is not None:
            formula = self._correct_prevalence(formula)
        return ValidationResult(method, area.value, area.interval, margin, formula, result.curve, self._prevalence)

    def _correct_prevalence(self, formula: Formula) -> Formula:
        """Return `formula` with its log-odds shifted from the sample's prevalence to that of all rows."""
        sample_prevalence = float(self._positive.mean())
        odds_ratio = self._prevalence / (1 - self._prevalence) * (1 - sample_prevalence) / sample_prevalence
        return build_weighted_sum([(1.0, formula)], math.log(odds_ratio))


def _suppress_identifying_scores(scores: FloatArray, labels: IntArray, groups: Groups) -> None:
    """Overwrite, in place, those `scores` of too few people that a scale or a weight would disclose."""
    for values in scores:
        usable = select_usable_rows(~np.isnan(values), labels, groups)
        values[~usable] = np.nan
        if not usable.any():
            continue
        dominant_value = find_dominant_value(values[usable], select_groups(groups, usable))
        if dominant_value is not None:
            values[usable] = dominant_value


def _select_by_size(fold_formulas: Sequence[Sequence[Formula]], max_size: float) -> list[Formula]:
    """Return the first formula of at most `max_size` for each fold in `fold_formulas`."""
    return [next(formula for formula in formulas if count_nodes(formula) <= max_size) for formulas in fold_formulas]


def _choose_method(results: Sequence[ValidationResult], max_size: float) -> ValidationResult:
    """Return the one of `results` to use, within `max_size`. The first is the evolved one.

    That is the best baseline that beats it or else the simplest formula that is within a paired standard error of it.
    """
    evolved = results[0]
    winners = []
    ties = [evolved]
    for result in results[1:]:
        if result.formula is None or count_nodes(result.formula) > max_size:
            continue
        lead = result.auc - evolved.auc
        standard_error = result.margin / Z95
        # A fitted or selected baseline may lead by chance, so its lead must be significant.
        required_lead = standard_error if result.kind is Method.SUM else result.margin
        if lead > required_lead + 1e-9:
            winners.append(result)
        elif (
            lead >= -standard_error - 1e-9
            and result.complexity < evolved.complexity
            or result.kind is Method.SUM
            and lead >= 0
            and result.complexity == evolved.complexity
        ):
            ties.append(result)
    if winners:
        return min(winners, key=lambda result: (-round(result.auc, 9), result.complexity))
    return min(ties, key=lambda result: (result.complexity, -result.auc))
