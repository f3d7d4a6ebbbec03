"""The server's handle on the run's process."""

import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from flowbss.editor.execution.protocol import FINAL_STATES, Header, read_messages, write_message

STOP_TIMEOUT_SECONDS = 3.0


class RunProcess:
    """Starts at once, so that the first run doesn't wait for imports, and again after a crash.

    `on_event` is called from another thread. The process uses only `directory` and `extra_files`.
    """

    def __init__(
        self,
        directory: Path,
        extra_files: Iterable[Path],
        plugins: Iterable[Path],
        on_event: Callable[[Header, bytes], None],
    ) -> None:
        self._directory, self._on_event = directory, on_event
        paths = {"extra_files": extra_files, "plugins": plugins}
        settings = {key: [str(Path(path).resolve()) for path in value] for key, value in paths.items()}
        self._settings: dict[str, Header] = {"configure": {"type": "configure", **settings}}
        """The commands that a new process needs again."""
        self._lock, self._is_closed = threading.RLock(), False
        self._stop_timer: threading.Timer | None = None
        self._start_process()

    def send_command(self, command: Header) -> None:
        with self._lock:
            if self._process.poll() is not None and not self._is_closed:
                self._start_process()
            if command.get("type") in ("watch", "speed"):
                self._settings[command["type"]] = command
            if command.get("type") == "stop" and not self._stop_timer:  # A plug-in may never return.
                self._stop_timer = threading.Timer(STOP_TIMEOUT_SECONDS, self._process.kill)
                self._stop_timer.start()
            if command.get("type") != "configure":
                self._write_command(command)

    def close(self) -> None:
        """Closing the pipe lets the process remove its temporary files."""
        with self._lock, suppress(OSError):
            self._is_closed = True
            assert self._process.stdin
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.wait()

    def _start_process(self) -> None:
        # -P keeps the user's directory off the module path, and a new session keeps Ctrl-C for the server.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "flowbss.editor.execution.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self._directory,
            start_new_session=True,
        )
        for command in self._settings.values():
            self._write_command(command)
        threading.Thread(target=self._forward_events, args=[self._process], daemon=True).start()

    def _write_command(self, command: Header) -> None:
        with suppress(OSError, ValueError):  # The reader thread reports a process that has died.
            assert self._process.stdin
            write_message(self._process.stdin, command)

    def _forward_events(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        active_node = None
        with process.stdout:
            for header, payload in read_messages(process.stdout):
                if header["type"] == "active_node":
                    active_node = header["node"]
                    continue
                if header["type"] == "status" and header["state"] in FINAL_STATES:
                    self._cancel_stop_timer()
                self._on_event(header, payload)
        was_stopped, exit_code = self._cancel_stop_timer(), process.wait()
        if not self._is_closed:
            if not was_stopped:
                message = (
                    f"the run's process crashed, with exit code {exit_code}. Check any plug-in's indices."
                )
                self._on_event({"type": "error", "message": message, "node": active_node}, b"")
            state = "stopped" if was_stopped else "failed"
            self._on_event({"type": "status", "state": state, "detail": "", "samples": 0, "total": 0}, b"")

    def _cancel_stop_timer(self) -> bool:
        timer, self._stop_timer = self._stop_timer, None
        if timer:
            timer.cancel()
        return timer is not None
