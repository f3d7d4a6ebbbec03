"""Supervised filters against their peers, at equal output: python -m tests.benchmarks.supervised

`adaptive` needs `pip install padasip pyroomacoustics`, and `kalman` needs `statsmodels filterpy`. Times are
the best CPU time of five interleaved runs, or of one that exceeds 2 s. That of flowbss includes loading
the graph.
"""

import sys
import time
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import flowbss

SAMPLE_COUNT = 100_000
LMS_STEP_SIZE, NLMS_STEP_SIZE, FORGETTING_FACTOR, REGULARIZATION = 0.005, 0.5, 0.999, 0.1


def compare_methods(title, methods):
    """Each method returns its output, or only its first rows."""
    expected, seconds = methods["flowbss"](), dict.fromkeys(methods, np.inf)
    for _ in range(5):
        for name, method in methods.items():
            if seconds[name] == np.inf or seconds[name] < 2:
                start_time, output = time.process_time(), method()
                seconds[name] = min(seconds[name], time.process_time() - start_time)
                np.testing.assert_allclose(output, expected[: len(output)], atol=1e-6, err_msg=name)
    times = ", ".join(f"{name} {1e9 * value / SAMPLE_COUNT:,.0f}" for name, value in seconds.items())
    ratio = 1 / seconds.pop("flowbss") * min(seconds.values())
    print(f"{title:20} ns a sample: {times}. {ratio:.1f} times as fast as the faster", flush=True)


def run_adaptive_filter(rule, tap_count, x, d):
    parameters = {
        "lms": {"learning_rate": LMS_STEP_SIZE},
        "nlms": {"learning_rate": NLMS_STEP_SIZE},
        "rls": {"forgetting_factor": FORGETTING_FACTOR, "regularization": REGULARIZATION},
    }[rule]
    node = {"type": "AdaptiveFilter", "rule": rule, "order": tap_count - 1, **parameters}
    edges = ["input -> split -> filter -> output", "split.rest -> filter.desired"]
    graph = {"nodes": {"split": {"type": "Split"}, "filter": node}, "edges": edges}
    return flowbss.run(graph, np.column_stack([x, d])).output[:, 0]


def run_padasip(rule, tap_count, x, d):
    from padasip import filters

    adaptive_filter = {
        "lms": partial(filters.FilterLMS, mu=LMS_STEP_SIZE),
        "nlms": partial(filters.FilterNLMS, mu=NLMS_STEP_SIZE, eps=0),
        "rls": partial(filters.FilterRLS, mu=FORGETTING_FACTOR, eps=REGULARIZATION),
    }[rule](tap_count, w="zeros")
    return adaptive_filter.run(d, sliding_window_view(np.pad(x, (tap_count - 1, 0)), tap_count)[:, ::-1])[0]


def run_pyroomacoustics(rule, tap_count, x, d):
    """It returns no output, so only the first 1,000 samples pay for computing one."""
    from pyroomacoustics import adaptive

    adaptive_filter = {
        "lms": partial(adaptive.BlockLMS, mu=LMS_STEP_SIZE, L=1),
        "nlms": partial(adaptive.NLMS, mu=NLMS_STEP_SIZE),
        "rls": partial(adaptive.RLS, lmbd=FORGETTING_FACTOR, delta=REGULARIZATION, dtype=np.float64),
    }[rule](tap_count)
    y = []
    for k, u in enumerate(sliding_window_view(np.pad(x[:1000], (tap_count - 1, 0)), tap_count)):
        y.append(adaptive_filter.w @ u[::-1])
        adaptive_filter.update(x[k], d[k])
    for sample, desired in zip(x[1000:], d[1000:], strict=True):
        adaptive_filter.update(sample, desired)
    return y


def compare_adaptive_filters():
    x, v = np.random.default_rng(0).standard_normal((2, SAMPLE_COUNT))
    d = np.convolve(x, [0.5, 1, -0.3, 0.1])[: len(x)] + 0.01 * v
    runners = {"flowbss": run_adaptive_filter, "padasip": run_padasip, "pyroomacoustics": run_pyroomacoustics}
    for rule in "lms", "nlms", "rls":
        for tap_count in 8, 32, 64:
            methods = {name: partial(runner, rule, tap_count, x, d) for name, runner in runners.items()}
            compare_methods(f"{rule}, {tap_count} taps", methods)


def run_kalman_filter(A, C, y):
    graph = {
        "nodes": {"kalman": {"type": "KalmanFilter", "A": A, "C": C}},
        "edges": ["input -> kalman -> output"],
    }
    return flowbss.run(graph, y).output


def run_statsmodels(A, C, y):
    """It stores only the filtered states, which is its fastest setting for this output."""
    from statsmodels.tsa.statespace import kalman_filter

    p, n = C.shape
    matrices = {"obs_cov": np.eye(p), "selection": np.eye(n), "state_cov": np.eye(n)}
    model = kalman_filter.KalmanFilter(p, n, design=C, transition=A, **matrices)
    model.bind(y)
    model.initialize_known(np.zeros(n), np.eye(n))
    model.set_conserve_memory(kalman_filter.MEMORY_CONSERVE & ~kalman_filter.MEMORY_NO_FILTERED_MEAN)
    return model.filter().filtered_state.T


def run_filterpy(A, C, y):
    from filterpy.kalman import KalmanFilter

    model = KalmanFilter(len(A), len(C))
    model.F, model.H = A, C
    return model.batch_filter(y[:, :, None], update_first=True)[0][:, :, 0]


def compare_kalman_filters():
    random = np.random.default_rng(0)
    runners = {"flowbss": run_kalman_filter, "statsmodels": run_statsmodels, "filterpy": run_filterpy}
    for n, p in (2, 1), (6, 3), (20, 5):
        A, C, y = (random.standard_normal(shape) for shape in [(n, n), (p, n), (SAMPLE_COUNT, p)])
        A *= 0.98 / max(abs(np.linalg.eigvals(A)))
        compare_methods(
            f"{n} states, {p} sensors", {name: partial(run, A, C, y) for name, run in runners.items()}
        )


if __name__ == "__main__":
    benchmarks = {"adaptive": compare_adaptive_filters, "kalman": compare_kalman_filters}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
