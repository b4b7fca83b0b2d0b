"""Human-readable descriptions of concepts and predictions."""

from functools import cached_property

import numpy as np

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE, Groups, count_people, round_count, round_to_error, select_groups, winsorize
from ...rules.features import FeatureValue, Label
from ...rules.text.formatting import ConditionFormatter, format_list
from .cases import Batch
from .distances import Measure, compute_distances
from .operators import ROOT
from .results import Concept, Explanation, Trait
from .storage import subsample_evenly
from .tree import ConceptTree
from .voting import Predictions, Votes

ROOT_NAME = "all"
_MAX_COHESIVENESS_CASES = 200
_MAX_TRAITS = 4


class ConceptDescriber:
    """Builder of descriptions for `tree`. It is valid only while the tree is unchanged."""

    def __init__(self, tree: ConceptTree, uniform_measure: Measure) -> None:
        self._tree = tree
        self._uniform_measure = uniform_measure
        self._features = [attribute.feature for attribute in tree.cases.attributes]
        self._formatter = ConditionFormatter(self._features)

    def describe_concept(self, name: str, node: int) -> Concept:
        """Return the description of the concept at `node`, which is called `name`."""
        cases = self._tree.get_cases(node)
        best_traits = [self._find_best_trait(attribute_index, cases) for attribute_index in range(len(self._features))]
        traits = [trait for trait in best_traits if trait and trait.attribute != self._tree.target]
        ranked_traits = sorted(
            (trait for trait in traits if _compute_gain(trait) > 0.02), key=_compute_gain, reverse=True
        )
        label_trait = next((trait for trait in best_traits if trait and trait.attribute == self._tree.target), None)
        level = 0 if name == ROOT_NAME else name.count(".") + 1
        return Concept(
            name, level, len(cases), self._compute_cohesiveness(cases), tuple(ranked_traits[:_MAX_TRAITS]), label_trait
        )

    def build_explanation(
        self,
        row: Batch,
        votes: Votes,
        weights: FloatArray,
        ids: list[Label],
        predicted: tuple[int, Predictions] | None,
    ) -> Explanation:
        """Explain the `votes` for the single `row`. `predicted` is the attribute index and its prediction, if any."""
        path, support = self._follow_votes(votes)
        concept_name, node = path[-1]
        cases = self._tree.get_cases(node)
        shared = []
        distinctive = []
        for attribute_index in np.argsort(-weights, stable=True).tolist():
            if not weights[attribute_index] or np.isnan(row.values[0, attribute_index]):
                continue
            for trait, is_shared in self._compare_with_concept(attribute_index, row, cases):
                (shared if is_shared else distinctive).append(trait)
        nearest_cases = votes.cases[np.argsort(-votes.weights, stable=True)[:5]]
        name = value = confidence = None
        conclusion = f"This case is most like concept {concept_name}."
        if predicted:
            attribute_index, predictions = predicted
            name = self._features[attribute_index].name
            value = predictions.values.tolist()[0]
            confidence = float(predictions.confidence[0])
            conclusion = self._format_prediction(name, predictions)
        concepts = tuple(self.describe_concept(*step) for step in path)
        neighbours = tuple(ids[case] for case in nearest_cases)
        return Explanation(
            name, value, confidence, concepts, support, tuple(shared), tuple(distinctive), neighbours, conclusion
        )

    def _format_prediction(self, name: str, predictions: Predictions) -> str:
        """Return the sentence for the first of `predictions` of the attribute `name`."""
        value = predictions.values.tolist()[0]
        items = value if type(value) is tuple else [value]
        text = format_list([self._formatter.format_value(name, item) for item in items])
        if predictions.low is not None and predictions.high is not None:
            low = self._formatter.format_value(name, predictions.low[0])
            high = self._formatter.format_value(name, predictions.high[0])
            text += f", likely from {low} to {high}"
        return f"Predicted {self._formatter.format_name(name)}: {text} (confidence {predictions.confidence[0]:.0%})."

    def _follow_votes(self, votes: Votes) -> tuple[list[tuple[str, int]], float]:
        """Return the (name, node) path that follows most of `votes` from the root, and its vote proportion."""
        tree = self._tree
        path = [(ROOT_NAME, ROOT)]
        support = 1.0
        while children := list_named_children(tree, *path[-1]):
            proportions = [
                float(votes.weights[np.isin(votes.cases, tree.get_cases(child))].sum()) for _, child in children
            ]
            best = int(np.argmax(proportions))
            if tree.get_size(children[best][1]) < MIN_PEOPLE or (proportions[best] < 1 / 3 and len(path) > 1):
                break
            path.append(children[best])
            support = proportions[best]
        return path, support

    def _compute_cohesiveness(self, cases: IntArray) -> float:
        """Return the mean pairwise similarity of a sample of `cases`."""
        normalized_values = self._tree.normalized_values[subsample_evenly(cases, _MAX_COHESIVENESS_CASES)]
        kernel = compute_distances.select_implementation(3 * len(normalized_values) * normalized_values.size)
        distances = kernel(normalized_values, normalized_values.T.copy(), self._uniform_measure)
        max_total_distance = (~np.isnan(normalized_values) @ self._uniform_measure.weights).sum() * (
            len(normalized_values) - 1
        )
        return float(1 - distances.sum() / max_total_distance) if max_total_distance else 1.0

    def _find_best_trait(self, attribute_index: int, cases: IntArray) -> Trait | None:
        """Return the value or range of the attribute `attribute_index` that best distinguishes `cases`, if any."""
        values = self._get_non_missing_values(attribute_index, cases)
        # An attribute that is mostly missing does not characterize the cases. The target is always shown.
        is_target = self._features[attribute_index].name == self._tree.target
        if len(values) < (1 if is_target else len(cases) / 4):
            return None
        if not self._features[attribute_index].categorical:
            return max((self._build_range_trait(attribute_index, values, tail) for tail in (10, 4)), key=_compute_gain)
        proportions = self._compute_proportions(attribute_index, values)
        overall = self._overall_distributions[attribute_index]
        gains = proportions if is_target else proportions * np.log((proportions + 1e-9) / (overall + 1e-9))
        return self._build_category_trait(attribute_index, int(gains.argmax()), proportions)

    def _compare_with_concept(self, attribute_index: int, row: Batch, cases: IntArray) -> list[tuple[Trait, bool]]:
        """Return a trait for each value of `row` at `attribute_index`, and whether it is typical of `cases`."""
        values = self._get_non_missing_values(attribute_index, cases)
        cell = row.values[0, attribute_index]
        feature = row.attributes[attribute_index].feature
        if not len(values):
            return []
        if not feature.categorical:
            range_trait = self._build_range_trait(attribute_index, values, 10)
            value_text = self._formatter.format_value(feature, feature.decode(cell))
            low, high = _get_central_range(values, 10)
            if cell < low:
                side = "below"
            elif cell > high:
                side = "above"
            else:
                side = "within"
            range_text = self._format_range(attribute_index, low, high)
            text = f"{self._formatter.format_name(feature)} is {value_text}, {side} the usual {range_text}"
            trait = Trait(feature.name, range_trait.value, range_trait.share, range_trait.overall, text)
            return [(trait, side == "within")]
        proportions = self._compute_proportions(attribute_index, values)
        traits = []
        for code in row.sets.get_category_indices(cell):
            label = feature.categories[code]
            unseen = _build_trait(feature.name, label, 0.0, 0.0, self._format_equality(attribute_index, label))
            traits.append(
                self._build_category_trait(attribute_index, code, proportions) if code < len(proportions) else unseen
            )
        return [(trait, trait.share >= min(0.5, proportions.max())) for trait in traits]

    def _build_category_trait(self, attribute_index: int, code: int, proportions: FloatArray) -> Trait:
        feature = self._features[attribute_index]
        label = feature.categories[code]
        overall = float(self._overall_distributions[attribute_index][code])
        return _build_trait(
            feature.name, label, float(proportions[code]), overall, self._format_equality(attribute_index, label)
        )

    def _build_range_trait(self, attribute_index: int, values: FloatArray, tail: int) -> Trait:
        feature = self._features[attribute_index]
        all_values = self._overall_distributions[attribute_index]
        low, high = _get_central_range(values, tail)
        share = float(((values >= low) & (values <= high)).mean())
        overall = float(all_values.searchsorted(high, "right") - all_values.searchsorted(low)) / len(all_values)
        text = f"{self._formatter.format_name(feature)} is {self._format_range(attribute_index, low, high)}"
        return _build_trait(feature.name, (feature.decode(low), feature.decode(high)), share, overall, text)

    def _format_equality(self, attribute_index: int, label: Label) -> str:
        feature = self._features[attribute_index]
        return f"{self._formatter.format_name(feature)} is {self._formatter.format_value(feature, label)}"

    def _format_range(self, attribute_index: int, low: float, high: float) -> str:
        feature = self._features[attribute_index]
        return " to ".join(
            self._formatter.format_value(feature, feature.decode(end)) for end in dict.fromkeys((low, high))
        )

    def _get_non_missing_values(self, attribute_index: int, cases: IntArray | slice) -> FloatArray:
        values = self._tree.cases.values[cases, attribute_index]
        return values[~np.isnan(values)]

    def _compute_proportions(self, attribute_index: int, values: FloatArray) -> FloatArray:
        codes = self._tree.cases.sets.expand_codes(values)[1]
        return np.bincount(codes, minlength=len(self._features[attribute_index].categories)) / max(len(values), 1)

    @cached_property
    def _overall_distributions(self) -> list[FloatArray]:
        """For each attribute, the proportions of its categories, or its sorted numbers."""
        distributions = []
        for attribute_index, feature in enumerate(self._features):
            values = self._get_non_missing_values(attribute_index, slice(None))
            distributions.append(
                self._compute_proportions(attribute_index, values) if feature.categorical else np.sort(values)
            )
        return distributions


