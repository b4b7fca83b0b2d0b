"""The charts' numbers against the models themselves, and the matplotlib functions that draw them."""

from io import BytesIO
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix, roc_auc_score

from conjoin.reports import plots
from conjoin.reports.charts.axes import COLOURS
from conjoin.reports.charts.bars import build_weight_bars
from conjoin.reports.charts.regions import build_region_map
from conjoin.reports.charts.synthetic_samples import SyntheticSamples
from conjoin.reports.charts.trees import build_tree_chart
from conjoin.rules import ConjoinError, Cut, Decision, Feature, Linear, Model, Ref, Slope
from conjoin.rules.text.formatting import ConditionFormatter
from tests.support.conformance_models import HEALTH, MODELS
from tests.support.report_samples import build_markup_samples, learn_model, read_patients

# Machado, Oliveira and Fernandes (2009), on linear RGB.
COLOUR_BLINDNESS = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("kind", ["tree", "linear"])
@pytest.mark.parametrize("axes", [("thalach", "age"), ("oldpeak", "cp")])
def test_build_region_map_matches_predict(kind, axes):
    model, random = learn_model(kind), np.random.default_rng(0)
    chart = build_region_map(SyntheticSamples(model), axes)
    x_feature, y_feature = (model.feature(name) for name in axes)
    area, wrong = 0.0, []
    for legend_index, (text, _) in enumerate(chart.legend):
        for left, right, bottom, top in chart.iter_boxes(legend_index):
            area += (right - left) * (top - bottom)
            for x, y in random.uniform((left, bottom), (right, top), (20, 2)):
                case = chart.fixed_values | {
                    x_feature.name: round(x) if x_feature.is_integer else x,
                    y_feature.name: y_feature.decode(round(y)),
                }
                wrong.append(
                    ConditionFormatter().format_prediction(model.decision.target, model.predict(case)[0]) != text
                )
    assert area == pytest.approx((chart.x.high - chart.x.low) * (chart.y.high - chart.y.low))
    # Only a slanted border over a real number is drawn in steps.
    assert np.mean(wrong) <= (0.01 if (kind, axes[0]) == ("linear", "oldpeak") else 0)


def test_build_weight_bars_gives_log_odds_changes():
    synthetic = SyntheticSamples(model := learn_model("linear"))
    (chart,) = build_weight_bars(synthetic)
    typical = {
        feature.name: feature.decode(code)
        for feature, code in zip(model.features, synthetic.typical_sample, strict=True)
    }
    expected = {}
    for feature_index, feature in enumerate(model.features):
        for change in synthetic.iter_changes(feature_index):
            cases = pd.DataFrame(
                [typical | {feature.name: feature.decode(code)} for code in (change.start, change.end)]
            )
            expected[change.text] = pytest.approx(np.diff(np.diff(np.log(model.predict_proba(cases))).ravel())[0])
    assert {bar.name: bar.value for bar in chart.bars} == expected


def test_build_tree_chart_keeps_totals_when_truncated():
    model = learn_model("tree")
    top = build_tree_chart(model, 1)
    assert top.is_truncated
    assert not build_tree_chart(model, 99).is_truncated
    assert top.counts == tuple(read_patients()["disease"].value_counts().sort_index())
    assert sum(int(child.outcome.split()[0]) if child.colour is None else 1 for child in top.children) == len(
        model.rules()
    )


def test_plot_roc_area_matches_the_auc(ax):
    model, rows = learn_model("linear"), read_patients("budapest")
    assert plots.plot_roc(model, rows, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(
        roc_auc_score(rows["disease"], model.predict_proba(rows)[:, 1]), abs=1e-3
    )


def test_plot_confusion_puts_true_classes_in_rows(ax):
    model, rows = learn_model("tree"), read_patients("budapest")
    plots.plot_confusion(model, rows, ax=ax)
    expected = confusion_matrix(rows["disease"].astype(int), model.predict(rows))
    assert {text.get_position()[::-1]: int(text.get_text()) for text in ax.texts} == dict(np.ndenumerate(expected))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["absent", "present"]


def test_plots_escape_mathtext():
    rows, tree, linear = build_markup_samples()
    figure = Figure()
    axes = iter(figure.subplots(1, 6))
    for plot, *arguments in (
        (plots.plot_tree, tree),
        (plots.plot_weights, linear),
        (plots.plot_regions, tree),
        (plots.plot_roc, {"$x_$": tree, "_b": linear}, rows),
        (plots.plot_calibration, linear, rows),
        (plots.plot_confusion, tree, rows),
    ):
        assert plot(*arguments, ax=next(axes)).has_data()
    figure.savefig(BytesIO(), format="svg")


def test_plots_reject_unsupported_models(ax):
    with pytest.raises(ConjoinError, match="is not one tree"):
        plots.plot_tree(learn_model("linear"), ax=ax)
    with pytest.raises(ConjoinError, match="label must be one of .*, got None"):
        plots.plot_weights(MODELS["softmax"], ax=ax)


@pytest.mark.parametrize("matrix", COLOUR_BLINDNESS.values(), ids=COLOUR_BLINDNESS)
def test_palette_is_distinguishable_with_colour_blindness(matrix):
    def compute_min_distance(colours):
        seen = (np.array([to_rgb(colour) for colour in colours]) ** 2.2 @ np.transpose(matrix)).clip(0) ** (1 / 2.2)
        return min(np.linalg.norm(one - other) for one, other in combinations(seen, 2))

    assert compute_min_distance(COLOURS[:2]) > 0.6
    assert compute_min_distance(COLOURS) > 0.1


def test_features_by_importance_finds_the_top_of_many_features():
    features = tuple(Feature(f"f{number}", low=0, high=1) for number in range(300))
    form = Linear(tuple(Slope(feature.name, 1.0 if feature.name == "f290" else 1e-4) for feature in features), -0.5)
    synthetic = SyntheticSamples(Model(features, {"score": form}, (Decision(HEALTH, Cut(Ref("score"))),)))
    assert synthetic.features_by_importance[0] == 290
