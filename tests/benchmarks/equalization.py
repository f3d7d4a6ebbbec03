"""The figures of docs/radio.md. Run `python -m tests.benchmarks.equalization PART`."""

import argparse
import warnings

import numpy as np

import flowbss
from tests.graphs.convolutive import compute_supervised_mse_db, simulate_paper_2
from tests.graphs.links import (
    CHANNELS,
    IMPAIRMENTS,
    measure_error_db,
    measure_packet_error_db,
    simulate_link,
    simulate_packets,
)


def run_equalize(x, **overrides):
    return flowbss.run("equalize", x, overrides=overrides).output


def benchmark_paper(seeds):
    """Paper 2's channel, over samples 10,000 to 15,000."""
    for sources in ("all", 2):
        rows = [
            measure_error_db(s, run_equalize(x, sources=sources), 10_000)
            for s, x in map(simulate_paper_2, seeds)
        ]
        print(f"sources={sources}: median {np.median(rows, 0).round(1)}, worst {np.max(rows, 0).round(1)} dB")


def benchmark_channels(seeds):
    """The worse source's error over samples 30,000 to 40,000, minus that of supervised least squares."""
    for name in ("qpsk", "qam16"):
        for index, channel in enumerate(CHANNELS):
            gaps = []
            for seed in seeds:
                s, x = simulate_link([seed, index], channel, name, 40_000)
                errors, bound = (
                    measure_error_db(s, run_equalize(x, constellation=name), 30_000),
                    compute_supervised_mse_db(s, x, 24, 30_000),
                )
                gaps.append((errors - bound).max())
                if gaps[-1] > 1:
                    print(f"  seed {seed}: {errors.round(1)} dB against {bound.round(1)}")
            within = np.count_nonzero(np.less_equal(gaps, 1))
            print(f"{name}, {channel}: {within} of {len(gaps)} within 1 dB, median {np.median(gaps):+.1f} dB")


def benchmark_impairments(seeds):
    """The penalty of each impairment for 16-QAM on the optical channels, over samples 20,000 to 25,000."""
    links = [simulate_link(seed, "optical", "qam16", 25_000) for seed in seeds]
    baseline = [measure_error_db(s, run_equalize(x, constellation="qam16"), 20_000).mean() for s, x in links]
    for name, impairment in IMPAIRMENTS.items():
        errors = [
            measure_error_db(s, run_equalize(impairment(x), constellation="qam16"), 20_000).mean()
            for s, x in links
        ]
        penalties = np.subtract(errors, baseline)
        print(f"{name}: median {np.median(penalties):+.1f}, worst {penalties.max():+.1f} dB")


def benchmark_carrier(seeds):
    """Outputs of `radio-link` at a random offset of up to 3/8 of the symbol rate, after 4,000 symbols."""
    for name in ("binary", "pam4", "qpsk", "psk8", "qam16"):
        rows = []
        for seed in seeds:
            offset = np.random.default_rng(seed).uniform(-0.375, 0.375)
            overrides = {
                "constellation": name,
                "carrier.frequency": offset / 2,
                "mse.start": 3500,
                "ser.start": 3500,
            }
            results = flowbss.run("radio-link", samples=4000, seed=seed, overrides=overrides).nodes[
                "receiver/equalizer"
            ]
            rows.append([np.abs(results["carrier_offset"] - offset) < 0.01, results["carrier_ambiguity"] > 0])
        is_correct, is_ambiguous = np.swapaxes(rows, 0, 1)
        print(
            f"{name}: {is_correct.sum()} of {is_correct.size} correct, {is_ambiguous.sum()} ambiguous, "
            f"{(~is_correct & ~is_ambiguous).sum()} false locks"
        )


def benchmark_packets(seeds):
    """500-symbol packets at 25% duty: the worst source's error over symbols 12,000 to 24,000."""
    for name, sources in (("qpsk", 1), ("qam16", 1), ("qpsk", 2), ("qam16", 2)):
        errors = [
            measure_packet_error_db(s, run_equalize(x, constellation=name, samples_per_symbol=2), 12_000)
            for s, x in (simulate_packets(seed, name, sources, 24_000) for seed in seeds)
        ]
        print(
            f"{name}, {sources} x {sources}: median {np.median(errors):.1f} dB of {np.sort(errors).round()}"
        )


if __name__ == "__main__":
    parts = {"paper": benchmark_paper, "channels": benchmark_channels, "impairments": benchmark_impairments}
    parts |= {"carrier": benchmark_carrier, "packets": benchmark_packets}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=1000, help="The first seed.")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    parts[options.part](range(options.first, options.first + options.seeds))
