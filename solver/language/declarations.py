"""The facts with which a rule file declares a model: its features, target, scores and link."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, product
from typing import Any, NamedTuple

from clingo import ast, parse_term
from clingo.ast import ASTType
from msgspec.structs import replace

from ...rules import Feature, Label, Linear, Points, Slope
from ...rules.analysis.domains import get_feature_domain
from ...rules.bands import Band, describe_invalid_bands
from ...rules.common.errors import suggest_name
from ...rules.runtime.rows import encode_value
from .lexer import DECIMAL_COMMA_HINT
from .rewrite import Statements
from .source import Node, Source, SourceLocation

MAX_FACTS = 200_000
KINDS = ("real", "integer", "date", "category", "ordered")

# Each of these maps a declaration to the field of `Feature` that it sets.
TEXT_FIELDS = {"display": "display", "unit": "unit"}
LIST_FIELDS = {"alias": "aliases", "missing_code": "missing_codes"}
PAIR_FIELDS = {"recode": "recode", "value_name": "value_names"}
FLAGS = {name: name for name in ("optional", "rejects_blank", "rejects_unseen", "exact_spelling", "integer_codes")}

_TERM_DECLARATIONS = ("weight", "points", "blank_points", "other_points")
ARITIES = {
    "feature": (2, 4),
    "target": (1,),
    "class": (1,),
    "intercept": (2,),
    "weight": (3,),
    "points": (4,),
    "blank_points": (3,),
    "other_points": (3,),
    "link": (3,),
    "threshold": (2,),
    "surrogate_of": (3,),
    "inferred_type": (1,),
    "feature_band": (4,),
    **dict.fromkeys([*TEXT_FIELDS, *LIST_FIELDS], (2,)),
    **dict.fromkeys(PAIR_FIELDS, (3,)),
    **dict.fromkeys(FLAGS, (1,)),
}


class Call(NamedTuple):
    """An evaluated function term."""

    name: str
    arguments: tuple[Any, ...]


class Fact(NamedTuple):
    """A declaration. Each getter returns the argument at `index`, or raises ConjoinError if its type is wrong."""

    arguments: tuple[Any, ...]
    location: SourceLocation

    def get_number(self, index: int) -> float:
        value = self.arguments[index]
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise self.location.make_error(f"argument {index + 1} must be a number")
        return float(value)

    def get_label(self, index: int) -> Label:
        value = self.arguments[index]
        if isinstance(value, Call):
            raise self.location.make_error(f"argument {index + 1} must be a name, text or a number")
        return value

    def get_name(self, index: int) -> str:
        value = self.get_label(index)
        return str(value).lower() if isinstance(value, bool) else str(value)

    def get_feature(self, index: int, features: dict[str, Feature]) -> Feature:
        name = self.get_name(index)
        if name not in features:
            raise self.location.make_error(f"unknown feature {name!r}", suggest_name(name, features))
        return features[name]


def get_declaration_name(statement: Node) -> str | None:
    """Return the predicate of `statement` if it is a declaration, otherwise None."""
    if statement.kind != ASTType.Rule:
        return None
    head = statement.head
    if head.kind != ASTType.Literal or head.sign or head.atom.kind != ASTType.SymbolicAtom:
        return None
    call = head.atom.symbol.alternatives[0]
    if call.kind != ASTType.Function or call.name not in ARITIES:
        return None
    return call.name if len(call.arguments) in ARITIES[call.name] and not statement.body else None


class Declarations:
    """Separates the declarations among `statements` from the rules."""

    def __init__(self, statements: Statements) -> None:
        self.facts: dict[str, list[Fact]] = defaultdict(list)
        self.other_statements: list[tuple[Source, ast.AST]] = []
        for statement in statements:
            node = Node(*statement)
            if name := get_declaration_name(node):
                self._add_facts(name, node)
            else:
                self.other_statements.append(statement)
        facts_by_feature = defaultdict(list)
        for fact in self.facts["feature"]:
            facts_by_feature[fact.get_name(0)].append(fact)
        self.features = {name: _build_feature(name, facts) for name, facts in facts_by_feature.items()}

    def build_features(self, target: Feature) -> tuple[dict[str, Feature], Feature]:
        """Return the features and `target`, with their declared flags and metadata."""
        annotated = {target.name: target} | self.features
        for name, field in (TEXT_FIELDS | LIST_FIELDS | PAIR_FIELDS | FLAGS).items():
            for fact in self.facts[name]:
                feature = fact.get_feature(0, annotated)
                value = _compute_field_value(name, fact, getattr(feature, field))
                annotated[feature.name] = replace(feature, **{field: value})
        for fact in self.facts["feature_band"]:
            feature = fact.get_feature(0, annotated)
            annotated[feature.name] = _add_band(feature, fact)
        undeclared_names = {fact.get_feature(0, self.features).name for fact in self.facts["inferred_type"]}
        undeclared_names |= {fact.get_name(1) for fact in self.facts["other_points"]}
        features = {name: annotated[name] for name in self.features}
        for name, feature in features.items():
            if name not in undeclared_names and can_be_declared(feature):
                features[name] = replace(feature, declared=True)
        return features, target if target.name in features else annotated[target.name]

    def build_scores(self) -> dict[str, Linear]:
        """Return the scores by name. Without `blank_points`, a missing value makes a score undefined."""
        terms_by_score: dict[str, dict[str, Slope | Points]] = defaultdict(dict)
        named_facts = [(name, fact) for name in _TERM_DECLARATIONS for fact in self.facts[name]]
        seen_keys = set()
        for name, fact in sorted(named_facts, key=lambda pair: pair[1].location.sort_key):
            feature = fact.get_feature(1, self.features)
            key = (name, *fact.arguments[:-1])
            if key in seen_keys:
                raise fact.location.make_error("this term of the score is declared twice")
            seen_keys.add(key)
            terms = terms_by_score[fact.get_name(0)]
            empty_term = Points(feature.name, ()) if feature.categorical else Slope(feature.name, 0.0)
            terms[feature.name] = _update_term(terms.get(feature.name, empty_term), feature, name, fact)
        intercepts: dict[str, float] = {}
        for fact in self.facts["intercept"]:
            if fact.get_name(0) in intercepts:
                raise fact.location.make_error("this term of the score is declared twice")
            intercepts[fact.get_name(0)] = fact.get_number(1)
        return {
            name: Linear(tuple(terms_by_score[name].values()), intercepts.get(name, 0.0))
            for name in (*intercepts, *terms_by_score)
        }

    def _add_facts(self, name: str, node: Node) -> None:
        for call in _expand_term(node.head.atom.symbol):
            if not isinstance(call, Call) or len(call.arguments) not in ARITIES[name]:
                raise node.location.make_error(f"{name} takes {ARITIES[name][0]} arguments", DECIMAL_COMMA_HINT)
            self.facts[name].append(Fact(call.arguments, node.location))
            _check_fact_count(sum(map(len, self.facts.values())), node)


def can_be_declared(feature: Feature) -> bool:
    """Return whether `Feature.declared` would restrict the values of `feature` any further."""
    return feature.kind == "integer" or (feature.categorical and not feature.rejects_unseen)


def _compute_field_value(name: str, fact: Fact, current_value: Any) -> Any:
    """Return the value of a `Feature` field after `fact`, a declaration called `name`, is applied to it."""
    if name in FLAGS:
        return True
    if name in TEXT_FIELDS:
        return fact.get_name(1)
    last_index = len(fact.arguments) - 1
    item = fact.get_name(last_index) if name in ("alias", "value_name") else fact.get_label(last_index)
    if name in PAIR_FIELDS:
        return (*current_value, (fact.get_label(1), item))
    return (*current_value, item)


def _add_band(feature: Feature, fact: Fact) -> Feature:
    """Return `feature` with the band that `fact` declares."""
    label = fact.get_name(1)
    if label not in feature.codes:
        hint = suggest_name(label, feature.categories)
        raise fact.location.make_error(f"unknown category {label!r} of {feature.name}", hint)
    low, high = (None if fact.arguments[index] == "unbounded" else fact.get_number(index) for index in (2, 3))
    bands = sorted((*feature.bands, Band(label, low, high)), key=lambda band: band.bounds)
    if reason := describe_invalid_bands(bands):
        raise fact.location.make_error(reason, "Bands need text labels, and may share only a bound.")
    return replace(feature, bands=tuple(bands))


def _update_term(term: Slope | Points, feature: Feature, name: str, fact: Fact) -> Slope | Points:
    """Return the score's `term` for `feature` with `fact`, a declaration called `name`, applied."""
    if name == "blank_points":
        return replace(term, blank=fact.get_number(2))
    if feature.categorical == (name == "weight"):
        hint = "Use weight(Score, Feature, N) for a number, else points(Score, Feature, Category, N)."
        raise fact.location.make_error(f"{name} does not apply to the {feature.kind} feature {feature.name}", hint)
    if isinstance(term, Slope):
        return replace(term, weight=fact.get_number(2))
    if name == "other_points":
        return replace(term, other=None if fact.arguments[2] == "undefined" else fact.get_number(2))
    label = fact.get_label(2)
    if label not in feature.codes:
        hint = suggest_name(label, feature.categories)
        raise fact.location.make_error(f"unknown category {label!r} of {feature.name}", hint)
    return replace(term, points=(*term.points, (label, fact.get_number(3))))


