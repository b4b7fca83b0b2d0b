"""The versions, keys and values of XGBoost's JSON document whose effect on predictions is known."""

from typing import Any

from ..core.options import MULTI_TARGET_HINT, make_unsupported_error

OLDEST_VERSION = (1, 0)
NEWEST_VERSION = (3, 5)
"""A minor version can change predictions without adding a key, as 3.2 did by clamping `base_score`."""

_OBJECTIVES = ("binary:logistic", "binary:hinge", "multi:softprob", "multi:softmax")
_FEATURE_TYPES = {"float", "q", "int", "i", "c"}
_UPGRADE_HINT = "Upgrade Conjoin, or import the fitted model with from_estimator."

type _Schema = dict[str, _Schema | None]
"""The allowed keys of an object, or of each object in a list. None accepts any value."""


def _allow_keys(names: str, **children: _Schema) -> _Schema:
    return {**dict.fromkeys(names.split()), **children}


_TREE = _allow_keys(
    "id left_children right_children parents split_indices split_conditions split_type default_left "
    "categories categories_nodes categories_segments categories_sizes "
    "base_weights leaf_weights loss_changes sum_hessian leaf_child_counts",
    tree_param=_allow_keys("num_deleted num_feature num_nodes size_leaf_vector"),
)
_ENSEMBLE = _allow_keys(
    "tree_info iteration_indptr weight_drop",
    trees=_TREE,
    gbtree_model_param=_allow_keys("num_trees num_parallel_tree size_leaf_vector"),
    cats=_allow_keys("feature_segments sorted_idx", enc=_allow_keys("offsets utf8_bytes type values")),
)
_DOCUMENT = _allow_keys(
    "version",
    # `attributes` holds users' own metadata. XGBoost predicts with only `best_iteration` and `scikit_learn` of it.
    learner=_allow_keys(
        "attributes feature_names feature_types",
        learner_model_param=_allow_keys("base_score boost_from_average num_class num_feature num_target"),
        gradient_booster=_allow_keys("name weight_drop", model=_ENSEMBLE, gbtree=_allow_keys("name", model=_ENSEMBLE)),
        objective=_allow_keys(
            "name", reg_loss_param=_allow_keys("scale_pos_weight"), softmax_multiclass_param=_allow_keys("num_class")
        ),
    ),
)


def check_version(version: tuple[int, ...]) -> None:
    """Reject a file whose `version` is outside the range that has been compared with XGBoost."""
    if not OLDEST_VERSION <= version[:2] <= NEWEST_VERSION:
        actual, oldest, newest = (".".join(map(str, parts)) for parts in (version, OLDEST_VERSION, NEWEST_VERSION))
        raise make_unsupported_error(
            f"A file of XGBoost {actual}", f"Versions {oldest} to {newest} are supported. {_UPGRADE_HINT}"
        )


def check_document(document: dict[str, Any]) -> None:
    """Reject `document` if it has an unsupported booster, objective, feature type or key."""
    learner = document["learner"]
    booster = learner["gradient_booster"]["name"]
    if booster not in ("gbtree", "dart"):
        raise make_unsupported_error(f"XGBoost's booster {booster!r}")
    objective = learner["objective"]["name"]
    if objective not in _OBJECTIVES:
        raise make_unsupported_error(
            f"XGBoost's objective {objective!r}", f"Supported values: {', '.join(_OBJECTIVES)}."
        )
    parameters = learner["learner_model_param"]
    if int(parameters.get("num_target", 1)) > 1:
        raise make_unsupported_error("An XGBoost model with several targets", MULTI_TARGET_HINT)
    class_count = int(parameters["num_class"])
    if objective.startswith("multi:") != (class_count > 1):
        raise make_unsupported_error(f"XGBoost's objective {objective!r} with num_class={class_count}")
    if unknown_types := set(learner.get("feature_types") or ()) - _FEATURE_TYPES:
        raise make_unsupported_error(f"XGBoost's feature type {min(unknown_types)!r}")
    _check_keys(document, _DOCUMENT, "")


def check_ensemble(ensemble: dict[str, Any], tree_weights: list[float] | None) -> None:
    """Raise ValueError unless the trees of `ensemble` agree with its per-tree lists and with `tree_weights`."""
    trees = ensemble["trees"]
    counts = {"num_trees": int(ensemble["gbtree_model_param"]["num_trees"]), "tree_info": len(ensemble["tree_info"])}
    if tree_weights:
        counts["weight_drop"] = len(tree_weights)
    for key, count in counts.items():
        if count != len(trees):
            raise ValueError(f"it has {len(trees)} trees, but {key} gives {count}")
    # XGBoost places each tree by its id, not by its index in the list.
    if [tree["id"] for tree in trees] != list(range(len(trees))):
        raise ValueError("its tree ids are not in order")


def _check_keys(node: Any, schema: _Schema, path: str) -> None:
    for entry in node if isinstance(node, list) else [node]:
        for key, value in entry.items():
            if key not in schema:
                raise make_unsupported_error(
                    f"An XGBoost model with the unknown key {path + key!r}", "Upgrade Conjoin."
                )
            if (child_schema := schema[key]) is not None:
                _check_keys(value, child_schema, f"{path}{key}.")
