"""The matplotlib renderer of the charts in `charts`. Each function draws on `ax`, or on a new figure if it is None."""

from importlib.util import find_spec
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.patches import PathPatch
lazy from matplotlib.path import Path

from ..rules import ConjoinError
from .charts.axes import COLOURS, Axis
from .charts.bars import BarChart
from .charts.forest import ForestChart
from .charts.performance import ConfusionMatrix, CurveChart
from .charts.regions import RegionMap
from .charts.trees import TreeNode

_HATCHES = ("", "//", "--", "||", "++")
_LINE_STYLES = ("-", "--", ":", "-.")
_GREY = "0.55"
_LIGHT_GREY = "0.75"


def require_matplotlib() -> None:
    """Raise `ConjoinError` if the optional dependency matplotlib is not installed."""
    if find_spec("matplotlib") is None:
        raise ConjoinError("Plots need matplotlib. Install it with: pip install matplotlib")


def draw_curves(chart: CurveChart, ax: Any) -> Any:
    """Draw the lines of `chart` and its diagonal."""
    ax = _get_or_create_axes(ax, 6, 6)
    legend_entries = []
    background_artists = []
    for line in chart.background_lines:
        background_artists += ax.plot(line.x, line.y, color=_LIGHT_GREY, linewidth=0.7)
    if background_artists:
        legend_entries.append((background_artists[0], chart.background_lines[0].name))
    for line, colour, line_style in zip(chart.lines, cycle(COLOURS), cycle(_LINE_STYLES)):
        (artist,) = ax.plot(line.x, line.y, color=colour, linestyle=line_style, marker="o" if line.intervals else "")
        legend_entries.append((artist, line.name))
        if line.intervals:
            lows, highs = zip(*line.intervals, strict=True)
            ax.vlines(line.x, lows, highs, color=colour, alpha=0.55)
    (diagonal,) = ax.plot([0, 1], [0, 1], color=_GREY, linewidth=0.8)
    legend_entries.append((diagonal, chart.diagonal_name))
    _configure_axes(ax, chart.x, chart.y)
    ax.set(title=_escape_math(chart.title), aspect="equal")
    artists, names = zip(*legend_entries, strict=True)
    ax.legend(artists, [_escape_math(name) for name in names], loc="lower right")
    return ax


def draw_tree(root: TreeNode, ax: Any) -> Any:
    """Draw the tree under `root` from left to right, with one leaf a row."""
    boxes: list[tuple[int, float, TreeNode]] = []
    edges: list[tuple[list[float], list[float]]] = []
    leaf_count = 0

    def lay_out_node(node: TreeNode, level: int) -> float:
        nonlocal leaf_count
        child_ys = [lay_out_node(child, level + 1) for child in node.children]
        if child_ys:
            y = sum(child_ys) / len(child_ys)
        else:
            y = -leaf_count
            leaf_count += 1
        for child_y in child_ys:
            edges.append(([level, level + 0.5, level + 0.5, level + 1], [y, y, child_y, child_y]))
        boxes.append((level, y, node))
        return y

    lay_out_node(root, 0)
    level_count = max(level for level, _, _ in boxes) + 1
    ax = _get_or_create_axes(ax, 2.2 * level_count, 0.8 * leaf_count + 0.4)
    for xs, ys in edges:
        ax.plot(xs, ys, color=_GREY, linewidth=0.8)
    for x, y, node in boxes:
        text = "\n".join(fill(part, 28) for part in (node.condition, node.outcome, node.row_count_text) if part)
        box_style = {"boxstyle": "round", "facecolor": "white", "edgecolor": _get_colour(node.colour)}
        ax.text(x, y, _escape_math(text), ha="center", va="center", fontsize=8, bbox=box_style)
    ax.set(xlim=(-0.5, level_count - 0.5), ylim=(0.5 - leaf_count, 0.5))
    ax.set_axis_off()
    return ax


def draw_bars(chart: BarChart, ax: Any) -> Any:
    """Draw the bars of `chart` horizontally, the first at the top."""
    ax = _get_or_create_axes(ax, 8, 1.2 + 0.3 * len(chart.bars))
    ys = range(len(chart.bars))
    colours = [_get_colour(chart.get_colour_index(bar)) for bar in chart.bars]
    container = ax.barh(ys, [bar.value for bar in chart.bars], color=colours)
    ax.bar_label(container, [bar.text for bar in chart.bars], padding=3)
    ax.set_yticks(ys, [_escape_math(bar.name) for bar in chart.bars])
    ax.axvline(0, color="black", linewidth=0.8)
    x_label = " ←   → ".join(text for text, _ in chart.directions)
    ax.set(title=_escape_math(chart.title), xlabel=_escape_math(x_label), xmargin=0.15)
    ax.yaxis.set_inverted(True)
    return ax


