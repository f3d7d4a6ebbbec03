"""Learning-rate schedules and the output `weights`, on every node that has them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import flowbss
from flowbss import Field, Node, State
from flowbss.api.graphs import registry
from flowbss.parameters import LearningRate
from flowbss.testing import load_example
from tests.helpers import build_chain, generate_noise, run_node

SCHEDULE = {"schedule": "inverse_time", "initial": 1e-2, "final": 1e-3, "time_constant": 20}
DECAYS = {"inverse_time": lambda t: 1 / (1 + t), "exponential": lambda t: np.exp(-t)}
PUBLISHED_RULES = [
    {"type": "FIRDecorrelator", "order": 2},
    {"type": "FIRDecorrelator", "order": 2, "rule": "standard"},
    {"type": "StateSpaceDemixer", "order": 2},
    {"type": "ICAStage"},
    {"type": "Equalizer", "order": 2, "rule": "cma"},
    {"type": "Equalizer", "order": 2, "feedback": 0},
]
each_rule = pytest.mark.parametrize("node", PUBLISHED_RULES, ids=lambda node: node["type"])


@each_rule
@pytest.mark.parametrize("name", DECAYS)
def test_a_schedule_equals_setting_its_value_before_each_sample(node, name):
    x, expected = generate_noise(0, (30, 2), is_complex=True), []
    stream = flowbss.Stream(build_chain(node=node | {"learning_rate": 1.0}), 2, dtype=complex)
    for k in range(len(x)):
        stream.set_parameters({"node.learning_rate": 1e-3 + 9e-3 * float(DECAYS[name](k / 20))})
        expected.append(stream.push(x[k : k + 1]))
    actual = flowbss.run(build_chain(node=node | {"learning_rate": SCHEDULE | {"schedule": name}}), x).output
    assert_allclose(actual, np.vstack(expected), atol=1e-12)


@each_rule
def test_a_schedule_continues_after_a_checkpoint_and_a_parameter_change(node, tmp_path):
    x, graph = (
        generate_noise(1, (100, 2), is_complex=True),
        build_chain(node=node | {"learning_rate": SCHEDULE}),
    )
    first = flowbss.run(graph, x, samples=40, checkpoint=tmp_path / "checkpoint").output
    stream = flowbss.Stream(graph, 2, dtype=complex, resume=tmp_path / "checkpoint")
    second = stream.push(x[40:70])
    stream.set_parameters({"node.learning_rate": SCHEDULE | {"final": 0}})
    stream.set_parameters({"node.learning_rate": SCHEDULE})
    assert_array_equal(np.vstack([first, second, stream.push(x[70:])]), flowbss.run(graph, x).output)


@pytest.mark.parametrize(
    ("learning_rate", "message"),
    [
        (-1, "can't be -1: it should be greater than or equal to 0.$"),
        ("fast", "it should be a number.$"),
        (SCHEDULE | {"schedule": "cosine"}, "'inverse_time' or 'exponential'.$"),
        ({"schedule": "exponential", "initial": 1}, "'time_constant' is needed.$"),
        (SCHEDULE | {"inital": 1}, "'inital' is unknown.$"),
    ],
)
def test_an_invalid_learning_rate_is_explained(learning_rate, message):
    with pytest.raises(flowbss.InputError, match=message):
        flowbss.load(build_chain(node={"type": "ICAStage", "learning_rate": learning_rate}))


class Scale(Node):
    """Uses its learning rate as a number."""

    learning_rate: LearningRate = Field(0.5, le=2)

    def initial_state(self, context):
        return State(eta=self.learning_rate * 2)

    def process(self, state, context, x):
        return state.eta * x


def test_a_plug_in_gets_a_number_as_a_float():
    x = generate_noise(2, (10, 1))
    graph = build_chain(node={"type": "Scale", "learning_rate": 1})
    assert_array_equal(flowbss.run(graph, x, plugins=[Scale]).output, 2 * x)
    with pytest.raises(flowbss.InputError, match="less than or equal to 2"):
        run_node(x, "Scale", learning_rate=3)


@pytest.mark.parametrize(
    "node",
    [node | {"learning_rate": 0.01} for node in PUBLISHED_RULES]
    + [{"type": "ICAStage"}, {"type": "RLSDecorrelator", "order": 2}],
    ids=lambda node: node["type"],
)
def test_each_row_of_weights_gives_the_next_output(node):
    x = generate_noise(3, (400, 2), is_complex=True)
    x = np.vstack([x, -x])[np.arange(800).reshape(2, -1).T.ravel()]  # The mean is 0 after each pair.
    result = flowbss.run(build_chain(node=node), x, save=["node.weights"])
    weights = result.signals["node.weights"]
    if node["type"] == "StateSpaceDemixer":  # [C D] holds lags 1, 2 and 0.
        taps = np.roll(weights.reshape(800, 2, 3, 2).transpose(0, 2, 1, 3), 1, axis=1)
    else:
        taps = weights.reshape(800, -1, 2, 2)
    for k in range(300, 800):
        expected = sum(W @ x[k - p] for p, W in enumerate(taps[k - 1]))
        assert_allclose(result.output[k], expected, atol=1e-9)
    assert_array_equal(result.output, flowbss.run(build_chain(node=node), x).output)
    assert_allclose(result.nodes["node"].get("weights", taps[-1]), taps[-1], atol=1e-12)


def test_the_receiver_s_weights_filter_its_input():
    x = run_node(
        np.sign(generate_noise(4, (3000, 2))),
        "FIRChannel",
        taps=[[[1, 0.4], [0.2, 1]], [[0.3, 0], [0, -0.2]]],
    )
    graph = build_chain(node={"type": "Equalizer", "order": 6, "rule": "cma"})
    result = flowbss.run(graph, x, save=["node.weights"])
    taps = result.nodes["node"]["weights"]
    assert_array_equal(result.signals["node.weights"][-1], taps.ravel())
    assert_allclose(run_node(x, "FIRChannel", taps=taps)[-100:], result.output[-100:], atol=1e-9)


@pytest.mark.parametrize("name", sorted(registry.built_in.keys() - {"OnlineIVA"}))  # Its weights are spectra.
def test_every_adaptive_node_has_the_optional_output_weights(name):
    node_type = registry.built_in[name]
    nodes = flowbss.load(load_example(node_type)).nodes.values() if node_type.role == "separator" else ()
    if any(type(node) is node_type and node.describe_symbol().shape == "adaptive" for node in nodes):
        assert "weights" in node_type.outputs
        assert "weights" in node_type.optional


def test_a_random_channel_reports_its_taps():
    impulse = np.eye(4, 1)
    result = flowbss.run(build_chain(channel={"type": "FIRChannel", "taps": "random", "order": 3}), impulse)
    assert_allclose(result.nodes["channel"]["taps"][:, :, 0], result.output)