def _build_feature(name: str, facts: list[Fact]) -> Feature:
    """Return the feature `name` from its `facts`, of which a pool of categories produces several."""
    kinds = []
    labels = []
    for fact in facts:
        type_term = fact.arguments[1]
        has_categories = isinstance(type_term, Call)
        kind = type_term.name if has_categories else type_term
        if kind not in KINDS or has_categories != (kind in ("category", "ordered")):
            raise fact.location.make_error(
                f"unknown type for {name}", 'Write real, integer, date, category("a"; "b") or ordered("low"; "high").'
            )
        if kinds and not (labels and kind == kinds[0]):
            raise fact.location.make_error(f"the feature {name} is declared twice")
        kinds.append(kind)
        if has_categories:
            categories = Fact(type_term.arguments, fact.location)
            labels += map(categories.get_label, range(len(categories.arguments)))
    feature = Feature(name, kinds[0], tuple(dict.fromkeys(labels)))
    first_fact = facts[0]
    try:
        bounds = [
            None if bound == "unbounded" else float(encode_value(feature, bound)) for bound in first_fact.arguments[2:]
        ]
    except ValueError:
        raise first_fact.location.make_error(
            f"invalid range for {name}", 'Each bound must be a number, a date such as "2024-01-31", or unbounded.'
        ) from None
    if bounds and not labels:
        feature = replace(feature, low=bounds[0], high=bounds[1])
    if not get_feature_domain(feature).allows_non_missing:
        raise first_fact.location.make_error(f"the range of {name} is empty", "Write the lower bound first.")
    return feature


