import wave
from contextlib import suppress

import numpy as np
import pytest
import scipy.io.wavfile
import soundfile

from flowbss.errors import InputError
from flowbss.io import audio, create_recording
from flowbss.signals import Signal
from tests.io.helpers import generate_noise, load_recording, save_recording

pytestmark = pytest.mark.filterwarnings("ignore:Chunk .non-data. not understood")
TONES = np.sin(np.arange(20_000)[:, None] * [0.05, 0.11])


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_wav_subtype_is_read_and_converts_without_loss(tmp_path, container, subtype):
    soundfile.write(tmp_path / "a.wav", generate_noise(301), 48000, subtype, format=container)
    samples, signal, notes = load_recording(tmp_path / "a.wav")
    np.testing.assert_allclose(samples, generate_noise(301), atol=2**-7 if subtype == "PCM_U8" else 2**-15)
    assert (signal.dtype, signal.sample_rate) == (np.float32 if subtype == "FLOAT" else np.float64, 48000)
    assert not notes + save_recording(tmp_path / "b.wav", samples, signal)
    np.testing.assert_array_equal(scipy.io.wavfile.read(tmp_path / "b.wav")[1], samples)


@pytest.mark.parametrize("level", [1, 2**-14])
def test_a_plain_conversion_to_integers_keeps_every_sample(tmp_path, level):
    integers = np.rint(np.r_[[[-1, 1 - 2**-15]], TONES * 0.9] * level * 2**15)
    assert not save_recording(tmp_path / "a.wav", integers / 2**15, bits=16)
    assert not save_recording(tmp_path / "a.flac", integers / 2**15)
    with wave.open(str(tmp_path / "a.wav")) as stream:
        np.testing.assert_array_equal(np.frombuffer(stream.readframes(10**6), "<i2"), integers.ravel())
    np.testing.assert_array_equal(soundfile.read(tmp_path / "a.flac", dtype="int16")[0], integers)


@pytest.mark.parametrize(
    ("extension", "error"), [("flac", 1e-6), ("wav", 1e-4), ("ogg", 0.05), ("mp3", 0.05)]
)
@pytest.mark.parametrize(("level", "change"), [(1000, "lowered by 61.0 dB"), (1e-9, "raised by 179.0 dB")])
def test_integers_neither_clip_nor_underflow(tmp_path, extension, error, level, change):
    path = tmp_path / f"a.{extension}"
    assert change in save_recording(
        path, TONES * level, sample_rate=16000, bits=16 if extension == "wav" else None
    )
    samples = load_recording(path)[0]
    assert np.sqrt(np.mean((samples - TONES * 10 ** (-1 / 20)) ** 2)) < error
    assert np.abs(samples).max() < 1


def test_wav_stores_any_level_as_floats_and_equal_samples_give_equal_bytes(tmp_path):
    assert "output.bits=24" in save_recording(tmp_path / "a.wav", TONES * 1000)
    np.testing.assert_array_equal(scipy.io.wavfile.read(tmp_path / "a.wav")[1], np.float32(TONES * 1000))
    assert b"PEAK" not in (tmp_path / "a.wav").read_bytes()[:200]


def test_a_wav_past_its_size_limit_becomes_rf64(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "MAX_WAV_BYTES", 1000)
    save_recording(tmp_path / "a.wav", TONES)
    assert (tmp_path / "a.wav").read_bytes()[:4] == b"RF64"
    np.testing.assert_array_equal(scipy.io.wavfile.read(tmp_path / "a.wav")[1], np.float32(TONES))


@pytest.mark.parametrize("extension", ["mp3", "ogg"])
def test_lossy_audio_read_in_blocks_equals_one_read(tmp_path, extension):
    soundfile.write(tmp_path / f"a.{extension}", TONES / 2, 16000)
    expected = soundfile.read(tmp_path / f"a.{extension}")[0]
    np.testing.assert_allclose(load_recording(tmp_path / f"a.{extension}")[0], expected, atol=1e-6)


