"""The versions, keys and values of LightGBM's text format whose effect on predictions is known."""

import re
from collections.abc import Collection, Iterable, Mapping

from ..core.options import make_unsupported_error

_VERSIONS = ("v2", "v3", "v4")
_OBJECTIVE_OPTIONS = {
    "binary": {"sigmoid"},
    "cross_entropy": set[str](),
    "multiclass": {"num_class"},
    "multiclassova": {"num_class", "sigmoid"},
}
_HEADER_KEYS = (
    "tree version num_class num_tree_per_iteration label_index max_feature_idx objective average_output "
    "feature_names monotone_constraints feature_infos tree_sizes"
)
_TREE_KEYS = (
    "num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child leaf_value leaf_weight "
    "leaf_count internal_value internal_weight internal_count cat_boundaries cat_threshold is_linear shrinkage"
)
_FOOTER = re.compile(
    r"\s*(feature[ _]importances:(\n.+=[\d.e+-]+(?=\n))*)?"
    # Training parameters: LightGBM does not save those that affect prediction.
    r"\s*(parameters:(\n+\[.*\])*\s*end of parameters)?"
    r"\s*(pandas_categorical:.*\s*)*"
)


def check_keys(header: Mapping[str, str], trees: Iterable[Mapping[str, str]]) -> None:
    """Reject an unknown version, a linear tree, or an unknown key in `header` or `trees`."""
    if header["version"] not in _VERSIONS:
        hint = f"Supported values: {', '.join(_VERSIONS)}. Upgrade Conjoin."
        raise make_unsupported_error(f"LightGBM's format version {header['version']!r}", hint)
    _reject_unknown_keys("header key", header, _HEADER_KEYS.split())
    tree_keys = set(_TREE_KEYS.split())
    for tree in trees:
        if tree.get("is_linear", "0") != "0":
            raise make_unsupported_error("LightGBM with linear_tree")
        _reject_unknown_keys("tree key", tree, tree_keys)


def parse_objective(header: Mapping[str, str]) -> tuple[str, float]:
    """Return the objective's name and its `sigmoid` slope, or reject the objective or one of its options."""
    name, *tokens = header.get("objective", "custom").split()
    if name not in _OBJECTIVE_OPTIONS:
        raise make_unsupported_error(
            f"LightGBM's objective {name!r}", f"Supported values: {', '.join(_OBJECTIVE_OPTIONS)}."
        )
    options = {key: value for key, _, value in (token.partition(":") for token in tokens)}
    _reject_unknown_keys("objective option", options, _OBJECTIVE_OPTIONS[name])
    class_count = int(header["num_class"])
    if name.startswith("multiclass") != (class_count > 1) or int(options.get("num_class", 1)) != class_count:
        raise make_unsupported_error(f"LightGBM's objective {header['objective']!r} with num_class={class_count}")
    slope = float(options.get("sigmoid", 1))
    if not slope > 0:
        raise ValueError(f"its sigmoid is {slope}")
    return name, slope


def check_footer(footer: str) -> None:
    """Reject any section of `footer`, the text after the trees, that is not known."""
    match = _FOOTER.match(footer)
    if remainder := footer[match.end() if match else 0 :]:
        line = remainder.partition("\n")[0][:80]
        if line == "parameters:" or "pandas_categorical:".startswith(line):
            raise ValueError("it is truncated, or its parameters are malformed")
        raise make_unsupported_error(
            f"A LightGBM model with the unknown section {line!r}", "Save it without that, or upgrade Conjoin."
        )


def _reject_unknown_keys(kind: str, keys: Iterable[str], allowed: Collection[str]) -> None:
    for key in keys:
        if key not in allowed:
            raise make_unsupported_error(f"A LightGBM model with the unknown {kind} {key[:80]!r}", "Upgrade Conjoin.")