def _expand_term(node: Node) -> Iterator[Any]:
    """Yield each value of the ground term `node`. A pool or an interval has several."""
    match node.kind:
        case _ if node.bare_name:
            yield {"true": True, "false": False}.get(node.bare_name, node.bare_name)
        case _ if node.number is not None:
            yield node.number
        case _ if node.token.startswith('"'):
            yield parse_term(node.token).string
        case ASTType.Pool:
            for child in node.arguments:
                yield from _expand_term(child)
        case ASTType.Function if node.arguments:
            values_by_argument = []
            fact_count = 1
            for child in node.arguments:
                values = list(islice(_expand_term(child), MAX_FACTS + 1))
                values_by_argument.append(values)
                fact_count *= len(values)
                _check_fact_count(fact_count, node)
            for arguments in product(*values_by_argument):
                yield Call(node.name, arguments)
        case ASTType.UnaryOperation if node.operator_type == ast.UnaryOperator.Minus:
            for value in _expand_term(node.argument):
                if not isinstance(value, int | float):
                    raise node.location.make_error("expected a number")
                yield -value
        case ASTType.Interval:
            low = _parse_integer(node.left)
            high = _parse_integer(node.right)
            if low > high:
                raise node.location.make_error("this range is empty", "Write the lower bound first.")
            yield from range(low, high + 1)
        case _:
            raise node.location.make_error("a declaration accepts only names, text and numbers", "Text needs quotes.")


def _parse_integer(node: Node) -> int:
    value = next(_expand_term(node))
    if not isinstance(value, int):
        raise node.location.make_error("expected an integer")
    return value


def _check_fact_count(fact_count: int, node: Node) -> None:
    if fact_count > MAX_FACTS:
        raise node.location.make_error(f"the declarations may expand to at most {MAX_FACTS:,} facts")
