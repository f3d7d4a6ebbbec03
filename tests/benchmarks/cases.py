"""What the wide benchmark runs: a signal, each node in a graph of its own, and operation counts."""

import numpy as np

from tests.helpers import build_chain

RATE = 16_000


def generate_mixture(samples, channels, is_complex=False, echo_gain=0.3):
    """Binary or QPSK sources through a mild channel, at unit power."""
    random = np.random.default_rng([2027, channels])
    s = random.choice([-1.0, 1.0], (samples, channels * (1 + is_complex)))
    s = s.view(complex) if is_complex else s
    direct, delayed = random.normal(size=(2, channels, channels)) / channels**0.5
    x = (
        s
        + 0.3 * s @ direct
        + echo_gain * np.roll(s, 3, axis=0) @ delayed
        + 0.03 * random.normal(size=s.shape)
    )
    return x / x.std()


def build_estimator_graph(node_type, order):
    graph = build_chain(demixer={"type": "StateSpaceDemixer", "order": order})
    graph["nodes"]["estimator"] = {"type": node_type}
    graph["edges"].append("demixer.innovation -> estimator -> z^-1 -> demixer.state")
    return graph


def build_node_graph(node_type, channels):
    """The smallest graph that runs a node of this type."""
    if node_type.endswith("Estimator"):
        return build_estimator_graph(node_type, 1)
    matrix = np.random.default_rng(0).uniform(-0.5, 0.5, (channels, channels)) / channels
    settings = {
        "CarrierOffset": {"frequency": 0.001, "linewidth": 1e-6},
        "ComponentRemover": {"drop": [0]},
        "FIRChannel": {"taps": "random"},
        "Filter": {"highpass": 100, "notch": 50},
        "Gain": {"gain": matrix},
        "NoiseAdder": {"snr_db": 20},
        "Select": {"exclude": [0]},
        "Source": {"signal": "gaussian", "channels": channels},
        "StateSpaceChannel": {"ar": {1: matrix, 2: matrix / 2}},
        "Voices": {"talkers": min(channels, 16)},
    }
    graph = build_chain(node={"type": node_type, **settings.get(node_type, {})})
    second_ports = {"ChannelRefiner": "estimates", "Dereverberator": "microphones", "Metric": "reference"}
    if node_type in ("Source", "Voices"):
        graph["edges"] = ["node -> output"]
    elif node_type in (*second_ports, "Sum", "Merge"):
        graph["edges"] = ["input -> node", f"input -> node.{second_ports.get(node_type, 'input')}"]
        graph["edges"] += ["node -> output"] * (node_type != "Metric")
    elif node_type == "ComponentRemover":
        graph["nodes"]["ica"] = {"type": "ICAStage", "rule": "batch"}
        graph["edges"].append("input -> ica -> node.components")
    return graph


def _create_graph_builder(node_type, **settings):
    return lambda channels, order: build_chain(node={"type": node_type, "order": order, **settings})


def _create_operation_counter(per_weight):
    return lambda channels, order: per_weight * channels**2 * (order + 1)


FILTERS = {
    "`FIRChannel`": (_create_graph_builder("FIRChannel", taps="random"), _create_operation_counter(1)),
    "`FIRDecorrelator`": (_create_graph_builder("FIRDecorrelator"), _create_operation_counter(4)),
    "`StateSpaceDemixer`": (_create_graph_builder("StateSpaceDemixer"), _create_operation_counter(4)),
    "`Equalizer`, `cma` with a step": (
        _create_graph_builder("Equalizer", rule="cma", learning_rate=1e-6),
        _create_operation_counter(2),
    ),
    "The Kalman loop": (
        lambda channels, order: build_estimator_graph("KalmanEstimator", order),
        lambda m, order: (2 * m + 1) * (m * order) ** 2 + _create_operation_counter(5)(m, order),
    ),
}
"""For channels and an order: a graph, and the multiply-adds that its equations take for each sample."""
