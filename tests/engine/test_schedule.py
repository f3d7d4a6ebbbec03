"""A graph means: for each sample, step every node in order."""

from fractions import Fraction
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import flowbss
from flowbss import Node, State
from tests.helpers import build_chain, generate_noise


class LaggingStep(Node):
    """A step that is three samples late."""

    def initial_state(self, context):
        return State(buffer=np.zeros((3, context.input.channels)), k=np.zeros(1, np.int64))

    def latency(self, context):
        return 3

    @staticmethod
    def step(s, x, y):
        for i in range(len(x)):
            y[i], s.buffer[s.k[0] % 3, i] = s.buffer[s.k[0] % 3, i], x[i]
        s.k[0] += 1


class BlockBuffer(Node):
    """Passes samples on in blocks of ten."""

    def initial_state(self, context):
        return State(buffer=np.zeros((0, context.input.channels)))

    def latency(self, context):
        return 9

    def process(self, state, context, x):
        buffer = np.concatenate([state.buffer, x])
        ready, state.buffer = np.split(buffer, [len(buffer) // 10 * 10])
        return ready

    def flush(self, state, context):
        return state.buffer


class PairSum(Node):
    """Adds pairs of samples."""

    def describe(self, context):
        return context.input.resampled(Fraction(1, 2))

    @staticmethod
    def step(s, x, y):
        for i in range(len(y)):
            y[i] = x[i] + x[len(y) + i]


class MeanRemover(Node):
    """Removes the whole recording's mean."""

    role: ClassVar = "separator"

    def fit(self, context, recording):
        return State(mean=np.concatenate([x for (x,) in recording]).mean(axis=0))

    def process(self, state, context, x):
        return x - context.fitted.mean


BRANCHES = {
    "nodes": {
        "lagging": LaggingStep(),
        "blocks": BlockBuffer(),
        "merge": {"type": "Merge"},
        "pairs": PairSum(),
    },
    "edges": ["input -> lagging -> blocks -> merge -> pairs -> output", "input -> z^-2 -> merge"],
}


def compute_branch_output(x):
    merged = np.hstack([x, np.vstack([np.zeros_like(x[:2]), x[:-2]])])[: len(x) // 2 * 2]
    return merged[::2] + merged[1::2]


@pytest.mark.parametrize("seed", range(4))
def test_random_networks_with_feedback_equal_a_sample_by_sample_reading(seed):
    random, x, count = np.random.default_rng(seed), generate_noise(seed, (60, 2)), 4
    links = [[(i - 1, 0), (int(random.integers(count)), int(random.integers(1, 9)))] for i in range(count)]
    weights = random.uniform(-0.6, 0.6, (count, 2))
    names = [*(f"n{i}" for i in range(count)), "input"]
    nodes = {names[i]: {"type": "Sum", "weights": weights[i].tolist()} for i in range(count)}
    edges = [f"{names[j]} -> {f'z^-{d} -> ' * bool(d)}{names[i]}" for i in range(count) for j, d in links[i]]
    expected = np.zeros((count + 1, *x.shape))
    expected[-1] = x
    for k in range(len(x)):
        for i in range(count):
            expected[i, k] = sum(
                w * expected[j, k - d] for w, (j, d) in zip(weights[i], links[i], strict=True) if k >= d
            )
    for chunk in 1, 7, None:
        signals = flowbss.run({"nodes": nodes, "edges": edges}, x, chunk=chunk).signals
        assert_allclose([signals[name] for name in names], expected, atol=1e-12)


@pytest.mark.parametrize("delay", [0, 2])
def test_one_signal_can_be_connected_to_a_port_twice(delay):
    x, edge = np.arange(1.0, 9.0).reshape(4, 2), f"input -> {'z^-2 -> ' * bool(delay)}merge"
    graph = {"nodes": {"merge": {"type": "Merge"}}, "edges": [edge, edge, "merge -> output"]}
    lagging = np.pad(x, [(delay, 0), (0, 0)])[:4]
    np.testing.assert_array_equal(flowbss.run(graph, x).output, np.hstack([lagging, lagging]))


def test_a_loop_takes_the_dtype_of_its_feedback():
    nodes = {"sum": {"type": "Sum"}, "pole": {"type": "Gain", "gain": "0.5+0.5j"}}
    x = generate_noise(0, (40, 1))
    y = flowbss.run(
        {"nodes": nodes, "edges": ["input -> sum -> output", "sum -> z^-1 -> pole -> sum"]}, x
    ).output
    assert_allclose(y, signal.lfilter([1], [1, -0.5 - 0.5j], x, axis=0))


@pytest.mark.parametrize("chunk", [1, 4, None])
@pytest.mark.parametrize("length", [2, 37, 100])
def test_latency_joins_and_a_change_of_rate_keep_the_output_aligned(length, chunk):
    x = generate_noise(0, (length, 2))
    assert_allclose(flowbss.run(BRANCHES, x, chunk=chunk).output, compute_branch_output(x))


def test_a_stream_gives_what_a_run_does_no_later_than_its_latency():
    x, stream, parts, buffer = (
        generate_noise(0, (101, 2)),
        flowbss.Stream(BRANCHES, channels=2),
        [],
        np.zeros(2),
    )
    assert stream.latency == 12
    for k in range(50):
        buffer[:] = x[k]
        parts.append(stream.push(buffer))
        assert sum(map(len, parts)) >= (k + 1 - stream.latency) // 2
    parts += [stream.push(x[50:50]), stream.push(x[50:]), stream.flush()]
    assert_allclose(np.concatenate(parts), compute_branch_output(x))


def test_a_rejected_chunk_leaves_a_stream_as_it_was():
    x, graph = generate_noise(0, (60, 2)), build_chain(w={"type": "FIRDecorrelator", "order": 2})
    stream = flowbss.Stream(graph, channels=2)
    first = stream.push(x[:30])
    for chunk, cause in (
        (x.T, "samples x 2"),
        (x * 1j, "complex"),
        ([[0, 0], [0, np.nan]], "row 31, channel 1"),
    ):
        with pytest.raises(flowbss.InputError, match=cause):
            stream.push(chunk)
    assert_allclose(np.vstack([first, stream.push(x[30:])]), flowbss.run(graph, x).output)


@pytest.mark.parametrize(
    ("input_dtype", "output_dtype"), [("f4", "f4"), ("c8", "c8"), ("i2", "f8"), (">f8", "f8")]
)
def test_a_signal_keeps_its_precision(input_dtype, output_dtype):
    x, graph = (
        (100 * generate_noise(0, (20, 2))).astype(input_dtype),
        build_chain(half={"type": "Gain", "gain": 0.5}),
    )
    for y in flowbss.run(graph, np.asfortranarray(x)).output, flowbss.Stream(graph, 2).push(x):
        assert y.dtype == output_dtype
        assert_allclose(y, x / 2)


def test_a_fit_sees_the_same_signal_that_the_run_then_gives_it():
    nodes = {"noise": {"type": "NoiseAdder", "snr_db": 0}, "w": {"type": "FIRDecorrelator", "order": 2}}
    x = generate_noise(0, (300, 2)) + 1
    unfitted = flowbss.run(build_chain(**nodes), x).output
    assert_allclose(
        flowbss.run(build_chain(**nodes, lagging=LaggingStep(), centering=MeanRemover()), x, chunk=64).output,
        unfitted - unfitted.mean(0),
    )


@pytest.mark.parametrize(
    ("node", "reason"),
    [(MeanRemover(), "whole recording"), (BlockBuffer(), "chunks"), (LaggingStep(), "latency")],
)
def test_loops_reject_what_cannot_run_sample_by_sample(node, reason):
    graph = {"nodes": {"sum": {"type": "Sum"}, "it": node}, "edges": ["input -> sum -> it -> z^-1 -> sum"]}
    with pytest.raises(flowbss.InputError, match=f"'it'.*{reason}.*feedback loop"):
        flowbss.run(graph, generate_noise(0, (10, 1)))


def test_a_stream_rejects_a_node_that_fits():
    with pytest.raises(flowbss.InputError, match=r"'centering'.*whole recording"):
        flowbss.Stream(build_chain(centering=MeanRemover()), 2)


def test_signals_at_two_rates_cannot_feed_one_node():
    graph = {
        "nodes": {"pairs": PairSum(), "sum": {"type": "Sum"}},
        "edges": ["input -> pairs -> sum", "input -> sum"],
    }
    with pytest.raises(flowbss.InputError, match="2 times the rate"):
        flowbss.run(graph, generate_noise(0, (10, 1)))


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.zeros((8, 2500)), "channels x samples"),
        (np.zeros((0, 2)), "no samples"),
        (np.zeros((4, 2, 2)), "3 dimensions"),
        (np.array([[None, 1]]), "numbers"),
        (np.where(np.arange(60_000).reshape(-1, 2) == 40_001, np.inf, 0), "infinity at row 20000, channel 1"),
        (None, "needs an input"),
    ],
)
def test_a_bad_array_is_rejected_with_its_cause(x, cause):
    with pytest.raises(flowbss.InputError, match=cause):
        flowbss.run({"edges": ["input -> output"]}, x)
