"""`report` and `evidence`: the sections of each kind of page, and their order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...rules import ConjoinError, Model, as_model
from ...rules.common.files import FilePath
from ...rules.runtime.rows import Rows
from ...rules.text.formatting import ConditionFormatter, format_list
from ..answers import Record
from ..naming import assign_model_names
from .blocks import Aside, Block, Heading, Omission, Section
from .concepts import build_hierarchy_section, describe_hierarchy
from .models import build_features_section, build_introduction, build_model_sections
from .performance import build_performance_sections
from .provenance import build_provenance_section, build_rule_file_sections
from .rendering import Report
from .results import build_result_page


def report(
    models: Any,
    data: Rows = None,
    target: str | None = None,
    *,
    groups: Any = None,
    results: Any = (),
    axes: Sequence[str] | None = None,
    title: str | None = None,
    rules: str | Path | Sequence[str | Path] = (),
    files: FilePath | Sequence[FilePath] = (),
    command: str | None = None,
) -> Report:
    """Return a page on `models`: a model, a fitted estimator or a concept hierarchy, or a list or a dict of them.

    Args:
        data: Rows with their true classes, to evaluate the models on. The page contains none of them.
        target: The column of true classes, if it is not the models' target.
        groups: Each row's person, as a column name or an array. By default, an identifier column with repeats.
        results: Results to show as well, of any type that `evidence` accepts.
        axes: The two features of the map.
        title: The heading of the page.
        rules: Rule files to quote, each as text or a Path.
        files: The files whose hashes the page records.
        command: The command line to record.
    """
    subjects = assign_model_names(models)
    hierarchies = {name: _get_hierarchy(subject) for name, subject in subjects.items()}
    named_models = {name: as_model(subject) for name, subject in subjects.items() if subject is not hierarchies[name]}
    has_several_subjects = len(subjects) > 1
    opening: list[Block] = []
    sections = [_build_result_section(result, data, groups) for result in _as_sequence(results)]
    sections += build_rule_file_sections(_as_sequence(rules))
    for name, hierarchy in hierarchies.items():
        if has_several_subjects:
            opening.append(Heading(name))
        subject_sections = [] if hierarchy is None else [build_hierarchy_section(hierarchy)]
        if name in named_models:
            model = named_models[name]
            opening += build_introduction(model)
            subject_sections += build_model_sections(model, _select_axes(model, axes, named_models.values()))
        else:
            opening.append(describe_hierarchy(subjects[name]))
        if has_several_subjects:
            subject_sections = [_prefix_subject(section, name) for section in subject_sections]
        sections += subject_sections
    if data is not None:
        if not named_models:
            raise ConjoinError("A concept hierarchy cannot be evaluated on data. Omit data, or pass its model instead.")
        if has_several_subjects:
            opening.append(Heading("On the table"))
        summary, performance_sections = build_performance_sections(named_models, data, target, groups)
        opening += summary
        sections += performance_sections
    features = {feature.name: feature for model in named_models.values() for feature in model.features}
    if features:
        sections.append(build_features_section(list(features.values())))
    sections += list(_build_omission_sections(opening, sections))
    sections.append(build_provenance_section(_as_sequence(files), named_models, command))
    titled_sections = [section for section in sections if section.title]
    return Report("Model report", title or _build_default_title(named_models), opening, titled_sections)


def evidence(
    result: Any,
    question: str | None = None,
    *,
    rules: str | Path | Sequence[str | Path] = (),
    files: FilePath | Sequence[FilePath] = (),
    command: str | None = None,
    lines: Sequence[str] = (),
    first_row: int | None = None,
    record: Record | None = None,
    groups: Any = None,
) -> Report:
    """Return a page on the `result` of query, find, diff, check, counterfactual, explain or find_exceptions.

    `rules`, `files` and `command` are as in `report`.

    Args:
        question: The title of the page.
        lines: Sentences to add after the verdict.
        first_row: The number of the row that is explained, or of the first of several.
        record: The output of `Answers.as_dict`, if it has already been computed.
        groups: For a query over a table, each row's person, as in `report`.
    """
    page = build_result_page(result, first_row, record, groups)
    opening = [*page.verdicts, *lines]
    sections = list(page.sections)
    if page.remarks:
        sections.append(Section("What this covers", page.remarks))
    sections += build_rule_file_sections(_as_sequence(rules))
    sections += list(_build_omission_sections(opening, sections))
    sections.append(build_provenance_section(_as_sequence(files), {}, command))
    return Report("Evidence", question or page.question, opening, sections)


def _as_sequence(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _get_hierarchy(subject: Any) -> Any:
    """Return the concept hierarchy that `subject` is or contains, or None."""
    hierarchy = getattr(subject, "hierarchy_", subject)
    return hierarchy if hasattr(hierarchy, "concepts") else None


def _select_axes(model: Model, axes: Sequence[str] | None, all_models: Iterable[Model]) -> Sequence[str] | None:
    """Return None if `model` lacks `axes` and one of `all_models` has them. If none has them, the map raises."""

    def has_axes(candidate: Model) -> bool:
        return set(axes or ()) <= {feature.name for feature in candidate.features}

    return axes if has_axes(model) or not any(map(has_axes, all_models)) else None


def _prefix_subject(section: Section, name: str) -> Section:
    return section._replace(subject=f"{name}: {section.subject}" if section.subject else name)


def _build_result_section(result: Any, data: Rows, groups: Any) -> Section:
    """Return `result` as one section. `groups` applies to it only if it is a query over `data`."""
    is_same_table = data is not None and getattr(result, "data", None) is data
    page = build_result_page(result, groups=groups if is_same_table else None)
    blocks = list(page.verdicts)
    for section in page.sections:
        blocks += [Heading(section.title), *section.blocks]
    blocks += map(Aside, page.remarks)
    return Section(page.question, blocks)


def _build_omission_sections(opening: Sequence[Block], sections: Sequence[Section]) -> Iterator[Section]:
    """Yield a section that repeats each `Omission` in `opening` and `sections`, if there is any."""
    texts = []
    for section in (Section("", opening), *sections):
        prefix = f"{section.subject}: " if section.subject else ""
        texts += [prefix + block.text for block in section.blocks if isinstance(block, Omission)]
    if texts:
        yield Section("What this page leaves out", texts)


def _build_default_title(models: Mapping[str, Model]) -> str:
    targets = [decision.target for model in models.values() for decision in model.decisions]
    names = list(dict.fromkeys(map(ConditionFormatter().format_name, targets)))
    return f"Predicting {format_list(names)}" if names else "Concepts among the cases"
