import numpy as np

import flowbss

GRAPH = {"nodes": {"declicker": {"type": "Declicker"}}, "edges": ["input -> declicker -> output"]}


def test_only_the_offset_and_the_click_are_removed():
    x = np.random.default_rng(0).laplace(size=(20_000, 2))
    corrupted = x + 50
    corrupted[5000:5003, 1] = 1e6
    result = flowbss.run(GRAPH, corrupted)
    x[5000:5003] = 0
    np.testing.assert_allclose(result.output, x, atol=0.05)
    assert result.nodes["declicker"]["clicks"] == 3


def test_recurring_spikes_are_preserved():
    x = np.random.default_rng(0).normal(size=(20_000, 1))
    x[::200] += 100
    np.testing.assert_allclose(flowbss.run(GRAPH, x).output, x - x.mean(), atol=1e-9)