class ProtectedDescriber(ConceptDescriber):
    """For reports: only traits that `MIN_PEOPLE` people of a concept share, with rounded range limits and shares."""

    def __init__(self, tree: ConceptTree, uniform_measure: Measure, groups: Groups) -> None:
        super().__init__(tree, uniform_measure)
        self._groups = groups

    def _find_best_trait(self, attribute_index: int, cases: IntArray) -> Trait | None:
        feature = self._features[attribute_index]
        column = self._tree.cases.values[:, attribute_index]
        non_missing_cases = np.flatnonzero(~np.isnan(column))
        members = cases[~np.isnan(column[cases])]
        full_trait = super()._find_best_trait(attribute_index, cases)
        if full_trait is None or count_people(self._groups, members) < MIN_PEOPLE:
            return None
        if feature.categorical:
            value = full_trait.value
            cell_indices, codes = self._tree.cases.sets.expand_codes(column[non_missing_cases])
            matches = np.zeros(len(column), np.bool_)
            matches[non_missing_cases[cell_indices[codes == feature.categories.index(value)]]] = True
            text = self._format_equality(attribute_index, feature.categories[feature.categories.index(value)])
        else:
            low, high = _round_range(column[members], select_groups(self._groups, members), feature.is_integer)
            value = (feature.decode(low), feature.decode(high))
            matches = (column >= low) & (column <= high)
            text = f"{self._formatter.format_name(feature)} is {self._format_range(attribute_index, low, high)}"
        if count_people(self._groups, members[matches[members]]) < MIN_PEOPLE:
            return None
        return _build_trait(
            feature.name,
            value,
            self._round_proportion(matches, members),
            self._round_proportion(matches, non_missing_cases),
            text,
        )

    def _round_proportion(self, matches: BoolArray, cases: IntArray) -> float:
        """Return the share of `cases` for which `matches` is true, as a ratio of rounded counts."""
        case_count = len(cases)
        rows_per_person = case_count / count_people(self._groups, cases)
        match_count = round_count(int(np.count_nonzero(matches[cases])), case_count, rows_per_person)
        return match_count / round_count(case_count, case_count, rows_per_person)


