"""Weighted prediction error (WPE), which removes the reverberation that is longer than the STFT's window.

1. Each talker is predicted from the microphones' past frames and the other talkers' current frame, with
   weights that favor the talker's pauses. The prediction error is the dry talker.
2. Projection back: the denoised reference microphone is fitted by recent frames of all dry talkers. Each
   talker's terms of that fit are their source image at that microphone.
"""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled, inline
from flowbss.dsp.cholesky import factorize_cholesky, solve_upper
from flowbss.dsp.parallel import map_frequency_bins, map_ranges
from flowbss.dsp.speech import spectra as spectral
from flowbss.dsp.speech.iva import MAX_BACKGROUND_COMPONENTS
from flowbss.dsp.speech.noise import compute_wiener_gains, estimate_noise_powers
from flowbss.dsp.speech.shrinkage import estimate_noise_floor, shrink_correction, suppress_noise
from flowbss.dsp.speech.spectra import EPSILON, compute_weights, subtract_scaled
from flowbss.dsp.speech.stft import DC_BIN_COUNT, SPEECH_BANDWIDTH_HZ, STFT
from flowbss.dsp.vectors import compute_power, copy_vector

PREDICTION_DELAY = 2
"""In frames. More recent ones overlap the current frame too much."""
SUBBAND_WIDTH_HZ = 62
"""The bins of a subband share their weights."""
POWER_FLOOR = 3e-3
RIDGE = 1e-4
CROSS_TALKER_RIDGE = 0.01
"""Regularizes the other talkers' coefficients, so that no weak output is amplified to cancel a strong one."""


def count_history_frames(taps: int) -> int:
    """How many earlier frames an output frame depends on."""
    return 2 * (PREDICTION_DELAY + taps)


