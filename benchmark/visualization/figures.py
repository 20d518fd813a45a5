"""The figures of a report. Each function takes plain values, keyed by panel title."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from io import BytesIO
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from geoshift.benchmark.visualization.page import PDF_CREATOR, Picture
from geoshift.tasks.config.task import Direction
from geoshift.tasks.core.arrays import Floats, Ints

OTHERS = "others"
COLORS = [colormaps["tab20"](n) for n in (*range(0, 20, 2), *range(1, 20, 2))]
# Names are not parsed as TeX, and a PDF embeds TrueType fonts, since publishers refuse Type 3.
STYLE: Any = {"text.parse_math": False, "font.size": 8, "axes.titlesize": 9, "pdf.fonttype": 42}
MAX_LABELS = 20  # classes or groups that fit in a legend or on an axis

DrawPanel = Callable[[Any, Any], None]  # draws one panel's content on its axes
Curves = Mapping[str, Sequence[tuple[float, float | None]]]


def plot_panels(
    description: str,
    contents: Mapping[str, Any],
    draw: DrawPanel,
    side: float = 2.9,
    columns: int = 4,
) -> Picture:
    """Draw a panel for each item of `contents`, `side` inches wide, with one shared legend."""
    columns = min(columns, len(contents))
    rows = ceil(len(contents) / columns)
    with rc_context(STYLE):
        figure = Figure((side * columns + 1.6, 0.9 * side * rows + 0.2), layout="constrained")
        handles: dict[str, Any] = {}
        for index, (title, content) in enumerate(contents.items(), 1):
            draw(axes := figure.add_subplot(rows, columns, index, title=title), content)
            handles |= {
                name: handle for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
            }
        if 0 < len(handles) <= MAX_LABELS + 2:
            figure.legend(handles.values(), handles, loc="outside right upper", frameon=False)
    return render_figure(description, figure)


def render_figure(description: str, figure: Figure) -> Picture:
    """Return `figure` as a PNG, with a function that renders it as a PDF."""

    def render_file(**options: Any) -> bytes:
        with rc_context(STYLE):
            figure.savefig(buffer := BytesIO(), **options)
        return buffer.getvalue()

    png = render_file(format="png", dpi=100, metadata={"Software": None})
    pdf_metadata = {"Creator": PDF_CREATOR, "CreationDate": None}
    return Picture(description, png, partial(render_file, format="pdf", metadata=pdf_metadata))


def _draw_matrix(
    axes: Any,
    values: Floats,
    rows: Sequence[str],
    columns: Sequence[str],
    format_spec: str,
    flags: NDArray[np.bool_] | None = None,
    **image_options: Any,
) -> None:
    """Draw `values` as an annotated heat map, with `!` in the cells where `flags` is set."""
    image = axes.imshow(values, aspect="auto", **image_options)
    if len(columns) > MAX_LABELS:
        return
    axes.set_yticks(range(len(rows)), [name[:40] for name in rows])
    axes.set_xticks(range(len(columns)), [name[:18] for name in columns], rotation=35, ha="right")
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value) and (value or "+" in format_spec):
            color = "white" if sum(image.to_rgba(value)[:3]) < 1.3 else "black"
            mark = " !" if flags is not None and flags[row, column] else ""
            text = f"{value:{format_spec}}{mark}"
            axes.text(column, row, text, ha="center", va="center", color=color, fontsize=7)


def plot_transfer_gains(
    gains: Mapping[str, Mapping[Direction, float]],
    negative_transfer: Container[tuple[str, Direction]] = (),
) -> Picture:
    """Plot a matrix of methods by directions, or with three or more sources one for each method.

    Args:
        gains: By method and direction.
        negative_transfer: The (method, direction) pairs whose loss is beyond noise.
    """
    directions = list(dict.fromkeys(key for by_direction in gains.values() for key in by_direction))
    limit = max(1.0, *(abs(gain) for row in gains.values() for gain in row.values()))
    sources, targets = (sorted(set(domains)) for domains in zip(*directions, strict=True))
    description = "Gains over no adaptation. Losses are red, and ! marks those beyond noise"

    def draw_cells(
        axes: Any, cells: list[list[tuple[str, Direction]]], rows: list[str], columns: list[str]
    ) -> None:
        values = np.array([[gains[name].get(key, np.nan) for name, key in row] for row in cells])
        flags = np.array([[cell in negative_transfer for cell in row] for row in cells])
        _draw_matrix(
            axes, values, rows, columns, "+.1f", flags, cmap="RdBu", vmin=-limit, vmax=limit
        )

    def draw_by_method(axes: Any, names: list[str]) -> None:
        cells = [[(name, direction) for direction in directions] for name in names]
        draw_cells(axes, cells, names, list(map(str, directions)))

    def draw_by_domain(axes: Any, name: str) -> None:
        cells = [[(name, Direction(source, target)) for target in targets] for source in sources]
        draw_cells(axes, cells, sources, targets)
        axes.set(xlabel="target", ylabel="source")

    names = list(gains)
    if len(sources) > 2:
        return plot_panels(description, {name: name for name in names}, draw_by_domain)
    panels = {
        f"methods {start + 1} to {min(start + 14, len(names))}": names[start : start + 14]
        for start in range(0, len(names), 14)
    }
    return plot_panels(description, panels, draw_by_method, side=3.6, columns=3)


def plot_confusion_matrices(counts: Mapping[str, Floats], classes: Sequence[str]) -> Picture:
    """Plot each matrix of `counts` [true, predicted] in percent of its true class."""

    def draw_panel(axes: Any, matrix: Floats) -> None:
        percentages = (100 * matrix / matrix.sum(1, keepdims=True).clip(min=1)).round()
        _draw_matrix(axes, percentages, classes, classes, ".0f", cmap="Blues", vmin=0, vmax=100)
        axes.set(xlabel="predicted", ylabel="true")

    side = float(np.clip(2.4 + 0.2 * len(classes), 2.9, 5.5))
    return plot_panels("Confusion matrices", counts, draw_panel, side, round(11 / side))


def count_venn_regions(masks: Sequence[NDArray[np.bool_]]) -> Ints:
    """Count the samples in each region. Bit i of a region's index is membership in `masks[i]`."""
    return np.bincount(np.dot(2 ** np.arange(len(masks)), masks), minlength=2 ** len(masks))


