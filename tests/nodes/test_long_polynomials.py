"""The stability test of a StateSpaceChannel with many lags."""

import numpy as np
import pytest

from flowbss.dsp.systems import convert_arma_to_state_space, count_unstable_poles
from flowbss.nodes.channels.state_space_channel import StateSpaceChannel


@pytest.mark.parametrize("radius", [0.9, 0.99999, 1, 1.0001, 1.1])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_winding_number_agrees_with_the_eigenvalues(channels, radius):
    ar = np.random.default_rng(0).normal(size=(30, channels, channels))
    ar[0] = np.eye(channels)
    magnitudes = abs(np.linalg.eigvals(convert_arma_to_state_space(ar, ar[:1])[0]))
    scale = radius / magnitudes.max()
    ar *= scale ** np.arange(len(ar))[:, None, None]
    assert count_unstable_poles(ar, 1 - 1e-9) == np.sum(scale * magnitudes > 1 - 1e-9)


def test_a_lag_of_2048_needs_no_eigenvalues(monkeypatch):
    monkeypatch.delattr(np.linalg, "eigvals")
    StateSpaceChannel(ar={2048: [[0.999]]})
    with pytest.raises(ValueError, match="unstable, with 2,048 of its poles"):
        StateSpaceChannel(ar={2048: [[-1]]})
