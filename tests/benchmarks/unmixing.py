"""The figures of docs/ecg-eeg.md, apart from speed: python -m tests.benchmarks.unmixing"""

import warnings

import numpy as np
from scipy.signal import lfilter

import flowbss
from tests.conftest import DATA
from tests.instantaneous import (
    FAULTS,
    MIXED_DISTRIBUTIONS,
    compute_fetal_snr_db,
    compute_sinr_db,
    generate_mixture,
    measure_blink_amplitude,
    read_eeg,
    read_fetal_leads,
)

GRAPHS = ("unmix", "unmix-live")
SEEDS = range(1000, 1020)


def measure_final_sinr_db(graph, seed, fault=lambda x: x):
    sources, x = generate_mixture(seed, samples=40000, snr_db=40)
    return compute_sinr_db(flowbss.run(graph, fault(x)).output[-8000:], sources[-8000:])


def report_fault_losses():
    print("Loss in dB from each fault: median, worst; for", " and ".join(GRAPHS))
    baseline = {graph: np.array([measure_final_sinr_db(graph, seed) for seed in SEEDS]) for graph in GRAPHS}
    print("  SINR with none:", *(f"{np.median(baseline[graph]):.1f}" for graph in GRAPHS))
    for name, fault in FAULTS.items():
        losses = [
            baseline[graph] - [measure_final_sinr_db(graph, seed, fault) for seed in SEEDS]
            for graph in GRAPHS
        ]
        print(f"  {name:28}", *(f"{np.median(loss):7.2f} {loss.max():5.2f}" for loss in losses))


def report_convergence():
    rows = []
    for seed in SEEDS:
        (first, before), (second, after) = (
            generate_mixture(seed, samples=20100),
            generate_mixture(seed + 500, samples=20000),
        )
        y, sources = flowbss.run("unmix-live", np.vstack([before, after])).output, np.vstack([first, second])
        rows.append([compute_sinr_db(y[k : k + 1000], sources[k : k + 1000]) for k in (1000, 19000, 22100)])
    print("unmix-live without noise, from sample 1,000, 19,000, and 2,000 after a jump:")
    print("  median", np.median(rows, axis=0).round(1), "worst", np.min(rows, axis=0).round(1))


def report_warning_rates():
    def list_warnings(distributions, pole=0.0):
        mixtures = (
            lfilter([1], [1, -pole], generate_mixture(seed, distributions, 5000)[1], axis=0) for seed in SEEDS
        )
        return [("warning" in flowbss.run(graph, x).nodes["ica"]) for x in mixtures for graph in GRAPHS]

    gaussian = [list_warnings(("gaussian",) * n, pole) for n in (2, 4, 16) for pole in (0, 0.9)]
    others = [
        list_warnings(distributions)
        for distributions in (MIXED_DISTRIBUTIONS, ("uniform",) * 16, ("laplace", "gaussian"), ("sine",) * 2)
    ]
    print(f"Warnings: {np.sum(gaussian)} of {np.size(gaussian)} runs on Gaussian sources,", end=" ")
    print(f"{np.sum(others)} of {np.size(others)} on others")


def report_recordings():
    leads = read_fetal_leads(DATA)
    for options in {}, {"sample_rate": 250}, {"overrides": {"ica.detrend": False}}:
        components = flowbss.run("unmix", leads, **options).output
        print(f"Fetal SNR {options}: {compute_fetal_snr_db(components):.2f} dB")
    principal = flowbss.run("unmix", leads, save=["counter"])
    print(
        f"Fetal SNR of the principal components: {compute_fetal_snr_db(principal.signals['counter']):.2f} dB"
    )
    x, description = read_eeg(path := DATA / "eeg" / "64_channels.edf")
    fp1 = description.names.index("Fp1.")
    print(f"Mean blink at Fp1: {measure_blink_amplitude(x[:, fp1], x[:, fp1]):.0f} uV")
    for detrend in "auto", False:
        y = flowbss.run("clean", path, overrides={"drop": [0], "ica.detrend": detrend}).output
        amplitude = measure_blink_amplitude(y[:, fp1], x[:, fp1])
        print(f"  without component 0, detrend {detrend}: {amplitude:.0f} uV")


if __name__ == "__main__":
    report_recordings()
    report_fault_losses()
    report_convergence()
    with warnings.catch_warnings(action="ignore"):
        report_warning_rates()
