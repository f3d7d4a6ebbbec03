import re
from base64 import b64decode
from html.parser import HTMLParser
from io import BytesIO

import numpy as np
import pytest
import soundfile
from scipy.signal import welch

import flowbss
from flowbss.node import Node
from flowbss.plots import Bars, Components, Constellations, Curves, Responses
from flowbss.visualization.figures import create_figure
from flowbss.visualization.plots import draw_plot, render_plot
from flowbss.visualization.report import MAX_TOTAL_AUDIO_SAMPLES
from flowbss.visualization.traces import Traces, decimate_min_max, estimate_spectra, paginate_components
from tests.visualization.helpers import MARKUP, list_svg_texts

IDENTITY_GRAPH = {"edges": ["input -> output"]}
RNG = np.random.default_rng(0)


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.images, self.audio_clips = [], "", {}, []
        self.feed(html)

    def handle_starttag(self, tag, attribute_pairs):
        self.tags.append(tag)
        attributes = dict(attribute_pairs)
        assert "href" not in attributes and attributes.get("src", "data:").startswith("data:")
        content = b64decode(attributes.get("src", "").partition(",")[2])
        if tag == "img":
            self.images[attributes["alt"]] = list_svg_texts(content)
        elif tag == "audio":
            self.audio_clips.append(soundfile.read(BytesIO(content)))

    def handle_data(self, data):
        self.text += data


class TextNode(Node):
    """Puts user text into every part of the report that a node controls."""

    text: str
    count: int = 7

    def process(self, state, context, x):
        return x

    def results(self, state, context):
        return {"text": self.text, "note": f"Noted {self.text}", "warning": f"Beware {self.text}"}

    def plots(self, state, context):
        ones, text = np.ones((9, 1)), self.text
        return [
            Curves(text, np.arange(9), ones, text, "y", (f"_{text}",)),
            Components("Parts", ones, None, ones[:1], (text,)),
        ]


def create_plot_figure(plot):
    with create_figure(5, 3) as figure:
        draw_plot(figure, plot)
    return figure


def test_report_has_plots_parameters_seed_and_versions():
    result = flowbss.run("fir-decorrelation", seed=41, overrides={"eta": 4e-4})
    page = ParsedPage(result.render_html())
    assert "FIRDecorrelator" in page.images["The block diagram"]
    assert f"{result.nodes['counter']['eigenvalues'][0]:.3g}" in page.images["counter: Eigenvalue spread"]
    assert any(title.startswith("mse: ") and "source 1" in texts for title, texts in page.images.items())
    expected = ["15,000 samples, seed 41", "learning_rate: 0.0004", f"{result.nodes['mse']['db'][0]:.4g}"]
    assert all(
        text in page.text for text in [*expected, f"numpy {np.__version__}", "decorrelator -> counter"]
    )
    assert "$eta" not in page.text and not page.audio_clips


def test_metric_plots_precede_the_others_which_follow_the_signal():
    titles = ParsedPage(flowbss.run("fir-decorrelation")._repr_html_()).images
    names = list(dict.fromkeys(title.partition(":")[0] for title in titles))
    assert names == ["counter", "mse", "channel", "decorrelator", "output"]


def test_parameter_table_lists_file_endpoints_but_not_arrays(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(9))
    text = ParsedPage(
        flowbss.run(IDENTITY_GRAPH, tmp_path / "x.npy", output=tmp_path / "y.npy").render_html()
    ).text
    assert "FileSource" in text and "FileSink" in text
    assert "Array" not in ParsedPage(flowbss.run(IDENTITY_GRAPH, np.ones(9)).render_html()).text


def test_user_text_is_escaped():
    graph = {"name": MARKUP, "description": MARKUP, "edges": ["input -> reporter -> output"]}
    with pytest.warns(UserWarning, match="Beware"):
        result = flowbss.run(graph | {"nodes": {"reporter": TextNode(text=MARKUP)}}, np.ones(9))
    full_page, fragment = result.render_html(), result._repr_html_()
    for html in full_page, fragment:
        page = ParsedPage(html)
        assert "<b>$x" not in html and "script" not in page.tags
        assert f"Noted {MARKUP}" in page.text and f"Beware {MARKUP}" in page.text
        assert {MARKUP, f"_{MARKUP}"} <= set(page.images[f"reporter: {MARKUP}"])
        assert any(text.startswith(MARKUP[:9]) for text in page.images["reporter: Parts"])
        assert len(page.images) == 2 + (html is full_page)  # The Components plot replaces the traces.
    assert "count: 7" in ParsedPage(full_page).text
    assert not {"style", "html", "body"} & set(ParsedPage(fragment).tags)


@pytest.mark.parametrize(("dtype", "scale"), [("int16", 32767), ("float32", 1e-6), ("float64", 1e9)])
def test_audio_is_normalized_without_clipping(dtype, scale):
    x = (RNG.uniform(-1, 1, (4000, 2)) * scale).astype(dtype)
    page = ParsedPage(flowbss.run(IDENTITY_GRAPH, x, sample_rate=16000).render_html())
    assert len(page.images) == 3
    for (clip, sample_rate), channel in zip(page.audio_clips, [0, 0, 1], strict=True):
        assert sample_rate == 16000 and 0.8 < abs(clip).max() < 0.95
        assert np.corrcoef(clip, x[:, channel])[0, 1] > 0.9999


