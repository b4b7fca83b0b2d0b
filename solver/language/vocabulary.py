"""The names that a rule file may use: features, the models' predicates, and their classes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from clingo import Symbol

from ...rules import ConjoinError, Decision, Feature, Model, Value, as_model
from ...rules.analysis.merge import merge_models
from ...rules.common.errors import find_close_name, suggest_name
from .label_terms import IDENTIFIER_PATTERN, label_to_symbol, symbol_to_label
from .source import SourceLocation
from .terms import format_symbol

type Models = Mapping[str, object] | Sequence[object] | object

_KEYWORDS = ("not", "missing", "default")


@dataclass(frozen=True)
class Vocabulary:
    features: dict[str, Feature]
    values: Mapping[str, Value] = field(default_factory=dict)
    predictors: dict[str, Decision] = field(default_factory=dict)
    """The models' decisions, by predicate name."""
    columns: tuple[str, ...] = ()
    """The table's columns that are not features. Rules may compare them too."""
    scores: Mapping[str, str] | None = None
    """For a rule model: maps each score's name to its key in `values`."""
    target: str | None = None
    """For a rule model: the predicate of its target."""

    @classmethod
    def from_models(cls, models: Models, columns: Iterable[str] = ()) -> Vocabulary:
        """Return the vocabulary of the merged `models` and of a table with `columns`."""
        model_names, model_list = _list_named_models(models)
        features, values, decisions_by_model = merge_models(model_list, model_names, common_inputs=True)
        predictors: dict[str, Decision] = {}
        for model_name, decisions in zip(model_names, decisions_by_model, strict=True):
            for decision in decisions:
                predicate = to_predicate_name(model_name if len(decisions) == 1 else decision.target.name)
                if predicate in predictors:
                    raise ConjoinError(f"Two models have the same predicate name {predicate}. Rename one of them.")
                predictors[predicate] = decision
        feature_names = {name for feature in features for name in (feature.name, *feature.aliases)}
        extra_columns = tuple(name for name in columns if name not in feature_names)
        return cls({feature.name: feature for feature in features}, values, predictors, extra_columns)

    def has_name(self, name: str) -> bool:
        """Return whether `name` is a feature or a column."""
        return name in self.features or name in self.columns

    def find_similar_feature(self, variable: str) -> str | None:
        """Return the feature or column whose name differs from `variable` only in case, or None."""
        return next((name for name in (*self.features, *self.columns) if name.casefold() == variable.casefold()), None)

    def make_unknown_feature_error(self, name: str, location: SourceLocation) -> ConjoinError:
        """Return the error for the unknown feature `name` at `location`, with a suggestion."""
        known_names = [*self.features, *self.columns]
        hint = suggest_name(name, known_names)
        has_close_name = find_close_name(name, known_names) is not None
        if not has_close_name and name.isidentifier() and not location.text.startswith(('"', "value")):
            hint += f' If it is text, put it in quotes: "{name}".'
        return location.make_error(f"unknown feature {name!r}", hint)


def to_predicate_name(name: str) -> str:
    """Convert the `name` of a model or target to a predicate: "Heart disease" becomes heart_disease."""
    if IDENTIFIER_PATTERN.fullmatch(name) and name not in _KEYWORDS:
        return name
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    identifier = "_".join(re.findall(r"[a-z0-9]+", ascii_name))
    if identifier[:1].isalpha() and identifier not in _KEYWORDS:
        return identifier
    return f"model_{identifier}".rstrip("_")


def find_category_index(feature: Feature, symbol: Symbol) -> int | None:
    """Return the index of the category or class of `feature` that `symbol` denotes, or None."""
    label = symbol_to_label(symbol)
    if label is None:
        return None
    if label in feature.codes:
        return feature.codes[label]
    canonical_symbol = label_to_symbol(label)
    for index, category in enumerate(feature.categories):
        is_same_boolean = isinstance(category, bool) and str(category).lower() == str(label).lower()
        if is_same_boolean or label_to_symbol(category) == canonical_symbol:
            return index
    return None


def make_unknown_label_error(kind: str, feature: Feature, symbol: Symbol, location: SourceLocation) -> ConjoinError:
    """Return the error for a `symbol` that is not a label of `feature`. `kind` is "class" or "category"."""
    text = format_symbol(symbol)
    unquoted_text = text.strip('"')
    cause = f"unknown {kind} {text} of {feature.name}"
    for label, display_name in feature.value_names:
        if display_name.casefold() == unquoted_text.casefold():
            return location.make_error(cause, f"That is written {format_symbol(label_to_symbol(label))}.")
    hint = suggest_name(unquoted_text, feature.categories)
    if text.isidentifier():
        hint += " Text needs quotes."
    return location.make_error(cause, hint)


def _list_named_models(models: Models) -> tuple[list[str], list[Model]]:
    """Return the names and the models in `models`. Outside a mapping, a model is named after its first target."""
    if models is None:
        return [], []
    if isinstance(models, Mapping):
        return list(map(str, models)), list(map(as_model, models.values()))
    model_list = list(map(as_model, models if isinstance(models, list | tuple) else [models]))
    return [model.targets[0] for model in model_list], model_list
