"""An invalid graph gets an error with its location, cause and remedy."""

import random
import re

import pytest

import flowbss
from flowbss.api.graphs import registry
from flowbss.engine.runtime import check_graph

VALID_GRAPH = """\
samples: 100
nodes:
  source: {type: Source, channels: 2}
  channel: {type: FIRChannel, taps: {0: [[1, 0], [0, 1]]}}
  w: {type: FIRDecorrelator, order: 4}
  mse: {type: Metric}
edges:
  - source -> channel -> w -> mse
  - source -> mse.reference
"""
CHANNEL = "FIRChannel, taps: {0: [[1, 0], [0, 1]]}"
ALIAS_BOMB = "params:\n  a0: &a0 [1]\n" + "".join(
    f"  a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(20)
)

ERROR_CASES = [
    ("FIRDecorrelator", "FIRDecorelator", "5:13", "Did you mean 'FIRDecorrelator'"),
    ("order:", "ordr:", "5:30", "FIRDecorrelator has no parameter 'ordr'. Did you mean 'order'"),
    ("order: 4", "order:4", "5:30", "with a space after the colon"),
    ("order: 4", "order: four", "5:37", "should be an integer"),
    ("order: 4", "order: true", "5:37", "can't be true or false"),
    ("order: 4", "order: 1e9", "5:37", "less than or equal to 65536"),
    ("order: 4", "rule: naturel", "5:36", "Did you mean 'natural'"),
    ("order: 4", "order: $L", "5:37", "no param 'L'"),
    ("order: 4", "order: 4, order: 5", "5:40", "'order' is repeated"),
    ("order: 4", "order: !!python/object/apply:os.getcwd []", "5:37", "tag !!python/object.* is not allowed"),
    ("order: 4}", "order: 4", "5:6", "Close the bracket"),
    ("  w:", "\tw:", "5:1", "spaces, not tabs"),
    ("  w:", "  source:", "5:3", r"'source' is repeated \(first on line 3\)"),
    ("-> channel", "-> chanel", "8:15", "no node 'chanel'. Did you mean 'channel'"),
    ("mse.reference", "mse.referense", "9:15", "Did you mean 'reference'"),
    ("mse.reference", "mse", "9:15", "already has an edge, from 'w'"),
    ("mse.reference", "mse.reference -> output", "9:15", "'mse' has no output"),
    ("mse.reference", "z^-1", "9:15", "can't end with a delay"),
    ("mse.reference", "z^-99999999 -> mse.reference", "9:15", r"to z\^-1048576"),
    ("  - source -> mse.reference\n", "", "6:3", "nothing is connected to 'mse.reference'. Add an edge"),
    (
        "source -> channel -> w",
        "w -> channel -> w",
        "8:10",
        r"channel -> w -> channel has no delay.*w -> z\^-1 -> channel",
    ),
    (
        "channels: 2",
        "channels: 3",
        "8:15",
        "'source' gives 3 channels, but the taps of 'channel' are 2 x 2 and take 2",
    ),
    ("channels: 2", "channels: 100000", "3:36", "less than or equal to 1024"),
    ("[[1, 0], [0, 1]]", "[[1, 0], [0]]", "4:37", "rows of one length"),
    ("{0: [[1", "{99999999: [[1", "4:37", "from 0 to 1,048,576"),
    (CHANNEL, "FIRChannel", "4:3", "needs 'taps'"),
    (CHANNEL, "FIRChannel, taps: absent.npy", "4:37", "absent.npy"),
    (
        CHANNEL,
        "StateSpaceChannel, ar: {1: [[-1.5, 0], [0, 0]]}",
        "4:38",
        "unstable.*magnitude 1.5.*unit circle",
    ),
    (
        CHANNEL,
        "StateSpaceChannel, A: 0.5, B: [[1, 1]], C: [[1, 1]]",
        "4:59",
        "C is 1 x 2, but should be 1 x 1",
    ),
    (CHANNEL, "FIRChannel, taps: random, order: 1000000, sensors: 1000", "4:3", "limit is 2 GB"),
    ("type: FIRDecorrelator, order: 4", "graph: g.yaml", "5:14", "can't include itself"),
    ("type: FIRDecorrelator, order: 4", "graph: unmix, source: 2", "5:21", "Did you mean 'sources'"),
    ("type: FIRDecorrelator, order: 4", "type: KalmanEstimator", "8:26", "DEMIXER.innovation"),
    ("samples: 100", "samples: 1e15", "1:10", "less than or equal"),
    ("samples", "sampels", "1:1", "Did you mean 'samples'"),
    ("samples: 100\n", ALIAS_BOMB, r"8:\d+", "aliases"),
    ("samples: 100", "params: &a {a: *a}", "1:16", "needs a complete &a"),
    ("samples: 100", "samples: " + "[" * 100_000, r"1:\d+", "nested"),
    (VALID_GRAPH, "", "1:1", "has 'nodes' and 'edges'"),
]


@pytest.fixture
def check_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check_text(text):
        (tmp_path / "g.yaml").write_text(text)
        check_graph(flowbss.load("g.yaml"))

    return check_text


@pytest.mark.parametrize(
    ("old", "new", "location", "message"), ERROR_CASES, ids=[case[3] for case in ERROR_CASES]
)
def test_an_error_is_located_and_explained(old, new, location, message, check_text):
    check_text(VALID_GRAPH)
    with pytest.raises(flowbss.InputError, match=rf"^g\.yaml:{location}: .*{message}"):
        check_text(VALID_GRAPH.replace(old, new, 1))


def test_any_typo_is_accepted_or_located(check_text):
    typos = [
        "",
        "[]",
        "{}",
        "~",
        "-1",
        "0",
        "1e99",
        "x",
        "$x",
        "true",
        ": ",
        "- ",
        "'",
        "[[1]]",
        "{a: 1}",
        "é",
        "\0",
    ]
    generator, rejected_count = random.Random(0), 0
    for _ in range(600):
        text = registry.graphs[generator.choice(["fir-decorrelation", "state-space", "unmix"])].read_text()
        start, end = generator.choice(
            [word.span() for word in re.finditer(r"[\w.$^-]+|\{.*?\}|\[.*\]|\S", text)]
        )
        try:
            check_text(text[:start] + generator.choice(typos) + text[end:])
        except flowbss.InputError as error:
            rejected_count += 1
            assert re.match(r"g\.yaml:\d+:\d+: ", str(error))
    assert rejected_count > 300


@pytest.mark.parametrize(
    ("node", "count", "closing", "message"),
    [
        ({"type": "PulseShaper", "samples_per_symbol": 16}, 6, "output", "'n4'.*the limit is 65,536"),
        ({"type": "Gain", "gain": 0.5}, 300, "z^-1 -> sum", "301 nodes, and the limit is 256"),
    ],
)
def test_a_graph_past_a_limit_is_rejected_by_check(node, count, closing, message):
    nodes = {"source": {"type": "Source"}, "sum": {"type": "Sum"}} | {f"n{i}": node for i in range(count)}
    with pytest.raises(flowbss.InputError, match=message):
        check_graph(flowbss.load({"nodes": nodes, "edges": [" -> ".join([*nodes, closing])]}))
