"""The WebSocket between one page and its run subprocess."""

import asyncio
import struct
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from starlette.websockets import WebSocket

from flowbss.editor.execution.process import RunProcess
from flowbss.editor.workspace import Workspace
from flowbss.errors import InputError

SUPERSEDED_EVENTS = ("scope", "plots", "results")


async def serve_runs(websocket: WebSocket, workspace: Workspace, plugins: Sequence[Path]) -> None:
    """Commands arrive as JSON. A page that falls behind gets only the latest frame of each view."""
    loop, is_pending = asyncio.get_running_loop(), asyncio.Event()
    pending: dict[Hashable, bytes] = {}

    def queue_event(header: dict[str, Any], payload: bytes) -> None:
        key = (header["type"], header.get("id")) if header["type"] in SUPERSEDED_EVENTS else object()
        pending.pop(key, None)
        pending[key] = encode_event(header, payload)
        is_pending.set()

    async def send_events() -> None:
        while await is_pending.wait():
            is_pending.clear()
            while pending:
                await websocket.send_bytes(pending.pop(next(iter(pending))))

    def forward_event(header: dict[str, Any], payload: bytes) -> None:
        loop.call_soon_threadsafe(queue_event, header, payload)

    await websocket.accept()
    process = RunProcess(workspace.directory, workspace.extra_files, plugins, forward_event)
    sender = asyncio.create_task(send_events())
    try:
        async for command in websocket.iter_json():
            try:
                await asyncio.to_thread(process.send_command, _resolve_paths(command, workspace))
            except InputError as error:
                queue_event({"type": "error", "message": str(error), "node": None}, b"")
                queue_event({"type": "status", "state": "failed"}, b"")
    finally:
        sender.cancel()
        await asyncio.gather(sender, asyncio.to_thread(process.close), return_exceptions=True)


def encode_event(header: dict[str, Any], payload: bytes) -> bytes:
    """The header's length, the header as JSON, and the payload, which is aligned for float32."""
    encoded = to_json(header, inf_nan_mode="null")
    encoded += b" " * (-len(encoded) % 4)
    return struct.pack("<I", len(encoded)) + encoded + payload


def _resolve_paths(command: dict[str, Any], workspace: Workspace) -> dict[str, Any]:
    if command["type"] == "sweep":
        command["out"] = workspace.choose_unused_name(f"{Path(command['path']).stem}-sweep", "")
    keys = [key for key in ("path", "input", "output", "out") if command.get(key)]
    return command | {key: str(workspace.resolve_path(command[key])) for key in keys}
