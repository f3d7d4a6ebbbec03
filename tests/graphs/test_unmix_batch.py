"""What only the batch fit does: time structure, the choice of a filter, exclusions and the delay warning."""

import edfio
import numpy as np
import pytest
from scipy import signal

import flowbss
from flowbss.dsp import training_set
from flowbss.errors import InputError
from tests.instantaneous import compute_sinr_db, generate_mixture, read_eeg, read_fetal_leads


def generate_resonances(rng, frequencies, samples=10000):
    """Gaussian sources of unit power, with spectral peaks at `frequencies` in cycles per sample."""
    denominators = [[1, -1.94 * np.cos(2 * np.pi * frequency), 0.97**2] for frequency in frequencies]
    sources = np.column_stack([signal.lfilter([1], a, rng.normal(size=samples)) for a in denominators])
    return sources / sources.std(axis=0)


def generate_complex_tones(rng):
    noise = rng.normal(size=(3, 10000)) + 1j * rng.normal(size=(3, 10000))
    return np.column_stack([signal.lfilter([1], [1, -0.9 * np.exp(1j * k)], noise[k]) for k in (-1, 0, 1)])


COLORED_SOURCES = {
    "Gaussian": lambda rng: generate_resonances(rng, [0.02, 0.05, 0.1, 0.2]),
    "complex Gaussian": generate_complex_tones,
    "Laplace innovations": lambda rng: signal.lfilter([1], [1, -0.95], rng.laplace(size=(3, 10000))).T,
    "every type": lambda rng: np.column_stack(
        [generate_resonances(rng, [0.02, 0.08]), rng.laplace(size=10000), rng.uniform(-1, 1, 10000)]
    ),
}


def mix_randomly(rng, sources):
    return sources @ rng.normal(size=(sources.shape[1],) * 2)


def write_edf(path, x, annotation):
    signals = [edfio.EdfSignal(column, 200, label=f"E{index}") for index, column in enumerate(x.T)]
    edfio.Edf(signals, annotations=[edfio.EdfAnnotation(*annotation)]).write(path)
    return path


@pytest.mark.parametrize("name", COLORED_SOURCES)
def test_colored_sources_are_separated_without_a_warning(name):
    for seed in range(4):
        sources = COLORED_SOURCES[name](rng := np.random.default_rng(seed))
        result = flowbss.run("unmix", mix_randomly(rng, sources))
        assert compute_sinr_db(result.output, sources) > 25
        assert not {"warning", "note"} & set(result.nodes["ica"])


def test_sensor_noise_does_not_bias_the_fit_of_colored_sources():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        sources = generate_resonances(rng, [0.02, 0.05, 0.1])
        x = sources @ (np.eye(3) + 0.5) + 0.1 * rng.normal(size=sources.shape)
        supervised = x @ np.linalg.lstsq(x, sources)[0]
        result = flowbss.run("unmix", x, sample_rate=16000)
        assert compute_sinr_db(result.output, sources) > compute_sinr_db(supervised, sources) - 1
        assert "warning" not in result.nodes["ica"]


def test_noisy_slow_waveforms_are_not_detrended():
    t = np.arange(5000)
    sources = np.column_stack([signal.square(0.013 * t), signal.sawtooth(0.008 * t), np.sin(0.021 * t)])
    for seed in range(4):
        x = mix_randomly(rng := np.random.default_rng(seed), sources)
        x += 0.1 * x.std(axis=0) * rng.normal(size=x.shape)
        assert not flowbss.run("unmix", x).nodes["ica"]["detrended"]


@pytest.mark.parametrize("detrend", [True, False])
def test_detrend_overrides_the_decision(detrend):
    x = generate_mixture(0)[1]
    x = x if detrend else x + np.random.default_rng(1).normal(size=x.shape).cumsum(axis=0) / 50
    assert flowbss.run("unmix", x).nodes["ica"]["detrended"] != detrend
    assert flowbss.run("unmix", x, overrides={"ica.detrend": detrend}).nodes["ica"]["detrended"] == detrend