def plot_venn_diagrams(correct_masks: Mapping[str, Mapping[str, NDArray[np.bool_]]]) -> Picture:
    """Plot, for each target, which samples each of two or three sources classifies correctly."""

    def draw_panel(axes: Any, masks: Mapping[str, NDArray[np.bool_]]) -> None:
        angles = 2 * np.pi * np.arange(len(masks)) / len(masks) + np.pi * (len(masks) - 2) / 2
        centers = 0.55 * np.column_stack([np.cos(angles), np.sin(angles)])
        for (name, mask), center in zip(masks.items(), centers, strict=True):
            axes.add_patch(
                Circle((center[0], center[1]), 1, color=_get_color(name, sources), alpha=0.3)
            )
            position = center[0] * 2, 1.8 if center[1] > 0.5 else -1.7
            axes.text(*position, f"{name}\n{100 * mask.mean():.1f}%", ha="center", va="center")
        for subset, count in enumerate(count_venn_regions(list(masks.values()))):
            members = subset >> np.arange(len(masks)) & 1
            x, y = members @ centers * (1.9 if members.sum() == 1 else 1.25)
            if subset:
                axes.text(x, y, str(count), ha="center", va="center", weight="bold")
            else:
                axes.text(1.9, 1.3, f"none: {count}", ha="right")
        axes.set(xlim=(-2, 2), ylim=(-2, 2.1), aspect="equal")
        axes.set_axis_off()

    sources = sorted({name for masks in correct_masks.values() for name in masks})
    panels = {f"target {name}": masks for name, masks in correct_masks.items()}
    return plot_panels(
        "Venn diagrams of the samples that each source gets right", panels, draw_panel
    )


class PointCloud(NamedTuple):
    """Feature vectors [N, D] to project."""

    points: Floats
    groups: NDArray[Any]  # a name for each point, which sets its colour
    source_count: int = 0  # the first points, which come from the source


