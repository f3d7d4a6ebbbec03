"""The report, and the bundled sweeps."""

import numpy as np
import pytest

import flowbss
from flowbss.sweep.summary import compute_quantile_curves
from flowbss.visualization import sweep_report
from flowbss.visualization.sweep_report import render_images
from tests.sweep.helpers import build_noise_graph


def test_curves_show_the_quantiles_over_seeds(tmp_path, in_process):
    sweep = flowbss.run_sweep(build_noise_graph(), seeds=9, out=tmp_path)
    curves = [
        flowbss.run(build_noise_graph(), seed=seed).nodes["mse"]["curve_db"].mean(1) for seed in range(9)
    ]
    (curve,) = compute_quantile_curves(sweep._journal, [()])
    np.testing.assert_allclose(curve.x, np.arange(50, 2001, 50))
    np.testing.assert_allclose(curve.quantiles, np.percentile(curves, [10, 50, 90], axis=0), atol=1e-4)


def test_the_report_holds_its_plots_and_keeps_text_as_text(tmp_path, in_process, monkeypatch):
    monkeypatch.setattr(sweep_report, "render_images", render_images)
    name = "_<script>$x$"
    graph = build_noise_graph(
        variants={name: None, "wide": {"source.channels": 3}}, vary={"noise.snr_db": [0, 10]}, seeds=2
    )
    sweep = flowbss.run_sweep(graph | {"name": name}, out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 3
    assert "mse.db against noise.snr_db" in page
    assert "<script" not in page + sweep._repr_html_()
    for plot in "trend-2", "ranking", "curves-1":
        assert "_&lt;script&gt;$x$" in (tmp_path / f"{plot}.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["compare-methods", "compare-snr"])
def test_the_bundled_sweeps_run_the_papers_experiment(name, run_command):
    paper, ours = flowbss.load("fir-decorrelation").resolved, flowbss.load(name).resolved
    assert ours["samples"] == paper["samples"]
    for node, parameters in ours["nodes"].items():
        assert parameters == paper["nodes"][node.replace("separator", "decorrelator")]
    assert run_command("check", name)[0] == 0
