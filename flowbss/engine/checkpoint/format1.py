"""Migration from format 1, whose header had English sentences and whose arrays were every variable."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowbss.arrays import Array
from flowbss.dsp.delay_line import DelayLine
from flowbss.engine.checkpoint.entries import StateMismatchError
from flowbss.state import Entries, State

if TYPE_CHECKING:
    from flowbss.engine.schedule import Schedule

GRAPHS = Path(__file__).with_name("format1_graphs")
"""Format 1 has no copy of its bundled graph. These are the 0.1.0 versions of those that have changed."""
ARRAY = re.compile(r"an array of shape \(([\d, ]*)\) with digest (\w+)")
EDGE = re.compile(r"(?P<source>.+?) -> (?:z\^-(?P<delay>\d+) -> )?(?P<target>.+)")
SOURCE = re.compile(r"(\d+) (real|complex) channels(?: at (\S+) Hz)?")


def convert_header(old: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """The header of format 2. The edges' arrays are renamed in place."""
    labels = [key.removeprefix("wire:") for key in arrays if key.startswith("wire:")]
    arrays |= {f"edge:{index}": arrays.pop(f"wire:{label}") for index, label in enumerate(labels)}
    nodes = {
        name: {"type": node.pop("type"), "parameters": _convert_value(node)}
        for name, node in old["nodes"].items()
    }
    sources = {}
    for name, text in old["inputs"].items():
        channels, domain, rate = SOURCE.findall(text)[0]
        digests, position = old["recordings"].get(name, ("", 0))
        sources[name] = {"channels": channels, "is_complex": domain == "complex", "sample_rate": rate or None}
        sources[name] |= {
            "names": old["names"].get(name, []),
            "digests": digests.split(),
            "position": position,
        }
    counts = {name: (count, old["emitted"][name]) for name, count in old["stepped"].items()}
    return {
        **{key: old[key] for key in ("format", "seed", "clock")},
        "is_flushed": old["flushed"],
        "fingerprint": {"nodes": nodes, "edges": list(map(_parse_edge, old["wires"]))},
        "bundled_sources": {path.stem: path.read_text(encoding="utf-8") for path in GRAPHS.glob("*.yaml")},
        "interruption": None,
        "sources": sources,
        "nodes": {
            name: {"state_version": 0, "generator_state": old["random"].get(name), "counts": counts.get(name)}
            for name in nodes | counts
        },
        "buffered_edges": list(map(_parse_edge, labels)),
    }


def trim_entries(entries: Entries, state: State, is_compiled: bool) -> Entries:
    """Reduce a node's variables to the entries that `state` stores now, without padding."""
    trimmed = {}
    for name, value in vars(state).items():
        inner = {
            key.removeprefix(f"{name}."): array
            for key, array in entries.items()
            if key.startswith(f"{name}.")
        }
        if isinstance(value, DelayLine):
            if inner["samples"].shape == value.samples.shape and 0 <= inner["head"].item() < value.period:
                trimmed[f"{name}.window"] = value.slice_window(inner["samples"], int(inner["head"].item()))
        elif isinstance(value, State):
            trimmed |= {
                f"{name}.{key}": array for key, array in trim_entries(inner, value, is_compiled).items()
            }
        elif name in entries:
            trimmed[name] = entries[name]
    expected = state.export_entries(is_compiled)
    for key in trimmed.keys() & expected.keys() & vars(state).keys():
        if expected[key].ndim and trimmed[key].shape == vars(state)[key].shape:
            trimmed[key] = trimmed[key][..., : expected[key].shape[-1]]
    return {key: array for key, array in trimmed.items() if key in expected}


def check_buffers(schedule: Schedule, counts: dict[str, tuple[int, int]]) -> None:
    """Format 1 has no list of its arrays. In a run's first part, the counts show what each edge buffers."""
    if any(counts[s.name][1] != schedule.clock for s in schedule.stages if not s.edges and s.name in counts):
        return
    for stage in schedule.stages:
        for edge, queue in zip(stage.edges, stage.queues, strict=True) if not stage.node.is_sink else ():
            produced = counts.get(schedule.stage_by_node[edge.source.node].name)
            if produced and queue.ready_count != produced[1] - stage.step_count * stage.input_chunk_size:
                raise StateMismatchError(f"samples in transit from '{edge.source}' are missing")


def _parse_edge(label: str) -> dict[str, Any]:
    source, delay, target = EDGE.findall(label)[0]
    return {"source": source, "target": target, "delay": delay or 0}


def _convert_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert_value(item) for key, item in value.items()}
    if isinstance(value, str) and (match := ARRAY.fullmatch(value)):
        return {"shape": list(map(int, re.findall(r"\d+", match[1]))), "sha256": match[2]}
    return list(map(_convert_value, value)) if isinstance(value, list) else value