def plot_projections(clouds: Mapping[str, PointCloud]) -> Picture:
    """Plot a PCA and a t-SNE projection of each point cloud."""

    def draw_panel(axes: Any, cloud: PointCloud) -> None:
        is_source = np.arange(len(cloud.points)) < cloud.source_count
        for name in sorted(set(cloud.groups.tolist()), key=lambda name: name != OTHERS):
            in_group, color = cloud.groups == name, _get_color(name, names)
            axes.scatter(*cloud.points[in_group & is_source].T, 14, color=color, marker="+", lw=0.7)
            axes.scatter(
                *cloud.points[in_group & ~is_source].T, 9, color=color, lw=0, label=f" {name[:24]}"
            )
        axes.set(xticks=[], yticks=[])

    names, panels = (
        sorted({name for cloud in clouds.values() for name in cloud.groups.tolist()}),
        {},
    )
    for title, cloud in clouds.items():
        points = np.pad(cloud.points, ((0, 0), (0, 1)))  # PCA needs two features
        panels[f"{title}, PCA"] = cloud._replace(
            points=PCA(2, random_state=0).fit_transform(points)
        )
        tsne = TSNE(perplexity=min(30, len(points) / 4), max_iter=400, random_state=0)
        panels[f"{title}, t-SNE"] = cloud._replace(points=tsne.fit_transform(points))
    return plot_panels("PCA and t-SNE views", panels, draw_panel)


def plot_curves(
    description: str, curves: Mapping[str, Curves], x_label: str, marker: str = "."
) -> Picture:
    def draw_panel(axes: Any, panel_curves: Curves) -> None:
        for name, points in panel_curves.items():
            axes.plot(
                *np.array(points, float).T,
                f"{marker}-",
                color=_get_color(name, names),
                label=name,
                ms=3,
            )
        axes.set_xlabel(x_label)
        axes.grid(alpha=0.3)

    names = sorted({name for panel_curves in curves.values() for name in panel_curves})
    return plot_panels(description, curves, draw_panel, side=3.5, columns=3)


def plot_histograms(
    description: str, values: Mapping[str, Mapping[str, Floats]], x_label: str
) -> Picture:
    def draw_panel(axes: Any, groups: Mapping[str, Floats]) -> None:
        edges = np.histogram_bin_edges(np.concatenate(list(groups.values())), 24)
        for color, (name, samples) in zip(COLORS, groups.items(), strict=False):
            axes.hist(samples, edges, color=color, alpha=0.6, label=name)
        axes.set(xlabel=x_label, ylabel="samples")

    return plot_panels(description, values, draw_panel, side=2.4, columns=5)


def plot_band_fronts(fronts: Mapping[str, Mapping[str, Any]]) -> Picture:
    """Plot the Pareto fronts of band selection, and mark the selected subset."""

    def draw_panel(axes: Any, front: Mapping[str, Any]) -> None:
        points = np.array([front["shift"], front["relevance"]])
        axes.scatter(*points, 12, color=COLORS[0], label="a subset of bands")
        axes.scatter(*points[:, front["chosen"]], 70, color=COLORS[3], marker="*", label="chosen")
        axes.set(xlabel="shift", ylabel="relevance")

    return plot_panels("Pareto fronts of relevance against shift", fronts, draw_panel)


def plot_cost_front(costs: Mapping[str, tuple[float, float]]) -> Picture:
    """Plot the (seconds, score) of each method, and label those on the Pareto front."""

    def draw_panel(axes: Any, _: None) -> None:
        axes.scatter(*np.array(list(costs.values())).T, 12, color="grey")
        front: list[tuple[float, float]] = []
        for name, point in sorted(costs.items(), key=lambda item: (item[1][0], -item[1][1])):
            if not front or point[1] > front[-1][1]:
                front.append(point)
                axes.annotate(name, point, (4, 3), textcoords="offset points")
        axes.plot(*np.array(front).T, "o-", color=COLORS[0], drawstyle="steps-post", ms=4)
        axes.set(xscale="log", xlabel="seconds for a run", ylabel="score")
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        axes.margins(0.15)

    return plot_panels("The Pareto front of score against time", {"": None}, draw_panel, side=4.2)


def _get_color(name: str, names: list[str]) -> Any:
    return "lightgrey" if name == OTHERS else COLORS[names.index(name) % len(COLORS)]
