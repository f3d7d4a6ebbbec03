"""The diagrams, plots and figures of docs/gallery.md: `python -m tests.benchmarks.gallery_figures`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import flowbss
from flowbss.plots import Curves
from flowbss.visualization.figures import create_figure, encode_figure
from flowbss.visualization.plots import draw_plot

IMAGES = Path(__file__).parents[2] / "docs" / "images" / "gallery"
GRAPHS = [
    *("system-identification", "noise-cancellation", "trained-equalizer", "kalman-tracking"),
    *("herault-jutten", "tracking", "compare-ica"),
]


def plot_learning_curves(name):
    """Every metric's curve on one pair of axes."""
    result, labels, lines = flowbss.run(name), [], []
    for node, plots in result.details.build_plots().items():
        for curve in (plot for plot in plots if isinstance(plot, Curves)):
            y, last = np.reshape(curve.y, (len(curve.x), -1)), curve
            labels += [node] if y.shape[1] == 1 else [f"{node}[{index}]" for index in range(y.shape[1])]
            lines += list(y.T)
            print(name, node, {key: value for key, value in result.nodes[node].items() if "curve" not in key})
    with create_figure(7.6, 3) as figure:
        draw_plot(
            figure, Curves(name, last.x, np.transpose(lines), last.x_label, last.y_label, tuple(labels))
        )
        return encode_figure(figure)


def plot_ranking(name):
    with TemporaryDirectory() as directory:
        flowbss.run_sweep(name, out=directory)
        return Path(directory, "ranking.svg").read_bytes()


if __name__ == "__main__":
    for name in sys.argv[1:] or GRAPHS:
        graph = flowbss.load(name)
        graph.draw(IMAGES / f"{name}.svg")
        plot = plot_ranking if "sweep" in graph.document else plot_learning_curves
        (IMAGES / f"{name}-plot.svg").write_bytes(plot(name))