def test_audio_length_is_bounded_and_may_be_silent():
    audio_clips = ParsedPage(
        flowbss.run(IDENTITY_GRAPH, np.zeros((500_000, 10), "f"), sample_rate=48000)._repr_html_()
    ).audio_clips
    assert len(audio_clips) == 9 and 0 < sum(len(clip) for clip, _ in audio_clips) <= MAX_TOTAL_AUDIO_SAMPLES
    assert not any(clip.any() for clip, _ in audio_clips)


@pytest.mark.parametrize(
    ("x", "sample_rate"), [(np.ones(99), 250), (np.ones(99), None), (np.ones(99, complex), 48000)]
)
def test_non_audio_signal_has_only_traces(x, sample_rate):
    page = ParsedPage(flowbss.run(IDENTITY_GRAPH, x, sample_rate=sample_rate)._repr_html_())
    assert len(page.images) == 2 and not page.audio_clips


def test_a_record_at_the_output_has_no_trace():
    graph = {
        "nodes": {"demixer": {"type": "StateSpaceDemixer"}},
        "edges": ["input -> demixer", "demixer.innovation -> output"],
    }
    images = ParsedPage(flowbss.run(graph, RNG.uniform(-1, 1, (50, 2)))._repr_html_()).images
    assert {title.partition(":")[0] for title in images} == {"demixer", "input"}


def test_each_component_shows_its_index_and_strongest_sensor():
    sensors = tuple(f"E{i}" for i in range(20))
    plot = Components("Parts", RNG.normal(size=(500, 20)), 100, -np.eye(20)[::-1], sensors)
    rows = []
    for page in paginate_components(plot):
        trace, _, weights = create_plot_figure(page).axes
        rows += [
            (a.get_text(), b.get_text()) for a, b in zip(trace.get_yticklabels(), weights.texts, strict=True)
        ]
    assert rows == [(str(i), f"E{19 - i}") for i in range(20)]


def test_a_response_lies_in_the_cell_of_its_output_and_input():
    taps = np.zeros((51, 2, 3), complex)
    taps[20, 1, 2] = -3j
    (axes,) = create_plot_figure(Responses("G", taps)).axes
    (stem,) = [
        segment
        for lines in axes.collections
        if lines.get_label() == "imaginary"
        for segment in lines.get_segments()
        if segment[0, 1] != segment[1, 1]
    ]
    (cell,) = [patch for patch in axes.patches if patch.get_bbox().contains(*stem[1])]
    assert [text.get_text() for text in axes.texts if cell.get_bbox().contains(*text.get_position())] == [
        "G[1, 2]"
    ]
    nearest = np.argmin(abs(axes.get_xticks() - stem[0, 0]))
    assert axes.get_xticklabels()[nearest].get_text() == "20"
    ticks, values = axes.get_yticks()[3:], [float(label.get_text()) for label in axes.get_yticklabels()[3:]]
    assert np.polyval(np.polyfit(ticks, values, 1), stem[1, 1]) == pytest.approx(-3)


@pytest.mark.parametrize("wave", [np.sin, lambda phase: np.exp(-1j * phase)])
def test_spectra_agree_with_scipy(wave):
    x = wave(2 * np.pi * 30 * np.arange(16_000) / 256) + RNG.normal(size=16_000)
    frequencies, decibels = estimate_spectra(x[:, None], 256)
    expected_frequencies, power = welch(x, 256, nperseg=512, return_onesided=False)
    expected = np.interp(
        frequencies,
        np.fft.fftshift(expected_frequencies),
        np.fft.fftshift(10 * np.log10(power / power.max())),
    )
    assert frequencies[decibels.argmax()] == (-30 if np.iscomplexobj(x) else 30)
    assert abs(decibels[:, 0] - expected).mean() < 0.3


def test_decimation_keeps_a_single_spike():
    x = np.zeros((100_000, 1))
    x[77_777] = 5
    indices, values = decimate_min_max(x, 1000)
    assert len(indices) == 2000 and values.max() == 5 and indices[values.argmax()] == 77_700


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("plot", "pattern"),
    [
        (Curves("", np.arange(0), np.zeros((0, 2)), "x", "y"), "x"),
        (Curves("", np.arange(3), np.array([[np.nan], [-np.inf], [1]]), "x", "\N{HIRAGANA LETTER A}"), "x"),
        (Bars("", np.zeros(0), "x", "y"), "x"),
        (Bars("", np.zeros(40), "x", "y", 0), "x"),
        (Bars("", np.r_[np.ones(39), -1e-17], "x", "y", 39), "1e.0[5-8]"),
        (Responses("", np.zeros((1, 1, 1))), r"G\[0, 0\]"),
        (Responses("", np.ones((5000, 9, 20))), "The first 8 x 8 of 9 x 20"),
        (Constellations("", np.zeros((0, 1), complex), np.array([1j, -1j])), "Quadrature"),
        (Constellations("", np.ones((9, 2)), np.array([1.0, -1.0])), "Output 1"),
        (
            Components("", np.zeros((1, 1), complex), None, np.ones((2, 1), complex), ("a", "b")),
            ".*magnitude.*",
        ),
        (Traces("", np.ones((1, 2), bool), 5.0, ("a", "b")), "b"),
    ],
)
def test_empty_silent_and_large_plots_draw(plot, pattern):
    ((_, svg),) = render_plot(plot)
    assert any(re.fullmatch(pattern, text) for text in list_svg_texts(svg))
