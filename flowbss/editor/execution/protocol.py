"""Messages between the server and the run's process: a JSON header with a `type`, and a binary payload.

| Command | Fields |
| --- | --- |
| `start` | `text`, `path`, and optionally `input`, `output`, `paused` |
| `pause`, `resume`, `stop` | |
| `step` | `count` |
| `speed` | `samples_per_second`, or null for full speed |
| `update` | `text`, with other tunable parameters or other nodes. The rest keep their state. |
| `watch` | `views`: each is `{id, signal, kind}` for a scope, or `{id, node}` for a node's plots |
| `audio` | `id`, `signal`, and optionally `channel`, and `text`, `path` and `input` if no run has started |
| `sweep` | `text`, `path`, `out`, and optionally `input` |

| Event | Fields |
| --- | --- |
| `status` | `state`, `detail`, `samples`, `total` |
| `scope` | `id`, `kind` and the fields of `scopes.Frame`. The payload is float32, of that `shape`. |
| `plots` | `id`, `node`, `plots`: each has its class as `type`, and its fields |
| `results` | `final`, `nodes`, `text` (formatted), `curves` (each node's `Curves`, with `node`) |
| `audio` | `id`. The payload is a WAV file. |
| `error` | `message`, `node` |
| `sweep`, `sweep_result` | `completed` and `total`; `header`, `rows`, `legend` and `directory` |

`active_node` names the plug-in that is running, for the error after a crash, and is not forwarded.
The states are loading, compiling, fitting, running, paused, finished, stopped and failed.
"""

import json
import struct
from collections.abc import Iterator
from typing import IO, Any

LENGTHS = struct.Struct("<II")
FINAL_STATES = ("finished", "stopped", "failed")

type Header = dict[str, Any]


def write_message(pipe: IO[bytes], header: Header, payload: bytes = b"") -> None:
    text = json.dumps(header).encode()
    pipe.write(LENGTHS.pack(len(text), len(payload)) + text + payload)
    pipe.flush()


def read_messages(pipe: IO[bytes]) -> Iterator[tuple[Header, bytes]]:
    """Until the other process closes the pipe or dies."""
    while len(prefix := pipe.read(LENGTHS.size)) == LENGTHS.size:
        text_length, payload_length = LENGTHS.unpack(prefix)
        if len(body := pipe.read(text_length + payload_length)) == text_length + payload_length:
            yield json.loads(body[:text_length]), body[text_length:]