def list_named_children(tree: ConceptTree, name: str, node: int) -> list[tuple[str, int]]:
    """Return the name and node of each child of `node`, which is called `name`, largest first."""
    prefix = "" if name == ROOT_NAME else f"{name}."
    return [(f"{prefix}{number}", child) for number, child in enumerate(tree.get_children(node), 1)]


def _build_trait(
    name: str, value: FeatureValue | tuple[FeatureValue, FeatureValue], share: float, overall: float, text: str
) -> Trait:
    return Trait(name, value, share, overall, f"{text} ({share:.0%} here, {overall:.0%} overall)")


def _get_central_range(values: FloatArray, tail: int) -> tuple[float, float]:
    """Return the range of `values` that excludes the fraction 1 / `tail` at each end."""
    sorted_values = np.sort(values)
    return float(sorted_values[len(values) // tail]), float(sorted_values[~(len(values) // tail)])


def _round_range(values: FloatArray, groups: Groups, is_integer: bool) -> tuple[float, float]:
    """Return the range of most `values`, with limits that are rounded to about half of a standard deviation."""
    values = winsorize(values, groups)
    step = float(values.std()) / 2
    if not step > 0 or np.ptp(values) == 0:
        return float(values[0]), float(values[0])
    if is_integer:
        step = max(step, 1.0)
    low, high = _get_central_range(values, 10)
    return round_to_error(low, step), round_to_error(high, step)


def _compute_gain(trait: Trait) -> float:
    """Return the contribution of `trait` to the concept's KL divergence from all cases."""
    return trait.share * float(np.log((trait.share + 1e-9) / (trait.overall + 1e-9)))