@pytest.mark.parametrize(("drift", "min_attenuation_db"), [(0, 13), (1, 10)])
def test_blink_is_removed_at_500_hz(data, drift, min_attenuation_db):
    rng, brain = np.random.default_rng(0), read_eeg(data / "eeg" / "arithmetic" / "Subject02_2.edf")[0]
    brain = brain[:30000, :19] + drift * rng.normal(size=(30000, 19)).cumsum(axis=0) / 5
    blink = np.convolve(np.arange(30000) % 1900 == 500, 200 * np.hanning(170) ** 2, "same")
    artifact = np.outer(blink - blink.mean(), np.exp(-(np.arange(19) // 2) / 1.5))
    result = flowbss.run("unmix", brain + artifact, sample_rate=500)
    index = np.abs(np.corrcoef(blink, result.output.T)[0, 1:]).argmax()
    error = np.outer(result.output[:, index], result.nodes["ica"]["mixing"][:, index]) - artifact
    error = signal.sosfiltfilt(signal.butter(2, 0.5, "highpass", fs=500, output="sos"), error, axis=0)
    assert 10 * np.log10(artifact.var() / error.var()) > min_attenuation_db


@pytest.mark.parametrize("text", ["BAD_movement", "bad"])
def test_bad_annotation_excludes_its_interval(tmp_path, text):
    sources, x = generate_mixture(0)
    x[1000:4000] = generate_mixture(1, samples=3000)[1]  # Only the annotation tells this from the rest.
    y = flowbss.run("unmix", write_edf(tmp_path / "x.edf", x, (5, 15, text))).output
    assert compute_sinr_db(y[4000:], sources[4000:]) > 30
    y = flowbss.run("unmix", write_edf(tmp_path / "x.edf", x, (5, 15, "task"))).output
    assert compute_sinr_db(y[4000:], sources[4000:]) < 20


def test_recording_that_is_all_bad_is_rejected(tmp_path):
    with pytest.raises(InputError, match="annotated as BAD"):
        flowbss.run("unmix", write_edf(tmp_path / "x.edf", generate_mixture(0)[1], (0, 40, "BAD")))


@pytest.mark.parametrize("amplitude", [5, 1000])
@pytest.mark.parametrize(("starts", "channel_count"), [([200], 3), ([200, 1500, 3000], 3), ([200], 1)])
def test_burst_of_noise_does_not_bias_the_fit(amplitude, starts, channel_count):
    for seed in range(3):
        sources, x = generate_mixture(seed)
        rng = np.random.default_rng(seed + 50)
        for start in starts:
            x[start : start + 400, :channel_count] += amplitude * rng.normal(size=(400, channel_count))
        assert compute_sinr_db(flowbss.run("unmix", x).output[4000:], sources[4000:]) > 30


def test_source_that_is_active_once_is_not_a_burst():
    for seed in range(3):
        sources, _ = generate_mixture(seed)
        sources[800:, 2] = 0
        x = sources @ (np.eye(3) + 0.5) * 3 + 0.01 * np.random.default_rng(9).normal(size=sources.shape)
        assert compute_sinr_db(flowbss.run("unmix", x).output, sources) > 25


def test_segments_are_consecutive_and_bounded_for_any_chunk_size(monkeypatch):
    monkeypatch.setattr(training_set, "MAX_ROWS", 20000)
    x = np.column_stack([np.arange(100_000.0), np.random.default_rng(0).normal(size=100_000)])
    unchunked, chunked = (
        training_set.collect_training_segments(np.array_split(x, count), 2, [(500, 30000)])
        for count in (1, 77)
    )
    np.testing.assert_array_equal(rows := np.concatenate(unchunked), np.concatenate(chunked))
    assert 5000 < len(rows) <= 20000
    assert not np.any((rows[:, 0] >= 500) & (rows[:, 0] < 30000))
    assert all((np.diff(segment[:, 0]) == 1).all() for segment in chunked)


@pytest.mark.parametrize(("pole", "delays"), [(0, (3, 3)), (0, (1, 20)), (0.9, (4, 15))])
def test_delayed_mixture_raises_a_warning(pole, delays):
    for seed in range(3):
        sources = signal.lfilter([1], [1, -pole], np.random.default_rng(seed).laplace(size=(2, 10000)))
        x = sources + 0.7 * np.array([np.roll(sources[1 - i], delays[i]) for i in range(2)])
        with pytest.warns(UserWarning, match="deconvolve for white sources, or speech for audio"):
            flowbss.run("unmix", x.T)


def test_talkers_in_a_room_raise_a_warning(data):
    with pytest.warns(UserWarning, match="speech for audio"):
        flowbss.run("unmix", data / "arrays" / "sisec_2_talkers.flac")


def test_ecg_and_eeg_raise_no_warning(data):
    leads, eeg = read_fetal_leads(data), read_eeg(data / "eeg" / "arithmetic" / "Subject01_2.edf")[0]
    for x in leads[:, 5:], leads[::2], eeg[:, :8]:
        assert "warning" not in flowbss.run("unmix", x).nodes["ica"]
