import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from tests.engine.test_schedule import BRANCHES, MeanRemover, compute_branch_output
from tests.helpers import build_chain, generate_noise

ADAPTIVE_GRAPH = build_chain(w={"type": "FIRDecorrelator", "order": 3})


@pytest.fixture
def checkpoint_path(tmp_path):
    return tmp_path / "state.ckpt"


@pytest.mark.parametrize(("graph", "metric"), [("fir-decorrelation", "mse"), ("state-space", "isi")])
def test_a_split_run_equals_the_whole_run(graph, metric, checkpoint_path):
    unsplit = flowbss.run(graph, samples=12_000, seed=7)
    parts = [flowbss.run(graph, samples=1, seed=7, checkpoint=checkpoint_path)]
    parts += [
        flowbss.run(graph, samples=count, resume=checkpoint_path, checkpoint=checkpoint_path)
        for count in (10_499, 1500)
    ]
    assert_allclose(np.vstack([part.output for part in parts]), unsplit.output, rtol=0, atol=1e-12)
    assert_allclose(parts[-1].nodes[metric]["db"], unsplit.nodes[metric]["db"])


def test_parts_of_a_recording_align_with_their_inputs_despite_latency(checkpoint_path):
    x = generate_noise(0, (100, 2))
    first = flowbss.run(BRANCHES, x[:46], checkpoint=checkpoint_path).output
    assert_allclose(
        np.vstack([first, flowbss.run(BRANCHES, x[46:], resume=checkpoint_path).output]),
        compute_branch_output(x),
    )


def test_the_same_recording_continues_where_it_stopped(checkpoint_path):
    x = generate_noise(0, (100, 2))
    first = flowbss.run(ADAPTIVE_GRAPH, x, samples=30, checkpoint=checkpoint_path).output
    assert_allclose(
        np.vstack([first, flowbss.run(ADAPTIVE_GRAPH, x, resume=checkpoint_path).output]),
        flowbss.run(ADAPTIVE_GRAPH, x).output,
    )


def test_a_stream_and_a_run_share_checkpoints(checkpoint_path):
    x, stream = generate_noise(0, (100, 2)), flowbss.Stream(ADAPTIVE_GRAPH, 2)
    stream.push(x[:30])
    stream.checkpoint(checkpoint_path)
    rest = flowbss.run(ADAPTIVE_GRAPH, x[30:60], resume=checkpoint_path, checkpoint=checkpoint_path).output
    rest = np.vstack([rest, flowbss.Stream(ADAPTIVE_GRAPH, 2, resume=checkpoint_path).push(x[60:])])
    assert_allclose(rest, flowbss.run(ADAPTIVE_GRAPH, x).output[30:])


def test_a_frozen_run_is_one_fixed_filter(checkpoint_path):
    flowbss.run(ADAPTIVE_GRAPH, generate_noise(0, (500, 2)).cumsum(axis=0), checkpoint=checkpoint_path)
    x = np.tile(generate_noise(1, (50, 2)), (3, 1))
    frozen, learning = (
        flowbss.run(ADAPTIVE_GRAPH, x, resume=checkpoint_path, freeze=freeze).output
        for freeze in (True, False)
    )
    assert_allclose(frozen[50:100], frozen[100:])
    assert abs(learning[50:100] - learning[100:]).max() > 1e-6 < abs(frozen[50:] - x[50:]).max()


def test_a_resumed_run_never_refits(checkpoint_path):
    x, other, graph = (
        generate_noise(0, (50, 2)) + 3,
        generate_noise(1, (70, 2)),
        build_chain(centering=MeanRemover()),
    )
    flowbss.run(graph, x, checkpoint=checkpoint_path)
    assert_allclose(
        flowbss.run(graph, other, resume=checkpoint_path, freeze=True).output, other - x.mean(axis=0)
    )
    assert_allclose(flowbss.Stream(graph, 2, resume=checkpoint_path).push(other), other - x.mean(axis=0))


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"decorrelator.order": 10}, "decorrelator.order was 20, and is now 10"),
        ({"noise.bypass": True}, "has a node 'noise'"),
        ({"ica": {"type": "Gain", "gain": 1}}, "ica.type was ICAStage, and is now Gain"),
        ({"channel.taps.5": np.ones((3, 2))}, "channel.taps was"),
        ({"seed": 3}, "seed was 0, and is now 3"),
    ],
)
def test_another_graph_is_rejected_with_the_difference(change, difference, checkpoint_path):
    flowbss.run("fir-decorrelation", samples=10, checkpoint=checkpoint_path)
    with pytest.raises(flowbss.InputError, match=difference):
        flowbss.run("fir-decorrelation", overrides=change, resume=checkpoint_path)


def test_another_channel_count_is_rejected(checkpoint_path):
    flowbss.run(ADAPTIVE_GRAPH, generate_noise(0, (10, 2)), checkpoint=checkpoint_path)
    with pytest.raises(flowbss.InputError, match="had 2 real channels, and now has 3"):
        flowbss.run(ADAPTIVE_GRAPH, generate_noise(0, (10, 3)), resume=checkpoint_path)


