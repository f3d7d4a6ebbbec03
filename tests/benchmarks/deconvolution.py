"""The figures of docs/choosing.md. Run `python -m tests.benchmarks.deconvolution PART`."""

import argparse
import itertools

import numpy as np

import flowbss
from tests.graphs.convolutive import (
    DISTRIBUTIONS,
    FAULTS,
    PAPER_2_TAPS,
    SHAPES,
    add_noise,
    apply_channel,
    compute_mse_db,
    compute_supervised_mse_db,
    draw_sources,
    generate_mixture,
    simulate_example_1,
    simulate_paper_2,
)


def print_summary(title, rows):
    """The median and the worst of figures in dB, with a row for each seed."""
    print(f"{title}: median {np.median(rows, axis=0).round(2)}, worst {np.max(rows, axis=0).round(2)} dB")


def measure_any_phase(seeds, prefix=""):
    """Each seed is one channel of every shape for every source distribution."""
    excess_db, is_count_correct = [], []
    for seed, shape, (index, distribution) in itertools.product(seeds, SHAPES, enumerate(DISTRIBUTIONS)):
        s, x = generate_mixture(
            [seed, *shape, index], *shape, prefix + distribution, taps=prefix + "gaussian"
        )
        y = flowbss.run("deconvolve", x).output
        excess_db.append((compute_mse_db(s, y) - compute_supervised_mse_db(s, x, 24)).max())
        is_count_correct.append(y.shape[1] == shape[1])
        if excess_db[-1] > 1.5 or not is_count_correct[-1]:
            print(f"seed {seed}, {shape}, {distribution}: {y.shape[1]} outputs, {excess_db[-1]:+.1f} dB")
    pass_count = np.sum(np.array(is_count_correct) & (np.array(excess_db) <= 1.5))
    print(f"{len(excess_db)} channels: {sum(is_count_correct)} counted correctly")
    print(f"{pass_count} are also within 1.5 dB on every source")
    print_summary("The worst source's distance from supervised least squares", excess_db)


def measure_any_phase_complex(seeds):
    measure_any_phase(seeds, "complex ")


def measure_live_any_phase(seeds, prefix=""):
    """As `measure_any_phase`, over the last 10,000 samples. Odd seeds give the source count."""
    excess_db, warning_count = [], 0
    for seed, shape, (index, distribution) in itertools.product(seeds, SHAPES, enumerate(DISTRIBUTIONS)):
        s, x = generate_mixture(
            [seed, *shape, index], *shape, prefix + distribution, taps=prefix + "gaussian"
        )
        result = flowbss.run("deconvolve-live", x, overrides={"sources": shape[1] if seed % 2 else "all"})
        excess_db.append(
            (compute_mse_db(s, result.output, 30_000) - compute_supervised_mse_db(s, x, 20, 30_000)).max()
        )
        warning_count += any("warning" in results for results in result.nodes.values())
    print(
        f"{len(excess_db)} channels: {np.sum(np.array(excess_db) <= 3)} within 3 dB, {warning_count} warnings"
    )
    print_summary("The worst source's distance from supervised least squares", excess_db)


def measure_live_any_phase_complex(seeds):
    measure_live_any_phase(seeds, "complex ")


def measure_live(seeds):
    for sources in ("all", 2):
        rows = []
        for s, x in map(simulate_paper_2, seeds):
            y = flowbss.run("deconvolve-live", x, overrides={"sources": sources}).output
            rows.append([compute_mse_db(s, y, 3000, 4000).mean(), compute_mse_db(s, y, 10_000).mean()])
        print_summary(f"Paper 2, sources={sources}, samples 3,000-4,000 and 10,000-15,000", rows)
    rows = []
    for seed in seeds:
        s, x = simulate_example_1(seed, 6000, 0.1)
        blind = compute_mse_db(s, flowbss.run("deconvolve-live", x).output, 3000).mean()
        bound = compute_supervised_mse_db(s, x, 20).mean()
        rows.append([blind, bound, blind - bound])
    print_summary("Example 1, samples 3,000-6,000: blind, supervised, and the distance", rows)


def measure_tracking(seeds):
    k = np.arange(100_000)
    jumps, drifts = [], []
    for seed in seeds:
        s, x = simulate_paper_2(seed, len(k), k >= 50_000)
        y = flowbss.run("deconvolve-live", x).output
        jumps.append(
            [
                compute_mse_db(s, y, start, start + 1000).mean()
                for start in (49_000, 53_000, 56_000, 62_000, 75_000)
            ]
        )
        s, x = simulate_paper_2(seed, len(k), 0.3 * k / len(k))
        y = flowbss.run("deconvolve-live", x).output
        drifts.append(
            np.mean([compute_mse_db(s, y, start, start + 1000) for start in range(20_000, len(k), 1000)])
        )
    print_summary("Before a jump, and 3,000, 6,000, 12,000 and 25,000 samples after", jumps)
    print_summary("Drifting 30% of the way to that channel in 100,000 samples", drifts)


def measure_iir(seeds):
    rows = []
    for seed in seeds:
        s, x = simulate_example_1(seed, 30_000, 0)
        result = flowbss.run("deconvolve-iir", x)
        assert result.nodes["demixer"]["A"].shape == (30, 30)
        rows.append(compute_mse_db(s, result.output).max())
    print_summary("Example 1 without noise, the worst source", rows)


def measure_faults(seeds):
    for graph in ("deconvolve", "deconvolve-iir", "deconvolve-live"):
        costs = {name: [] for name in FAULTS}
        for seed in seeds:
            s, x = simulate_paper_2(seed, 40_000)
            baseline_db = compute_mse_db(s, flowbss.run(graph, x).output, 30_000)
            for name, apply_fault in FAULTS.items():
                y = flowbss.run(graph, apply_fault(x)).output[-len(x) :]
                costs[name].append((compute_mse_db(s, y, 30_000) - baseline_db).max())
        for name, cost in costs.items():
            print_summary(f"{graph}, {name}", cost)


def measure_endurance(seeds):
    """10^8 samples of paper 2's channel through one stream."""
    rng = np.random.default_rng(seeds[0])
    stream = flowbss.Stream("deconvolve-live", channels=3)
    s, errors = draw_sources(rng, "binary", (10, 2)), []
    for _ in range(1000):
        s = np.vstack([s[-10:], draw_sources(rng, "binary", (100_000, 2))])
        y = stream.push(add_noise(rng, apply_channel(PAPER_2_TAPS, s)[10:]))
        errors.append(compute_mse_db(s[10:-15], y[15:], delays=1).mean())
    print_summary("Each 100,000 samples after the first", errors[1:])
    print_summary("The last tenth of them", errors[-100:])


if __name__ == "__main__":
    benchmarks = {
        name.removeprefix("measure_").replace("_", "-"): function
        for name, function in globals().items()
        if name.startswith("measure_")
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=benchmarks)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=1000)
    options = parser.parse_args()
    benchmarks[options.part](range(options.first, options.first + options.seeds))
