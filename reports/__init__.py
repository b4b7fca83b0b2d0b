"""Evaluation of models on data, and presentation of results."""

lazy from .coefficients import summarize_coefficients
lazy from .disclosure_report import disclosure
lazy from .evaluation import combine, cross_validate, evaluate, protect_evaluation, read_evaluation, save_evaluation
lazy from .html import Report, evidence, report
lazy from .plots import plot_calibration, plot_confusion, plot_forest, plot_regions, plot_roc, plot_tree, plot_weights

__all__ = [
    "Report",
    "combine",
    "cross_validate",
    "disclosure",
    "evaluate",
    "evidence",
    "plot_calibration",
    "plot_confusion",
    "plot_forest",
    "plot_regions",
    "plot_roc",
    "plot_tree",
    "plot_weights",
    "protect_evaluation",
    "read_evaluation",
    "report",
    "save_evaluation",
    "summarize_coefficients",
]
