"""Checkpoints that release 0.1.0 wrote, each with its continuation in that release. Never write them again.

`cases.json` has each one's graph and options. A learning run continues the same recording, and a frozen run
is applied to its last samples. `NAME.npz` has 200 evenly spaced rows of the output, and the numeric results.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss

STORED = Path(__file__).parents[1] / "stored" / "format-1"
CASES = json.loads((STORED / "cases.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def continue_case(name, path, freeze=False, **extra):
    options = dict(CASES[name], resume=path, freeze=freeze, **extra)
    options["plugins"] = [STORED / plugin for plugin in options.get("plugins", ())]
    graph, count, start = options.pop("graph"), options.pop("samples"), options.pop("stream_start", None)
    x = np.load(STORED / "inputs.npz")[options.pop("input")] if "input" in options else None
    if start:
        stream = flowbss.Stream(graph, x.shape[1], **options)
        return np.vstack([stream.push(x[start : start + count]), stream.flush()]), {}
    result = flowbss.run(graph, x[-count:] if freeze and x is not None else x, samples=count, **options)
    return result.output, result.nodes


def assert_continuation(name, mode, output, nodes):
    actual = {f"{node}.{key}": value for node, results in nodes.items() for key, value in results.items()}
    if output is not None:
        rows = np.unique(np.linspace(0, len(output) - 1, 200).astype(int))
        actual |= {"output": output[rows], "length": len(output)}
    expected = {key: value for key, value in np.load(STORED / f"{name}.npz").items() if key.startswith(mode)}
    assert expected
    for key, value in expected.items():
        scale = abs(value[np.isfinite(value)]).max(initial=0)
        assert_allclose(actual[key.removeprefix(f"{mode}:")], value, rtol=0, atol=1e-6 * scale, err_msg=key)


@pytest.mark.parametrize("mode", ["learning", "frozen"])
@pytest.mark.parametrize("name", CASES)
def test_a_stored_checkpoint_continues_as_it_did(name, mode):
    assert_continuation(name, mode, *continue_case(name, STORED / f"{name}.ckpt", freeze=mode == "frozen"))


@pytest.mark.parametrize("name", [name for name in CASES if name != "plug-ins"])
def test_a_stored_checkpoint_without_one_array_is_rejected_or_did_not_need_it(name, tmp_path):
    arrays = dict(np.load(STORED / f"{name}.ckpt"))
    keys = sorted(arrays)
    for key in np.random.default_rng(0).permutation(keys)[:12]:
        np.savez(tmp_path / "damaged.npz", **{other: arrays[other] for other in keys if other != key})
        try:
            output, nodes = continue_case(name, tmp_path / "damaged.npz")
        except flowbss.InputError as error:
            assert "damaged.npz" in str(error)
        else:
            assert_continuation(name, "learning", output, nodes)
