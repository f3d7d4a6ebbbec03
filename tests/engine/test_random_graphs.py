"""Over random valid graphs: chunk size, streaming, splitting and YAML never change the output."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from tests.helpers import generate_noise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SAMPLE_COUNT, SAMPLE_RATE = 700, 1000
# Each maps two channels to two, so that the loops that they compile are shared among the seeds.
STEP_NODES = [
    {"type": "Gain", "gain": [[0.5, 0.2], [-0.1, 0.4]]},
    {"type": "NoiseAdder", "variance": 0.01},
    {"type": "FIRChannel", "taps": "random", "order": 6},
    {"type": "FIRDecorrelator", "order": 5},
    {"type": "Filter", "highpass": 5},
    {"type": "Conditioner"},
]
CHUNK_NODES = [
    {"type": "Filter", "lowpass": 250, "zero_phase": True},
    {"type": "FIRChannel", "taps": "random", "order": 300},
    {"type": "WienerFilter", "window": 0.032},
    {"type": "Select", "channels": [1, 0]},
    {"graph": "unmix-live"},
]


def generate_graph(random):
    """A chain with delays, branches that rejoin, feedback loops, and perhaps a change of rate at its end."""
    nodes, edges, names = {}, [], ["input"]

    def connect_nodes(source, target):
        edges.append(f"{source} -> {f'z^-{random.integers(1, 40)} -> ' * (random.random() < 0.3)}{target}")

    for index in range(random.integers(3, 7)):
        name, structure = f"n{index}", random.choice(["node", "node", "join", "loop"])
        connect_nodes(names[-1], name)
        if structure == "node":
            nodes[name] = random.choice(STEP_NODES + 2 * CHUNK_NODES)
        elif structure == "join":
            nodes[name] = {"type": "Sum", "weights": [1, 0.5]}
            connect_nodes(random.choice(names), name)
        else:
            nodes |= {name: {"type": "Sum"}, f"{name}-gain": STEP_NODES[0]}
            edges.append(f"{name} -> {name}-gain -> z^-{random.integers(1, 9)} -> {name}")
        names.append(name)
    if random.random() < 0.3:
        nodes["pulse"] = {"type": "PulseShaper", "samples_per_symbol": 3}
        connect_nodes(names.pop(), "pulse")
        names.append("pulse")
    connect_nodes(names[-1], "output")
    return flowbss.load({"nodes": nodes, "edges": edges, "sample_rate": SAMPLE_RATE})


@pytest.mark.parametrize("seed", range(60))
def test_every_way_to_run_a_graph_gives_the_same_output(seed, tmp_path):
    random, x, path = np.random.default_rng(seed), generate_noise(seed, (SAMPLE_COUNT, 2)), tmp_path / "state"
    graph = generate_graph(random)
    expected = flowbss.run(graph, x).output
    first, second = sorted(random.choice(np.arange(40, SAMPLE_COUNT), 2, replace=False).tolist())
    (tmp_path / "graph.yaml").write_text(graph.to_yaml())
    outputs = {
        "chunks": [flowbss.run(graph, x, chunk=int(random.integers(1, 99))).output],
        "yaml": [flowbss.run(tmp_path / "graph.yaml", x).output],
        "split": [
            flowbss.run(graph, x, samples=first, checkpoint=path).output,
            flowbss.run(graph, x, samples=second - first, resume=path, checkpoint=path).output,
            flowbss.run(graph, x, resume=path).output,
        ],
    }
    stream = flowbss.Stream(graph, 2)
    outputs["stream"] = [stream.push(x[:first]), stream.push(x[first:second])]
    stream.checkpoint(path)
    stream = flowbss.Stream(graph, 2, resume=path)
    outputs["stream"] += [stream.push(x[second:]), stream.flush()]
    for method, parts in outputs.items():
        assert_allclose(np.vstack(parts), expected, atol=1e-6 * abs(expected).max(), err_msg=method)
