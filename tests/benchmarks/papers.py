"""The figures in docs/papers.md.

python -m tests.benchmarks.papers
"""

import numpy as np

import flowbss

ESTIMATORS = {"Kalman": "KalmanEstimator", "Equation (27)": "BackpropEstimator", "None": None}


def measure_fir_decorrelation(seed_count=10):
    print("| Rule | MSE of s1, s2 (dB) | Mean | Eigenvalues | Counts |")
    for rule, holonomic in ("standard", False), ("natural", False), ("natural", True):
        overrides = {"decorrelator.rule": rule, "decorrelator.holonomic": holonomic}
        runs = [
            flowbss.run("fir-decorrelation", overrides=overrides, seed=seed).nodes
            for seed in range(seed_count)
        ]
        errors = np.array([run["mse"]["db"] for run in runs])
        eigenvalues = np.median([run["counter"]["eigenvalues"] for run in runs], axis=0)
        counts = sorted({run["counter"]["count"] for run in runs})
        print(
            f"| {rule}{', holonomic' * holonomic} | {np.median(errors, axis=0).round(1)} "
            f"| {np.median(errors.mean(axis=1)):.1f} | {eigenvalues.round(2)} | {counts} |"
        )


def measure_state_space(estimator, samples, learning_rate, seed_count=100):
    overrides = {"estimator": estimator and {"type": estimator}, "demixer.learning_rate": learning_rate}
    isi_db = []
    for seed in range(seed_count):
        try:
            run = flowbss.run("state-space", overrides=overrides, samples=samples, seed=seed)
            isi_db.append(run.nodes["isi"]["mean_db"])
        except flowbss.DivergedError:
            continue
    return f"{np.median(isi_db):.2f} dB, {seed_count - len(isi_db)} diverge"


def main():
    measure_fir_decorrelation()
    cases = [(3000, None), (3000, 1e-3), (30_000, None), (30_000, 3e-4)]
    print(
        "| Estimator |",
        " | ".join(f"{samples:,} samples, eta {eta or 'adaptive'}" for samples, eta in cases),
        "|",
    )
    for name, estimator in ESTIMATORS.items():
        print(f"| {name} |", " | ".join(measure_state_space(estimator, *case) for case in cases), "|")


if __name__ == "__main__":
    main()
