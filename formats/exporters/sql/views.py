"""Columns for views: features that are computed from other features' columns instead of being read from the table."""

from collections.abc import Mapping, Sequence

from ....rules import Feature
from ....solver.language.category_views import NumericView, UnseenMatchView
from .dialects import Dialect
from .inputs import build_switch, encode_input
from .layers import Layers
from .precision import Float32View, build_float32_view, build_type_check


def is_view(feature: Feature) -> bool:
    return isinstance(feature, Float32View | NumericView | UnseenMatchView)


class ViewCompiler:
    """Adds the views among `features` to `layers`. `sources` has the table's column for each other feature, by name."""

    def __init__(
        self, features: Sequence[Feature], sources: Mapping[str, str], layers: Layers, dialect: Dialect
    ) -> None:
        self._features = features
        self._slots = {feature.name: slot for slot, feature in enumerate(features)}
        self._sources = sources
        self._layers = layers
        self._dialect = dialect
        self._type_checks: dict[int, str] = {}

    def get_input_slots(self, slot: int) -> list[int]:
        """Return the slots of the features that the view at `slot` reads, or `slot` itself if it is not a view."""
        match self._features[slot]:
            case Float32View() as view:
                return [view.source_slot]
            case NumericView() as view:
                return [self._slots[view.source]]
            case UnseenMatchView() as view:
                return [self._slots[name] for name in view.sources]
        return [slot]

    def add_view(self, slot: int, columns: Mapping[int, str]) -> str:
        """Add the view at `slot` and return its column. `columns` has the encoded column of each of its inputs."""
        view = self._features[slot]
        inputs = [(self._features[source], columns[source]) for source in self.get_input_slots(slot)]
        feature, column = inputs[0]
        if isinstance(view, Float32View):
            expression = build_float32_view(view, column, self._add_type_check(view.group), self._dialect)
        elif isinstance(view, NumericView):
            expression = self._build_numeric_view(feature, column)
        else:
            expression = self._build_unseen_match(feature, column, *inputs[1])
        return self._layers.add_column(expression, feature.name)

    def _add_type_check(self, group: int) -> str:
        if group not in self._type_checks:
            check = build_type_check(group, self._features, self._sources, self._dialect)
            self._type_checks[group] = self._layers.add_input(check, "is float32")
        return self._type_checks[group]

    def _add_raw_column(self, feature: Feature, template: str) -> str:
        return self._layers.add_input(template.format(self._sources[feature.name]), feature.name)

    def _build_numeric_view(self, feature: Feature, code: str) -> str:
        recodings = dict(feature.partial_recode)
        branches = []
        for index, label in enumerate(feature.categories):
            decoded = recodings.get(label, label)
            if decoded is not None and not isinstance(decoded, str):
                branches.append((index, self._dialect.format_number(float(decoded))))
        branches.append((len(feature.categories), self._add_raw_column(feature, self._dialect.as_code)))
        return build_switch(code, branches)

    def _build_unseen_match(self, first: Feature, first_code: str, second: Feature, second_code: str) -> str:
        templates = [self._dialect.as_text]
        if not any(isinstance(label, str) for label in (*first.categories, *second.categories)):
            templates.append(self._dialect.as_code)  # An integer column's 4 equals a float column's 4.0.
        equalities = [
            f"{self._add_raw_column(first, template)} = {self._add_raw_column(second, template)}"
            for template in templates
        ]
        both_unseen = f"{first_code} = {len(first.categories)} AND {second_code} = {len(second.categories)}"
        conditions = [
            f"{both_unseen} AND ({' OR '.join(equalities)})",
            self._build_match_with_known(first, first_code, second, second_code),
            self._build_match_with_known(second, second_code, first, first_code),
        ]
        arms = " ".join(f"WHEN {condition} THEN 1" for condition in conditions)
        return f"CASE {arms} ELSE 0 END"

    def _build_match_with_known(self, unseen: Feature, unseen_code: str, known: Feature, known_code: str) -> str:
        """Return the condition that `unseen` has an unseen value, which is the category that `known` has."""
        exact_feature = Feature(unseen.name, "category", known.categories, exact_spelling=True)
        expression = encode_input(exact_feature, self._sources[unseen.name], self._dialect, may_be_boolean=False)
        translated_code = self._layers.add_input(expression, unseen.name)
        is_known = f"{known_code} >= 0 AND {known_code} < {len(known.categories)}"
        return f"{unseen_code} = {len(unseen.categories)} AND {is_known} AND {known_code} = {translated_code}"
