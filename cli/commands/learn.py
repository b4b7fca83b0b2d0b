"""conjoin learn"""

from enum import StrEnum
from typing import Annotated, Any, NamedTuple

from typer import Option
lazy from pandas import DataFrame

from ..inputs import add_table_options, read_input_table
from ..options import DataPath, Dictionary, Group, Json, ModelOutput, make_column_option
from ..output import print_json, print_stderr, print_stdout
from ..overwriting import reject_overwriting_inputs
from ..target_column import select_labelled_rows, validate_target_role
lazy from ... import learners
lazy from ...formats.groups import Grouping, resolve_groups
lazy from ...formats.tables import get_frame_dictionary
lazy from ...formats.tables.identifiers import is_identifier, is_person_name
lazy from ...learners.decisions import DecisionOptions
lazy from ...learners.exceptions.fitting import fit_exception_rules
lazy from ...learners.risk_score.fitting import fit_risk_score
lazy from ...learners.training import prepare_training_data
lazy from ...learners.tree.growing import grow_tree
lazy from ...reports.evaluation import Evaluation, cross_validate, evaluate, protect_evaluation
lazy from ...rules import ConjoinError, Model
lazy from ...rules.disclosure import MIN_PEOPLE
lazy from ...rules.runtime.rows import as_table
lazy from ...rules.text.description import describe_model


class _Learner(NamedTuple):
    class_name: str
    fixed_parameters: dict[str, str]
    user_parameters: tuple[str, ...]


_LEARNERS = {
    "exceptions": _Learner("ExceptionRulesClassifier", {}, ("max_conditions", "preset", "increasing", "decreasing")),
    "score": _Learner("RiskScoreClassifier", {}, ("max_conditions", "max_points", "increasing", "decreasing")),
    "tree": _Learner("TreeRulesClassifier", {}, ("max_conditions",)),
    "svm": _Learner("LinearRulesClassifier", {"loss": "hinge"}, ()),
    "logistic": _Learner("LinearRulesClassifier", {"loss": "log"}, ()),
    "concepts": _Learner("ConceptTreeClassifier", {}, ()),
}
Method = StrEnum("Method", list(_LEARNERS))
Preset = StrEnum("Preset", ["paper"])


