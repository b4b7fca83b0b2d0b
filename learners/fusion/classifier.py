"""The scikit-learn estimator for classifier fusion."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.random import Generator
from scipy.special import logit
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from ...formats.tables import get_frame_dictionary
from ...rules import ConjoinError, Cut, Label
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.common.errors import suggest_name
from ...rules.disclosure import MIN_PEOPLE, count_people_by_code
from ...rules.labels import get_class_index
from ...rules.runtime.rows import Rows
from ...rules.text.description import list_caveats
from ...rules.text.formatting import ConditionFormatter
from ..base import RulesClassifier
from ..decisions import DecisionOptions, compute_cost_threshold
from ..parameters import check_number
from ..training import TrainingData
from .budget import TimeBudget
from .decision import build_fused_model, compute_rate_threshold
from .formulas import FormulaEvaluator
from .members import build_default_members, parse_members
from .model_selection import ModelSelection
from .results import Fusion
from .sampling import assign_folds
from .score_sources import ClassifierSource, ColumnSource
from .scores import Scores
from .settings import validate_settings

type Progress = Callable[[str, int, int], None]
"""Called with the name of the stage, its completed steps and its total steps."""


class GeneticFusionClassifier(RulesClassifier):
    """Combines classifiers by a short evolved formula, or by a baseline if that ranks held-out rows better.

    Args:
        estimators: None if X holds the classifiers' scores. Or a list of classifiers or Conjoin models, each alone or
            as (name, classifier): a fitted one is used as it is, and any other is fitted out of fold. Or "auto", to
            build trees and logistic regressions on subsets of the features.
        positive: Of two classes, the one to detect. By default 1 or True, and of other labels the rarer.
        max_fpr: Evaluate by the partial AUC up to this false positive rate, for early enrichment.
        false_positive_rate: Predict the positive class so that at most this proportion of negatives get it.
        costs: Or predict at the least cost, given those of (a false positive, a false negative).
        piecewise_linear: Use no product, ratio or logarithm, so that the solver can prove things about the model.
        max_size: The maximum number of scores, constants and operations in a formula.
        population: The number of programs in each run.
        generations: The number of generations in each run.
        folds: The number of runs. Each holds out one fold, on which it is evaluated.
        time_budget: Seconds after which the search stops, and the best so far is used. Ctrl-C does the same.

    Attributes:
        fusions_: For the positive class, or else for each class against the rest, the formula, the held-out
            results of all methods, and the Pareto front of accuracy against size.
        model_: The fusion as a Conjoin model, unless it uses a classifier that cannot be imported.
    """

    def __init__(
        self,
        estimators: Any = None,
        *,
        positive: Label | None = None,
        max_fpr: float = 1.0,
        false_positive_rate: float | None = None,
        costs: tuple[float, float] | None = None,
        piecewise_linear: bool = False,
        max_size: int | None = None,
        population: int = 500,
        generations: int = 50,
        folds: int = 5,
        time_budget: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        dictionary: Any = None,
    ) -> None:
        self.estimators = estimators
        self.positive = positive
        self.max_fpr = max_fpr
        self.false_positive_rate = false_positive_rate
        self.costs = costs
        self.piecewise_linear = piecewise_linear
        self.max_size = max_size
        self.population = population
        self.generations = generations
        self.folds = folds
        self.time_budget = time_budget
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.dictionary = dictionary

    def fit(self, X: Rows, y: Any, groups: Any = None, progress: Progress | None = None) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Learn a fusion for the labels `y` from `X`, and report each step to `progress`.

        Rows with the same value in `groups`, such as a scaffold, stay in one fold, and the intervals allow for them.
        """
        settings = validate_settings(self.get_params(deep=False))
        budget = TimeBudget(self.time_budget)
        progress = progress or (lambda *_: None)
        # The user's classifiers encode the columns themselves.
        training = self._prepare_training(
            X, y, encode_features=not self._has_user_estimators, groups=groups, allow_infinity=True
        )
        labels = self._select_ranked_labels(training)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        folds = assign_folds(training.labels, training.groups, self.folds, random)
        # The rounding of a BLAS sum depends on the thread count.
        with threadpool_limits(1, "blas"):
            scores = self._compute_training_scores(X, training, labels, folds, random, progress)
            with budget, ThreadPoolExecutor(effective_n_jobs(self.n_jobs or 1)) as pool:
                self.fusions_: dict[Label, Fusion] = {}
                report_step = _start_stage(progress, "Evolving", len(labels) * self.generations)
                for label, label_scores in zip(labels, scores, strict=True):
                    budget.allocate_time(len(labels) - len(self.fusions_))
                    positive = training.labels == training.target.codes[label]
                    selection = ModelSelection(label_scores, positive, folds, settings, random, pool, training.groups)
                    selection.run_search(budget, report_step)
                    display = ConditionFormatter().format_value(training.target, label)
                    self.fusions_[label] = selection.build_result(label, display, self._source.names)
                self._build_model(training, scores[0], budget.interrupted)
        return self

    def decision_function(self, X: Rows) -> FloatArray:
        """Return log-odds for `X`, which still rank where probabilities round to 1.

        For two classes there is one value for each row, which is positive where the second class is predicted.
        """
        log_odds = self._compute_log_odds(X)
        decision = self._model.decision
        if isinstance(decision.choice, Cut):
            margins = log_odds[0] - logit(decision.threshold or 0.5)
            log_odds = np.array([-margins, margins] if decision.choice.above else [margins, -margins])
        by_class = np.full((len(self.classes_), log_odds.shape[1]), -np.inf)
        by_class[self._model_class_indices] = log_odds
        return by_class[1] if len(by_class) == 2 else by_class.T

    def log_odds(self, X: Rows, label: Label | None = None) -> FloatArray:
        """Return the formula's value for each row of `X`. `label` is required for more than two classes."""
        fusion = self.fusion(label)
        return self._compute_log_odds(X)[list(self.fusions_).index(fusion.label)]

    def top(self, X: Rows, n: int = 10, label: Label | None = None) -> Rows:
        """Return the `n` rows of `X` with the highest log-odds for `label`, in descending order, with all columns."""
        check_number("n", n, Integral, 0)
        return _safe_indexing(X, np.argsort(-self.log_odds(X, label), stable=True)[:n])

    def fusion(self, label: Label | None = None) -> Fusion:
        """Return `fusions_[label]`. For two classes, `label` defaults to the positive class."""
        check_is_fitted(self, "fusions_")
        if label is None and len(self.fusions_) == 1:
            label = next(iter(self.fusions_))
        if label not in self.fusions_:
            raise ConjoinError(f"label must be a ranked class, got {label!r}. {suggest_name(label, self.fusions_)}")
        return self.fusions_[label]

    def summary(self) -> str:
        """Return each formula, the held-out results of all methods, and the notes, as text."""
        check_is_fitted(self, "fusions_")
        notes = [*list_caveats(self._model.decision), *self.notes_]
        return "\n\n".join([*map(str, self.fusions_.values()), *notes])

    @property
    def _has_user_estimators(self) -> bool:
        return not isinstance(self.estimators, str | None)

    def _get_decision_options(self) -> DecisionOptions:
        """Return no options: `positive` also selects the class to rank, and `_build_model` applies `costs`."""
        return DecisionOptions()

    def _select_ranked_labels(self, training: TrainingData) -> list[Label]:
        """Return the classes of `training` that are ranked against the rest."""
        target = training.target
        counts = count_people_by_code(training.labels, 0, training.groups)
        if len(self.classes_) == 1:
            raise ConjoinError(
                f"{target.name!r} has one class, {target.categories[0]!r}, but ranking requires at least two."
            )
        if counts.min() < MIN_PEOPLE or len(counts) < 2:
            unit = "rows" if training.groups is None else "people"
            raise ConjoinError(
                f"Fewer than two classes of {target.name!r} have {MIN_PEOPLE} {unit}, so there is nothing to rank. "
                f"Add rows, or merge classes (n_samples={counts.sum()}, n_features={self.n_features_in_})."
            )
        if len(counts) > 2:
            if any(option is not None for option in (self.positive, self.costs, self.false_positive_rate)):
                raise ConjoinError(
                    f"{target.name!r} has {len(counts)} classes, but positive, costs and false_positive_rate require "
                    "two. Omit them, or merge the other classes into one."
                )
            return list(target.categories)
        if self.positive is not None:
            class_index = get_class_index(target, self.positive, parameter="positive")
        else:
            class_index = 1 if target.categories[1] == 1 or counts[1] <= counts[0] else 0
        return [target.categories[class_index]]

    def _compute_training_scores(
        self,
        X: Rows,
        training: TrainingData,
        labels: list[Label],
        folds: IntArray,
        random: Generator,
        progress: Progress,
    ) -> Sequence[FloatArray]:
        """Create the score source, and return the classifiers' scores on `training` for each of `labels`."""
        if self.estimators is None:
            self._source = ColumnSource(training, labels)
            return self._source.compute_training_scores(training)
        table = self._select_columns(X)
        column_names = self.feature_names_in_.tolist() if table.has_names else None
        if isinstance(self.estimators, str) and self.estimators == "auto":
            column_names = [column_names[index] if column_names else f"x{index}" for index in self._column_indices]
            members = build_default_members(column_names, get_frame_dictionary(X, self.dictionary), random)
        else:
            members = parse_members(self.estimators)
        self._source = ClassifierSource(members, column_names, labels)
        y = self._decode_labels(training.labels)
        seed = int(random.integers(2**31))
        report_step = _start_stage(progress, "Fitting classifiers", len(members))
        return self._source.compute_training_scores(
            table, y, training.rows, folds, seed, self.n_jobs, report_step, training.groups
        )

    def _build_model(self, training: TrainingData, scores: FloatArray, interrupted: bool) -> None:
        """Set the model and `notes_` from `fusions_`. `scores` are the training scores for the first ranked class."""
        fusions = list(self.fusions_.values())
        threshold = None
        if self.costs is not None:
            threshold = compute_cost_threshold(*self.costs)
        elif self.false_positive_rate is not None:
            negative = training.labels != training.target.codes[fusions[0].label]
            log_odds = FormulaEvaluator(scores)(fusions[0].formula)
            threshold = compute_rate_threshold(log_odds[negative], self.false_positive_rate)
        self.notes_ = [*training.notes, *self._list_leakage_warnings(fusions, training)]
        generation_count = min(fusion.generations for fusion in fusions)
        if generation_count < self.generations:
            cause = "was interrupted" if interrupted else "ran out of time"
            self.notes_.append(f"The search {cause} after {generation_count} of {self.generations} generations.")
        columns = sorted({column for fusion in fusions for column in fusion.columns}) or [0]
        selected_scores = self._source.select_scores(columns)
        self._model, self._log_odds_refs = build_fused_model(
            selected_scores, columns, fusions, training.target, threshold, self.notes_
        )
        if self._source.import_error:
            self._no_model_reason = (
                f"This fusion predicts, but is not a Conjoin model. It uses {self._source.import_error}"
            )

    def _list_leakage_warnings(self, fusions: Sequence[Fusion], training: TrainingData) -> list[str]:
        """Return a warning for each classifier that appears to be fitted on `training`, which no fold can detect."""
        symptoms = {}
        for index, name in enumerate(self._source.names):
            if all(fusion.hulls[index].area() > 0.9999 for fusion in fusions):
                symptoms[name] = "ranks these rows perfectly"
        if self._has_user_estimators:
            for member in parse_members(self.estimators):
                if member.is_trained_on(training.site):
                    symptoms[member.name] = "was learned from as many rows of each class as there are here"
        return [
            f"{name!r} {symptom}. If it has seen these rows, the fusion trusts it too much: fuse on other rows."
            for name, symptom in symptoms.items()
        ]

    def _prepare_inputs(self, X: Rows) -> Rows:
        table = super()._prepare_inputs(X)
        return self._source.prepare_rows(table)

    def _compute_log_odds(self, X: Rows) -> FloatArray:
        """Return the log-odds for `X`, of shape (ranked_class_count, row_count)."""
        rows = self._prepare_inputs(X)
        return Scores(self._model.features, self._model.values, [self._log_odds_refs]).build_scorer()(rows)


def _start_stage(progress: Progress, stage: str, step_count: int) -> Callable[[], None]:
    """Report the start of `stage` to `progress`, and return a callback that reports one more of its steps."""
    steps = count(1)
    progress(stage, 0, step_count)
    return lambda: progress(stage, next(steps), step_count)