def draw_forest(chart: ForestChart, ax: Any) -> Any:
    """Draw the rows of `chart` from the top down, with their odds ratios as text on the right."""
    ax = _get_or_create_axes(ax, 10, 1.4 + 0.25 * len(chart.rows))
    for y, row in enumerate(chart.rows):
        visible = chart.clip_interval(row)
        colour = COLOURS[0] if row.is_site else "black"
        ax.hlines(y, visible.low, visible.high, color=colour)
        ax.plot(visible.value, y, color=colour, marker="s" if row.is_site else "D", markersize=4 if row.is_site else 6)
    ys = range(len(chart.rows))
    ax.set_yticks(ys, [_escape_math(row.name) for row in chart.rows])
    for label, row in zip(ax.get_yticklabels(), chart.rows, strict=True):
        label.set_color(COLOURS[0] if row.is_site else "black")
        label.set_fontweight("bold" if row.is_disputed else "normal")
    ax.secondary_yaxis("right").set_yticks(ys, [row.text for row in chart.rows])
    ax.set_xticks(*zip(*chart.axis.ticks, strict=True))
    ax.axvline(0, color=_GREY, linewidth=0.8)
    ax.set(xlim=(chart.axis.low, chart.axis.high), ylim=(len(chart.rows) - 0.5, -0.5))
    ax.set(title=_escape_math(chart.title), xlabel="\n".join([chart.axis.title, *chart.omissions]))
    return ax


def draw_region_map(chart: RegionMap, fixed_values_text: str, ax: Any) -> Any:
    """Draw the regions of `chart`, with `fixed_values_text` in the title."""
    ax = _get_or_create_axes(ax, 7, 6)
    patches = []
    for legend_index, (text, colour_index) in enumerate(chart.legend):
        polygons = []
        for left, right, bottom, top in chart.iter_boxes(legend_index):
            polygons.append([(left, bottom), (right, bottom), (right, top), (left, top)])
        patch = PathPatch(
            Path.make_compound_path_from_polys(np.array(polygons)),
            label=_escape_math(text),
            facecolor=(_get_colour(colour_index), 0.4),
            edgecolor=_GREY,
            hatch=_HATCHES[colour_index % len(_HATCHES)] if colour_index >= 0 else "..",
            linewidth=0,
        )
        patches.append(ax.add_patch(patch))
    _configure_axes(ax, chart.x, chart.y)
    title = f"With {fill(fixed_values_text, 90, max_lines=4)}" if fixed_values_text else ""
    ax.set_title(_escape_math(title), fontsize=8)
    ax.legend(patches, [patch.get_label() for patch in patches], fontsize=8)
    return ax


def draw_confusion_matrix(matrix: ConfusionMatrix, title: str, ax: Any) -> Any:
    """Draw `matrix`, whose counts must be exact, with the true classes as rows."""
    ax = _get_or_create_axes(ax, 5.5, 5)
    counts = np.array(matrix.bounds)[..., 0]
    ax.imshow(counts / counts.sum(axis=1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=2)
    for (row, column), count in np.ndenumerate(counts):
        ax.text(column, row, f"{count:,}", ha="center", va="center")
    ax.set_xticks(range(len(matrix.predicted_labels)), list(map(_escape_math, matrix.predicted_labels)))
    ax.set_yticks(range(len(matrix.true_labels)), list(map(_escape_math, matrix.true_labels)))
    ax.set(xlabel="predicted", ylabel="recorded", title=_escape_math(title))
    return ax


def _get_or_create_axes(ax: Any, width: float, height: float) -> Any:
    if ax is not None:
        return ax
    require_matplotlib()
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _configure_axes(ax: Any, x: Axis, y: Axis) -> None:
    for plot_axis, axis in ((ax.xaxis, x), (ax.yaxis, y)):
        plot_axis.set_ticks([value for value, _ in axis.ticks], [_escape_math(text) for _, text in axis.ticks])
        plot_axis.set_label_text(_escape_math(axis.title))
    ax.set(xlim=(x.low, x.high), ylim=(y.low, y.high))


def _get_colour(colour_index: int | None) -> str:
    if colour_index is None or colour_index < 0:
        return _GREY
    return COLOURS[colour_index % len(COLOURS)]


def _escape_math(text: str) -> str:
    """Escape the dollar signs in `text`, between which matplotlib would parse mathtext."""
    return text.replace("$", r"\$")