def test_damaged_and_pickled_files_are_rejected(checkpoint_path):
    flowbss.run("state-space", samples=10, checkpoint=checkpoint_path)
    unsplit = checkpoint_path.read_bytes()
    np.savez(checkpoint_path.with_suffix(".npz"), header=np.array([print], dtype=object))
    for content in (
        b"",
        b"text",
        unsplit[: len(unsplit) // 2],
        checkpoint_path.with_suffix(".npz").read_bytes(),
    ):
        checkpoint_path.write_bytes(content)
        with pytest.raises(flowbss.InputError, match="not a whole checkpoint"):
            flowbss.run("state-space", resume=checkpoint_path)


@pytest.mark.parametrize("graph", ["unmix-live", "deconvolve-live", "equalize"])
def test_a_live_graph_continues_with_a_recording_too_short_to_start_on(graph, checkpoint_path):
    x = np.sign(generate_noise(0, (3010, 2))) @ [[1, 0.4], [0.3, 1]]
    flowbss.run(graph, x[:3000], checkpoint=checkpoint_path)
    assert_allclose(
        flowbss.run(graph, x[3000:], resume=checkpoint_path).output, flowbss.run(graph, x).output[3000:]
    )


def test_a_split_between_the_samples_of_a_pair_loses_none(checkpoint_path):
    x = generate_noise(0, (100, 2))
    first = flowbss.run(BRANCHES, x, samples=45, checkpoint=checkpoint_path).output
    assert_allclose(
        np.vstack([first, flowbss.run(BRANCHES, x, resume=checkpoint_path).output]), compute_branch_output(x)
    )


def test_a_stream_passes_its_pending_samples_to_the_next(checkpoint_path):
    x, first = generate_noise(0, (100, 2)), flowbss.Stream(BRANCHES, 2)
    parts = [first.push(x[:47])]
    first.checkpoint(checkpoint_path)
    second = flowbss.Stream(BRANCHES, 2, resume=checkpoint_path)
    assert_allclose(np.vstack([*parts, second.push(x[47:]), second.flush()]), compute_branch_output(x))


def test_frozen_on_a_new_recording_nothing_of_the_old_one_comes_out(checkpoint_path):
    x = generate_noise(0, (100, 2))
    flowbss.run(BRANCHES, generate_noise(1, (47, 2)), checkpoint=checkpoint_path)
    assert_allclose(
        flowbss.run(BRANCHES, x, resume=checkpoint_path, freeze=True).output, compute_branch_output(x)
    )


@pytest.mark.parametrize("graph", ["deconvolve", "deconvolve-iir", "speech"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_fit_applied_frozen_to_its_own_recording_gives_the_same_output(graph, checkpoint_path):
    s = np.random.default_rng(0).laplace(size=(20_000, 2))
    x = s @ [[1, 0.4], [0.3, 1]] + 0.3 * np.roll(s, 2, axis=0)
    first = flowbss.run(graph, x, sample_rate=8000, checkpoint=checkpoint_path).output
    assert_allclose(
        flowbss.run(graph, x, sample_rate=8000, resume=checkpoint_path, freeze=True).output, first, atol=1e-9
    )


def test_a_frozen_run_may_change_only_what_nothing_learned_depends_on(checkpoint_path):
    x = np.random.default_rng(0).laplace(size=(2000, 3)) @ generate_noise(0, (3, 3))
    flowbss.run("clean", x, checkpoint=checkpoint_path)
    frozen = flowbss.run("clean", x, overrides={"drop": [0]}, resume=checkpoint_path, freeze=True).output
    assert_allclose(frozen, flowbss.run("clean", x, overrides={"drop": [0]}).output)
    with pytest.raises(flowbss.InputError, match=r"select\.exclude was"):
        flowbss.run("clean", x, overrides={"exclude": [0]}, resume=checkpoint_path, freeze=True)


def test_named_channels_in_another_order_are_rejected(checkpoint_path, tmp_path):
    for name, header in ("a.csv", "Fp1,Fp2"), ("b.csv", "Fp2,Fp1"):
        np.savetxt(tmp_path / name, generate_noise(0, (50, 2)), delimiter=",", header=header, comments="")
    flowbss.run(ADAPTIVE_GRAPH, tmp_path / "a.csv", checkpoint=checkpoint_path)
    with pytest.raises(flowbss.InputError, match="'Fp2' of 'input' moved from index 1 to 0"):
        flowbss.run(ADAPTIVE_GRAPH, tmp_path / "b.csv", resume=checkpoint_path, freeze=True)


def test_state_that_a_checkpoint_cannot_hold_is_rejected(checkpoint_path):
    class PrivateGenerator(flowbss.Node):
        def initial_state(self, context):
            return flowbss.State(random=np.random.default_rng(0))

        def process(self, state, context, x):
            return x + state.random.random(x.shape)

    with pytest.raises(flowbss.InputError, match="'random' in its state is a Generator"):
        flowbss.run(
            build_chain(it=PrivateGenerator()), generate_noise(0, (10, 1)), checkpoint=checkpoint_path
        )