@add_table_options
def run_command(
    data: DataPath,
    target: Annotated[str, make_column_option("The column to predict.")],
    output: ModelOutput,
    method: Annotated[Method, Option(help="The kind of model.")] = Method["exceptions"],
    drop: Annotated[list[str] | None, make_column_option("Leave a column out. May be repeated.")] = None,
    categorical: Annotated[
        list[str] | None, make_column_option("Take a column's values as categories. May be repeated.")
    ] = None,
    max_conditions: Annotated[int | None, Option(min=0, help="Limit the size of rules, a score or a tree.")] = None,
    max_points: Annotated[int | None, Option(min=1, help="Limit the points of a score's condition.")] = None,
    preset: Annotated[Preset | None, Option(help="Find exceptions with the published method's settings.")] = None,
    increasing: Annotated[
        list[str] | None, make_column_option("The second class's risk never falls with this column. May be repeated.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, make_column_option("The second class's risk never rises with this column. May be repeated.")
    ] = None,
    balanced: Annotated[
        bool, Option("--balanced", help="Predict as if each class were equally common. The risks stay the same.")
    ] = False,
    threshold: Annotated[float | None, Option(metavar="P", help="Predict --positive from this probability up.")] = None,
    costs: Annotated[
        tuple[float, float] | None, Option(metavar="FP FN", help="Predict at least cost: of a false alarm, and a miss.")
    ] = None,
    cv: Annotated[int | None, Option(min=2, metavar="FOLDS", help="Also cross-validate.")] = None,
    group: Group = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class to detect. By default, the second of two.")
    ] = None,
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Learn a model from a table. Its file holds no single row, so it can be sent to another site.

    Example: `conjoin learn cleveland.csv --target disease -o cleveland.json --cv 5`
    """
    reject_overwriting_inputs(output, data)
    options = _select_options(
        method.value,
        max_conditions=max_conditions,
        max_points=max_points,
        preset=preset and preset.value,
        increasing=increasing or None,
        decreasing=decreasing or None,
    )
    options |= _select_decision_options(balanced, threshold, costs, positive)
    validate_target_role(target, "group", group, drop)
    frame, y, grouping = _read_training_data(data, dictionary, target, group, drop or [], categorical or [])
    model = _fit_model(method.value, frame, y, grouping, options)
    is_cross_validated = cv is not None or group is not None
    if is_cross_validated:
        estimator = _build_estimator(method.value, grouping.dictionary, options)
        result = cross_validate(estimator, frame, y, folds=cv or 5, groups=grouping.column, positive=positive)
    else:
        models = {model.decision.method: model}
        result = evaluate(models, frame, y, positive=positive, training=frame, groups=grouping.column)
    model.save(output)
    _warn_of_empty_features(model)
    for note in grouping.notes:
        if note not in model.decision.notes:
            print_stderr(note)
    if json:
        summary = {"output": str(output), "method": model.decision.method, "size": model.size._asdict()}
        print_json(summary | {"notes": model.decision.notes, "evaluation": protect_evaluation(result)})
    elif is_cross_validated:
        print_stdout(f"{describe_model(model)}\n\n{result}")
    else:
        print_stdout(f"{describe_model(model)}\n\n{_format_training_fit(result, y)}")
    print_stderr(f"Wrote {output}.")


def _format_training_fit(evaluation: Evaluation, y: Any) -> str:
    """Return the AUC of `evaluation` if it has two classes, and its accuracy beside that of the majority of `y`."""
    figures = evaluation.models[0].figures
    majority_rate = y.value_counts(normalize=True).max()
    text = f"accuracy is {figures['accuracy'].value:.1%} (the most common class alone gets {majority_rate:.1%})"
    if "auc" in figures and y.nunique() == 2:
        text = f"AUC is {figures['auc'].value:.3f} and its {text}"
    return f"Its {text} on its {evaluation.rows:,} training rows, which flatters it. For a fair figure, add --cv 5."


def _select_options(method: str, **options: Any) -> dict[str, Any]:
    """Return the `options` that are not None, and raise `ConjoinError` if `method` does not accept one."""
    provided_options = {name: value for name, value in options.items() if value is not None}
    unsupported = provided_options.keys() - _LEARNERS[method].user_parameters
    if unsupported:
        name = min(unsupported)
        flag = name.replace("_", "-")
        raise ConjoinError(f"--{flag} does not apply to --method {method}. Omit it, or choose another method.")
    return provided_options


def _select_decision_options(
    balanced: bool, threshold: float | None, costs: tuple[float, float] | None, positive: str | None
) -> dict[str, Any]:
    """Return the estimator parameters that choose the predicted class. `positive` alone only affects the evaluation."""
    option_count = balanced + (threshold is not None) + (costs is not None)
    if option_count > 1:
        raise ConjoinError("--balanced, --threshold and --costs are mutually exclusive. Pass only one of them.")
    if not option_count:
        return {}
    options = DecisionOptions("balanced" if balanced else None, threshold, costs, positive)
    options.validate()
    return options._asdict()


def _read_training_data(
    data: str, dictionary: Any, target: str, group: str | None, drop: list[str], categorical: list[str]
) -> tuple[DataFrame, Any, Grouping]:
    """Return the input columns, the labels and the grouping of the labelled rows of the table `data`."""
    # A dropped column that names people is not learned from, but still groups the rows.
    person_columns = [name for name in drop if name != group and is_person_name(name)]
    drop = [name for name in drop if name not in (group, *person_columns)]
    categorical = [*categorical, *person_columns]
    frame = read_input_table(data, dictionary, group, target=target, drop=drop, categorical=categorical)
    dictionary = get_frame_dictionary(frame, dictionary)
    for name in map(dictionary.get_canonical_name, person_columns):
        dictionary = dictionary.with_column_fields(name, type="id" if is_identifier(name, frame[name]) else "ignore")
    target_column = dictionary.get_canonical_name(target)
    frame = select_labelled_rows(frame, target_column, data)
    y = frame.pop(target_column)
    grouping = resolve_groups(as_table(frame), dictionary, group, labels=y.to_numpy())
    _validate_classes(y, data, are_declared=bool(grouping.dictionary.get_column(target).categories))
    if all(grouping.dictionary.get_column(name).ignored for name in frame.columns):
        raise ConjoinError(f"{data}: there is no column to learn from besides {target!r}. Add some, or drop fewer.")
    return frame, y, grouping


def _build_estimator(method: str, dictionary: Any, options: dict[str, Any]) -> Any:
    learner = _LEARNERS[method]
    return getattr(learners, learner.class_name)(dictionary=dictionary, **learner.fixed_parameters, **options)


def _fit_model(method: str, frame: DataFrame, y: Any, grouping: Grouping, options: dict[str, Any]) -> Model:
    """Fit `method`. Rules, scores and trees bypass their estimators, as scikit-learn takes long to import."""
    if method not in ("exceptions", "score", "tree"):
        return _build_estimator(method, grouping.dictionary, options).fit(frame, y, groups=grouping.column).model_
    fit_options = dict(options)
    decision_options = DecisionOptions(*(fit_options.pop(name, None) for name in DecisionOptions._fields))
    training = prepare_training_data(
        as_table(frame), y.name, y, grouping.dictionary, decision_options=decision_options, grouping=grouping
    )
    # A dictionary of these functions would import all of them.
    if method == "tree":
        model = grow_tree(training, **fit_options)
    elif method == "score":
        model = fit_risk_score(training, **fit_options)
    else:
        model = fit_exception_rules(training, **fit_options)
    return training.decision_rule.apply_to_model(model)


def _validate_classes(y: Any, source_name: str, *, are_declared: bool) -> None:
    """Raise `ConjoinError` if `y` has one class and the classes are not declared, or has only tiny classes."""
    classes = y.unique().tolist()
    if len(classes) == 1 and not are_declared:
        raise ConjoinError(
            f"{source_name}: {y.name!r} is {classes[0]!r} in every row, so there is nothing to tell apart. Choose "
            "another target. If this site has only one of a study's classes, list them all in a data dictionary."
        )
    if len(classes) > 2 and y.value_counts().max() < MIN_PEOPLE:
        raise ConjoinError(f"{source_name}: no class of {y.name!r} has {MIN_PEOPLE} rows. Add rows, or merge classes.")


def _warn_of_empty_features(model: Model) -> None:
    for feature in model.features:
        if feature.categorical and not feature.categories:
            print_stderr(
                f"No value of {feature.name!r} occurs in {MIN_PEOPLE} rows, so none is in the model. Try --drop."
            )
