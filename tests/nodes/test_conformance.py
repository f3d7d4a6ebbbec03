import numpy as np
import pytest
import soundfile

import flowbss
from flowbss import Field, Node, State
from flowbss.api.graphs import registry
from flowbss.testing import check_node, load_example


@pytest.mark.parametrize("name", registry.built_in)
def test_every_node_keeps_the_contract_in_its_own_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("recording.wav", np.random.default_rng(0).uniform(-0.5, 0.5, (500, 2)), 8000)
    assert load_example(registry.built_in[name])
    check_node(registry.built_in[name])


class DependsOnChunks(Node):
    """Removes each chunk's own mean."""

    def process(self, state, context, x):
        return x - x.mean(axis=0)


class HidesItsState(Node):
    """Counts in a list, which no checkpoint holds."""

    def initial_state(self, context):
        return State(_history=[])

    def process(self, state, context, x):
        state._history.extend(x)
        return x + np.arange(len(state._history) - len(x), len(state._history))[:, None]


class IgnoresTheSeed(Node):
    """Draws from a generator of its own."""

    def process(self, state, context, x):
        return x + np.random.default_rng().random(x.shape)


class HasNoHelp(Node):
    """Its parameter has no description."""

    gain: float = Field(1.0)

    def process(self, state, context, x):
        return x


class PromotesPrecision(Node):
    """Always gives double precision."""

    def describe(self, context):
        return flowbss.Signal(context.input.channels)

    def process(self, state, context, x):
        return x


@pytest.mark.parametrize(
    ("node_type", "message"),
    [
        (DependsOnChunks, "differs with chunks"),
        (HidesItsState, "differs after a checkpoint"),
        (IgnoresTheSeed, "differs in a second run"),
        (HasNoHelp, "'gain' needs"),
        (PromotesPrecision, "single precision"),
    ],
)
def test_the_suite_detects_a_faulty_node(node_type, message):
    with pytest.raises(AssertionError, match=message):
        check_node(node_type)
