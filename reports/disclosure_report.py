"""The listing of everything that a model file reveals about its training rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..rules import Decision, Feature, Model, Points, RuleSet, Slope, Threshold, Tree, as_model
from ..rules.disclosure import MIN_PEOPLE, MODEL_SAFEGUARDS
from ..rules.information import Information
from ..rules.site_statistics import Frequencies, Moments, Site, Summary
from ..rules.text.formatting import ConditionFormatter, format_count, format_list, format_number
from ..rules.text.notebook import render_notebook_html
from ..rules.values import flatten_clauses
from .model_parts import collect_atomic_conditions, collect_linear_terms
lazy from .evaluation.contents import list_published_contents
lazy from .evaluation.results import Evaluation

_UNWINSORIZED_RISK = (
    "Some of this model was made by Conjoin 0.1.0, which counted rows, not people, and did not winsorize. An "
    "extreme value may be recoverable from it. Learn or import it again before you send it."
)
_IMPORTED_RISK = (
    "Some of this model was imported exactly as it was. Its thresholds, categories, weights and leaves may "
    "rest on single rows."
)


class Disclosure(NamedTuple):
    """`risks` describe what may be based on single rows. `sections` list the file's content, by title."""

    risks: list[str]
    sections: dict[str, list[str]]

    def __str__(self) -> str:
        no_risk = f"No rule or statistic in this file is recorded as resting on under {MIN_PEOPLE} rows."
        lines = list(self.risks or [no_risk])
        for title, section_lines in self.sections.items():
            lines += ["", title, *(f"  {line}" for line in section_lines)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    _repr_html_ = render_notebook_html


def disclosure(model: object) -> Disclosure:
    """Return what the file of `model`, which is a model or an evaluation, reveals. Check it before sending the file."""
    if not isinstance(model, Model) and isinstance(model, Evaluation):
        return Disclosure([], list_published_contents(model))
    model = as_model(model)
    rule_sizes = _collect_rule_sizes(model)
    sections = _list_model_contents(model, rule_sizes)
    sites = [site for decision in model.decisions for site in decision.sites]
    is_imported = any(decision.imported for decision in model.decisions)
    risks = []
    if not all(site.winsorized for site in sites):
        risks.append(_UNWINSORIZED_RISK)
    elif sites and not is_imported:
        sections["Safeguards"] = [str(safeguard) for safeguard in MODEL_SAFEGUARDS]
    if is_imported:
        risks.append(_IMPORTED_RISK)
    small_count = sum(size < MIN_PEOPLE for size in rule_sizes)
    if small_count:
        small_rules = format_count(small_count, "rule")
        risks.append(f"{small_rules} of {len(rule_sizes):,} came from fewer than {MIN_PEOPLE} rows.")
    return Disclosure(risks, {title: lines for title, lines in sections.items() if lines})


def _list_model_contents(model: Model, rule_sizes: list[int]) -> dict[str, list[str]]:
    formatter = ConditionFormatter(model.features)
    conditions = collect_atomic_conditions(model)
    thresholds = [condition for condition in conditions if isinstance(condition, Threshold)]
    has_rules = any(isinstance(value, Tree | RuleSet) for value in model.values.values())
    sections = {
        "Targets": [_describe_feature(decision.target, formatter) for decision in model.decisions],
        "Features": [_describe_feature(feature, formatter) for feature in model.features],
        "Rules": list(_describe_rules(rule_sizes)) if has_rules else [],
        "Thresholds": list(_describe_thresholds(thresholds, formatter)),
        "Linear scores": list(_describe_linear_terms(collect_linear_terms(model, conditions), formatter)),
    }
    for decision in model.decisions:
        for site_number, site in enumerate(decision.sites, 1):
            title = f"Training rows for {decision.target.name}"
            if site.name:
                title += f" at {site.name}"
            if title in sections:
                title += f" ({site_number})"
            sections[title] = list(_describe_site(site, decision, formatter))
        matrix_lines = list(_describe_source_information(decision, formatter))
        sections[f"Information matrices for {decision.target.name}"] = matrix_lines
    sections["Notes"] = [note for decision in model.decisions for note in decision.get_description_lines()]
    return sections


def _collect_rule_sizes(model: Model) -> list[int]:
    """Return the training row count of each leaf and clause of `model` that records a positive one."""
    class_counts = []
    for value in model.values.values():
        if isinstance(value, Tree):
            class_counts += value.counts or ()
        elif isinstance(value, RuleSet):
            class_counts += [clause.counts for clause in flatten_clauses(value.clauses)]
    return [sum(counts) for counts in class_counts if counts and any(counts)]


def _describe_feature(feature: Feature, formatter: ConditionFormatter) -> str:
    facts: list[str] = [feature.kind]
    if feature.categories:
        facts.append(f"the values {', '.join(map(str, feature.categories))}")
    if feature.low is not None and feature.high is not None:
        low = _format_encoded_value(feature, feature.low, formatter)
        high = _format_encoded_value(feature, feature.high, formatter)
        facts.append(f"declared from {low} to {high}")
    if feature.optional:
        facts.append("may be missing")
    return f"{feature.name}: {'; '.join(facts)}"


def _format_encoded_value(feature: Feature, value: float, formatter: ConditionFormatter) -> str:
    decoded = feature.decode(value) if feature.kind == "date" else float(f"{value:.6g}")
    return formatter.format_value(feature, decoded)


def _describe_rules(sizes: list[int]) -> Iterator[str]:
    yield "Each rule's conditions, and what it predicts or adds. `conjoin show --all` lists them."
    if sizes:
        yield f"The rows of each class under {format_count(len(sizes), 'rule')}. The smallest has {min(sizes):,}."


def _describe_thresholds(thresholds: Iterable[Threshold], formatter: ConditionFormatter) -> Iterator[str]:
    bounds_by_feature: dict[str, set[float]] = defaultdict(set)
    for threshold in thresholds:
        bounds_by_feature[threshold.feature].add(threshold.bound)
    for name, bounds in bounds_by_feature.items():
        feature = formatter.features[name]
        if feature.kind == "date":
            texts = [_format_encoded_value(feature, bound, formatter) for bound in sorted(bounds)]
        else:
            texts = [format_number(bound) for bound in sorted(bounds)]
        yield f"{name}: {', '.join(texts)}"


def _describe_linear_terms(terms: list[Slope | Points], formatter: ConditionFormatter) -> Iterator[str]:
    if terms:
        yield f"Weights for {format_list(list(dict.fromkeys(term.feature for term in terms)))}."
    imputed_values: dict[str, list[str]] = defaultdict(list)
    for term in terms:
        feature = formatter.features[term.feature]
        if isinstance(term, Slope) and term.weight and term.blank and feature.kind != "date":
            imputed_values[term.feature].append(_format_encoded_value(feature, term.blank / term.weight, formatter))
    for name, values in imputed_values.items():
        alternatives = format_list(list(dict.fromkeys(values)), "or")
        yield f"A missing {name} counts as {alternatives}. If learned, that is its rounded training mean."


def _describe_site(site: Site, decision: Decision, formatter: ConditionFormatter) -> Iterator[str]:
    target = decision.target
    labels = [f"{target.name} = {formatter.format_value(target, label)}" for label in site.classes]
    label_counts = zip(labels, site.class_counts, strict=True)
    yield "; ".join(f"{format_count(count, 'row')} with {label}" for label, count in label_counts)
    if site.shares:
        proportions = format_list([format_number(proportion) for proportion in site.shares])
        yield f"As weighted for learning, their shares were {proportions}."
    if site.rows_per_person != 1:
        yield f"A row's person has about {format_number(site.rows_per_person)} rows on average."
    for name, summaries in site.features.items():
        feature = formatter.features.get(name) or Feature(name)
        for label, summary in zip(labels, summaries, strict=True):
            yield f"{name}, with {label}: {_describe_summary(feature, summary, formatter)}"


def _describe_source_information(decision: Decision, formatter: ConditionFormatter, prefix: str = "") -> Iterator[str]:
    """Yield the lines on the stored information of `decision` and of its sources, each starting with `prefix`."""
    for site in decision.sites:
        if site.information:
            yield from (prefix + line for line in _describe_information(site.information, formatter))
    for source in decision.sources:
        yield from _describe_source_information(source.decision, formatter, f"{prefix}{source.name}: ")


def _describe_information(information: Information, formatter: ConditionFormatter) -> Iterator[str]:
    matrices = {
        "The Hessian of the log-likelihood": information.hessian,
        "The second moments of the columns, which give their means and correlations": information.moments,
    }
    for description, factor in matrices.items():
        size = len(factor.diagonal)
        yield f"{description}: a {size} by {size} matrix, stored as {size + len(factor.multiples):,} rounded numbers."
    for term in information.terms:
        feature = formatter.features.get(term.feature) or Feature(term.feature)
        if term.categories:
            reference, *others = (formatter.format_value(feature, label) for label in term.categories)
            text = f"{term.feature} has a column for {format_list(others)}, against {reference}"
        else:
            center = _format_encoded_value(feature, term.center, formatter)
            text = f"{term.feature} has a column centered at {center}, with the scale {format_number(term.scale, 6)}"
        if term.variance_inflation != 1:
            text += f"; its variance inflation is {format_number(term.variance_inflation, 3)}"
        yield f"{text}."


def _describe_summary(feature: Feature, summary: Summary | None, formatter: ConditionFormatter) -> str:
    if summary is None:
        return "withheld"
    if isinstance(summary, Frequencies):
        counts = (f"{formatter.format_value(feature, label)} in about {count:,}" for label, count in summary.categories)
        details = ", ".join(counts)
    elif isinstance(summary, Moments):
        mean = _format_encoded_value(feature, summary.mean, formatter)
        details = f"mean about {mean}, deviation about {format_number(summary.variance**0.5, 3)}"
    else:
        details = f"{_format_encoded_value(feature, summary.value, formatter)} in all but a few people, if not in all"
    text = f"about {summary.count:,} recorded"
    return f"{text}; {details}" if details else text