def dereverberate_spectra(
    spectra: Array,
    frame_powers: Array,
    stft: STFT,
    talker_count: int,
    taps: int,
    iterations: int,
    dry: bool,
    denoise: bool,
) -> Array:
    """Frames x talkers x bins, from the first frames of bins x (talkers, then microphones) x frames."""
    talkers, x = np.split(spectra[:, :, : len(frame_powers)], [talker_count], axis=1)
    # The reference is the microphone that is closest to the sum of the talkers.
    subset = slice(DC_BIN_COUNT, None, 1 + len(spectra) // 64)
    residuals = x[subset] - talkers[subset].sum(axis=1, keepdims=True)
    reference = int(np.linalg.norm(residuals, axis=(0, 2)).argmin())
    if denoise and talker_count == 1 and not dry:  # There is no crosstalk, so a fit could only distort.
        images = talkers.copy()
    else:
        images = _estimate_images(spectra, frame_powers, stft, talker_count, reference, taps, iterations, dry)
    if denoise:
        powers = x[:, reference].real ** 2 + x[:, reference].imag ** 2
        floor = estimate_noise_floor(powers)
        if not dry:
            shrink_correction(images, talkers, powers, floor)
        map_frequency_bins(suppress_noise, len(images), 1, images, powers, floor)
    return images.transpose(2, 1, 0)


def _estimate_images(
    spectra: Array,
    frame_powers: Array,
    stft: STFT,
    talker_count: int,
    reference: int,
    taps: int,
    iterations: int,
    dry: bool,
) -> Array:
    """Bins x talkers x frames, at the microphone `reference`."""
    bin_count, channel_count, _ = spectra.shape
    gains, width = spectral.compute_declick_gains(frame_powers), stft.count_bins(SUBBAND_WIDTH_HZ)
    talkers, x = np.split(spectra[:, :, : len(gains)], [talker_count], axis=1)
    microphones = np.empty(x.shape, complex)
    map_ranges(lambda i, j: np.copyto(microphones[i:j], x[i:j]), bin_count)
    whitening = spectral.compute_whitening(microphones, gains, talker_count + MAX_BACKGROUND_COMPONENTS)
    whitened = spectral.project_to_planar(whitening.matrix, microphones, gains)
    reference_row = whitening.inverse[:, reference]
    levels = np.linalg.norm(reference_row, axis=1)
    scales = np.divide(1, levels, out=np.zeros_like(levels), where=levels > 0)
    noise = estimate_noise_powers(microphones, gains, whitening, stft.count_bins(SPEECH_BANDWIDTH_HZ))
    denoising = reference_row * compute_wiener_gains(whitening, noise)
    rows = np.tile(np.eye(talker_count + 1, channel_count, dtype=complex), (bin_count, 1, 1))
    rows[:, -1, talker_count:] = np.einsum("fd,fdm->fm", denoising, whitening.matrix)
    y = spectral.project_to_planar(scales[:, None, None] * rows, spectra, gains)
    map_frequency_bins(_subtract_predictions, bin_count, width, y, whitened, taps, iterations, width)
    images, lag_count = np.empty(talkers.shape, complex), PREDICTION_DELAY + taps + 1
    output_lags = PREDICTION_DELAY if dry else lag_count
    map_frequency_bins(_project_back, bin_count, 1, y, lag_count, output_lags, levels, 1 / gains, images)
    if whitened.shape[1] == talker_count and not dry:  # With no background, the residual is speech too.
        map_frequency_bins(_distribute_residual, bin_count, 1, y[:, -1], levels, 1 / gains, images)
    images[:DC_BIN_COUNT] = talkers[:DC_BIN_COUNT]  # This excludes the microphones' DC offset.
    return images


@compiled
def _subtract_predictions(
    start: int, stop: int, y: Array, whitened: Array, taps: int, iterations: int, width: int
) -> None:
    """Replace each talker in `y` by its prediction error."""
    talker_count, rank, frame_count = y.shape[1] - 1, whitened.shape[1], y.shape[3]
    past_count = taps * rank
    target = past_count + talker_count - 1
    rows = np.zeros((target + 2, 2, frame_count), np.float32)  # past frames, other talkers, target, scratch
    gram = np.empty((target + 1, target + 1), np.complex128)
    weights = np.empty((talker_count, frame_count), np.float32)
    for low in range(start, stop, width):
        high = min(low + width, stop)
        for _ in range(iterations):
            for n in range(talker_count):
                compute_weights(weights[n], y, low, high, n, POWER_FLOOR)
            for f in range(low, high):
                for i in range(past_count):
                    _delay_row(rows[i], whitened[f, i % rank], PREDICTION_DELAY + i // rank)
                for n in range(talker_count):
                    for i in range(talker_count):
                        _delay_row(rows[past_count + i], y[f, (n + 1 + i) % talker_count], 0)
                    _compute_gram(gram, rows, weights[n])
                    for i in range(past_count, target):
                        gram[i, i] += CROSS_TALKER_RIDGE * gram[target, target]
                    _solve_least_squares(gram)
                    for i in range(target):
                        subtract_scaled(y[f, n], gram[target, i], rows[i])


@compiled
def _project_back(
    start: int, stop: int, y: Array, lags: int, output_lags: int, levels: Array, gains: Array, images: Array
) -> None:
    """Fit the last row of `y` by `lags` frames of each other row. An image has the first `output_lags`."""
    talker_count, frame_count = y.shape[1] - 1, y.shape[3]
    target = talker_count * lags
    rows = np.zeros((target + 2, 2, frame_count), np.float32)
    gram = np.empty((target + 1, target + 1), np.complex128)
    weights, image = np.zeros(frame_count, np.float32), rows[target + 1]
    weights[: len(gains)].fill(1)
    for f in range(start, stop):
        for i in range(target + 1):
            _delay_row(rows[i], y[f, i // lags], i % lags)
        _compute_gram(gram, rows, weights)
        _solve_least_squares(gram)
        for n in range(talker_count):
            image.fill(0)
            for i in range(n * lags, n * lags + output_lags):
                subtract_scaled(image, -gram[target, i], rows[i])
            for t in range(len(gains)):
                images[f, n, t] = levels[f] * gains[t] * complex(image[0, t], image[1, t])


@compiled
def _distribute_residual(start: int, stop: int, x: Array, levels: Array, gains: Array, images: Array) -> None:
    """Make the images sum to the reference microphone `x`, dividing the residual in proportion to power."""
    for f in range(start, stop):
        for t in range(images.shape[2]):
            residual, total = levels[f] * gains[t] * complex(x[f, 0, t], x[f, 1, t]), 0.0
            for n in range(images.shape[1]):
                residual -= images[f, n, t]
                total += compute_power(images[f, n, t])
            scale = 1 / total if total > 1e-300 else 0.0
            for n in range(images.shape[1]):
                images[f, n, t] += scale * compute_power(images[f, n, t]) * residual


@inline
def _delay_row(target: Array, row: Array, lag: int) -> None:
    for part in range(2):
        target[part, :lag].fill(0)
        copy_vector(target[part, lag:], row[part])


@inline
def _compute_gram(gram: Array, rows: Array, weights: Array) -> None:
    """gram[i, j] = sum of weights rows[i] conj(rows[j]), for j <= i. One more row is scratch."""
    weighted = rows[len(gram)]
    for i in range(len(gram)):
        for part in range(2):
            for t in range(len(weights)):
                weighted[part, t] = weights[t] * rows[i, part, t]
        for j in range(i + 1):
            real = imaginary = np.float32(0)
            for t in range(len(weights)):
                real += weighted[0, t] * rows[j, 0, t] + weighted[1, t] * rows[j, 1, t]
                imaginary += weighted[1, t] * rows[j, 0, t] - weighted[0, t] * rows[j, 1, t]
            gram[i, j] = complex(real, imaginary)


@inline
def _solve_least_squares(gram: Array) -> None:
    """Write to the last row the coefficients that fit the last signal by the others."""
    last = len(gram) - 1
    for i in range(last):  # The ridge keeps the system nonsingular, even for equal or zero signals.
        gram[i, i] += RIDGE * gram[i, i].real + EPSILON
    factorize_cholesky(gram, EPSILON)
    coefficients = gram[last, :last]  # The factorization has already done the forward substitution.
    np.conjugate(coefficients, coefficients)
    solve_upper(gram, coefficients)
    np.conjugate(coefficients, coefficients)