def test_a_wav_from_a_pipe_has_a_placeholder_size_and_is_not_truncated(tmp_path):
    save_recording(tmp_path / "a.wav", TONES / 2, bits=16)
    content = bytearray((tmp_path / "a.wav").read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(content)
    assert load_recording(tmp_path / "a.wav")[0].shape == TONES.shape


def test_a_wav_whose_header_was_never_finished_is_rejected(tmp_path):
    save_recording(tmp_path / "a.wav", TONES / 2, bits=16)
    expected = (tmp_path / "a.wav").read_bytes()
    save_recording(tmp_path / "a.wav", TONES[:100] / 2, bits=16)
    start = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(start + b"ID3" + bytes(9000))
    assert len(load_recording(tmp_path / "a.wav")[0]) == 100
    (tmp_path / "a.wav").write_bytes(start + expected[len(start) :])
    with pytest.raises(InputError, match="omits its last 79,600 bytes"):
        load_recording(tmp_path / "a.wav")


def test_an_mp3_is_read_to_its_end_or_rejected(tmp_path):
    loud_then_silent = np.r_[generate_noise(20_000, 2), np.zeros((200_000, 2))]
    soundfile.write(tmp_path / "a.mp3", loud_then_silent, 44100, bitrate_mode="VARIABLE", compression_level=0)
    content = (tmp_path / "a.mp3").read_bytes()
    (tmp_path / "a.mp3").write_bytes(content[content.index(b"\xff\xfb", 200) :])  # Without its Xing frame.
    assert soundfile.info(tmp_path / "a.mp3").frames < 200_000
    assert len(load_recording(tmp_path / "a.mp3")[0]) >= 220_000
    (tmp_path / "a.mp3").write_bytes(content * 2)
    with pytest.raises(InputError, match="omits"):
        load_recording(tmp_path / "a.mp3")


@pytest.mark.parametrize("container", sorted(set(soundfile.available_formats()) - {"RAW", "SD2"}))
def test_every_format_and_subtype_of_libsndfile_is_read(tmp_path, container):
    extension = {"WAVEX": "wav", "MAT4": "wav", "MAT5": "wav", "MPC2K": "snd"}.get(container, container)
    path, read_count = tmp_path / f"a.{extension}", 0
    for subtype in soundfile.available_subtypes(container):
        try:
            soundfile.write(path, TONES[:6000, 0] / 2, 8000, subtype, format=container)
            expected = soundfile.read(path, soundfile.info(path).frames, always_2d=True)[0]
        except soundfile.LibsndfileError:
            continue
        np.testing.assert_allclose(load_recording(path)[0], expected, atol=1e-6, err_msg=subtype)
        read_count += 1
    assert read_count


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_a_chained_ogg_is_read_to_its_end(tmp_path, subtype):
    paths = [tmp_path / f"{name}.ogg" for name in "abc"]
    for path, level in zip(paths, (0.2, 0.4, 0.6), strict=True):
        soundfile.write(path, TONES * level, 16000, subtype)
    (tmp_path / "chain.ogg").write_bytes(b"".join(path.read_bytes() for path in paths))
    expected = np.vstack([soundfile.read(path)[0] for path in paths])
    np.testing.assert_allclose(load_recording(tmp_path / "chain.ogg")[0], expected, atol=1e-6)


@pytest.mark.parametrize("extension", ["ogg", "opus", "flac", "mp3"])
@pytest.mark.parametrize("rate", [16000, 48000, 65537, 96000])
def test_a_format_keeps_every_channel_or_is_rejected_on_opening(tmp_path, extension, rate):
    for channels in (2, 3, 6, 8):
        tones = 0.3 * np.sin(2 * np.pi * np.outer(np.arange(4000) / rate, np.linspace(1000, 1500, channels)))
        path, is_open = tmp_path / f"a.{extension}", False
        with suppress(InputError), create_recording(path, Signal(channels, sample_rate=rate)) as writer:
            is_open = True
            writer.write(tones)
        if is_open:
            assert (load_recording(path)[0] - tones).std(axis=0).max() < 0.02


def test_stereo_can_be_i_and_q(tmp_path):
    save_recording(tmp_path / "a.wav", TONES)
    samples, signal, _ = load_recording(tmp_path / "a.wav", iq=True)
    assert signal.dtype == np.complex64
    np.testing.assert_array_equal(samples[:, 0], np.complex64(TONES @ [1, 1j]))


def test_real_wav_files_agree_with_scipy(data):
    paths = list((data / "formats").glob("*.wav"))
    assert len(paths) == 7
    for path in paths:
        rate, stored = scipy.io.wavfile.read(path)
        full_scale = 1 if stored.dtype.kind == "f" else 2 ** (8 * stored.itemsize - 1)
        expected = stored / full_scale - (stored.dtype.kind == "u")
        samples, signal, _ = load_recording(path)
        np.testing.assert_array_equal(samples, expected.reshape(len(expected), -1))
        assert signal.sample_rate == rate
