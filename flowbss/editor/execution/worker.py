"""The run's process: it executes commands between chunks, and paces the run and its events."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

from flowbss.api.graphs import registry
from flowbss.editor.execution import jobs
from flowbss.editor.execution.protocol import Header, read_messages, write_message
from flowbss.editor.execution.views import Views
from flowbss.engine.plugin_validation import is_plugin, locate_plugin_exception
from flowbss.engine.runtime import Options, Runtime
from flowbss.errors import FlowbssError, InputError
from flowbss.filesystem import restrict_paths

FRAME_SECONDS = 1 / 32
RESULT_SECONDS = 0.25
MAX_RESULT_LOAD = 0.2
"""The fraction of the time that results and plots may take."""


class StopRequest(BaseException):
    """Ends a fit or a sweep from its progress callback."""


class Worker(logging.Handler):
    """As a log handler, it shows that a loop is being compiled."""

    def __init__(self, send: Callable[..., None]) -> None:
        super().__init__()
        self.send, self.commands = send, SimpleQueue[Header]()
        self.stop_request = threading.Event()
        self.views: Views | None = None
        self.start_command: Header = {}
        self.requests: list[Header] = []
        self.state, self.speed, self.step_count = "stopped", 0.0, 0
        self.frame_time = self.result_time = self.sample_credit = 0.0
        self.chunk_size = 1.0

    def serve_commands(self) -> None:
        while True:
            is_active = self.state == "running" or self.step_count
            timeout = max(0, self.frame_time + FRAME_SECONDS - time.monotonic()) if self.speed else 0
            try:
                command = self.commands.get(timeout=timeout if is_active else None)
            except Empty:
                command = {"type": "advance"}
            if command["type"] == "exit":
                return self.end_run("stopped")
            try:
                self.execute_command(command)
            except StopRequest:
                self.end_run("stopped")
            except Exception as error:
                known = error if isinstance(error, FlowbssError) else locate_plugin_exception(error)
                message = str(known) if known else f"{type(error).__name__}: {error}"
                self.send({"type": "error", "message": message, "node": known and known.node})
                if command["type"] in ("start", "advance") or (self.views and not self.views.runtime.is_open):
                    self.end_run("failed")
                else:
                    self.send_status(self.state)

    def execute_command(self, command: Header) -> None:
        is_open = self.state in ("running", "paused")
        match command["type"]:
            case "start":
                self.end_run(None)
                self.start_command, self.views, self.chunk_size = command, None, 1.0
                self.send_status("loading")
                self.attach_runtime(Runtime(jobs.load_text(command), Options(progress=self.report_fit)))
                self.set_state("paused" if command.get("paused") else "running")
            case "advance":
                self.advance_run()
            case "pause" | "resume" if is_open:
                self.set_state("paused" if command["type"] == "pause" else "running")
                self.send_views(True)
            case "step" if is_open:
                self.state, self.step_count = "paused", self.step_count + max(1, int(command["count"]))
            case "stop":
                self.stop_request.clear()
                self.end_run("stopped")
            case "speed":
                self.speed = max(0.0, float(command.get("samples_per_second") or 0))
            case "update" if is_open:
                self.update_graph(self.start_command | {"text": command["text"]})
            case "watch":
                self.requests = list(command["views"])
                if self.views:
                    self.views.set_requests(self.requests)
                    self.send_views(True)
            case "audio":
                wav = jobs.record_audio(self.start_command | command, self.report_fit)
                self.send({"type": "audio", "id": command["id"]}, wav)
                self.send_status(self.state)
            case "sweep":
                self.send(jobs.execute_sweep(command, self.report_sweep))

    def attach_runtime(self, runtime: Runtime) -> None:
        self.views = Views(runtime)
        self.views.set_requests(self.requests)
        for stage in runtime.schedule.stages:
            if names := [name for name in stage.component if is_plugin(runtime.plan.nodes[name])]:
                vars(stage)["process_span"] = partial(self.run_plugin_stage, names[0], stage.process_span)

    def run_plugin_stage(self, name: str, process_span: Callable[[range], None], span: range) -> None:
        """A process that crashes reports nothing, so the server learns beforehand which node is running."""
        self.send({"type": "active_node", "node": name})
        try:
            process_span(span)
        finally:
            self.send({"type": "active_node", "node": None})

    def update_graph(self, command: Header) -> None:
        assert self.views
        graph, runtime = jobs.load_text(command), self.views.runtime
        try:
            runtime.set_parameters(graph)
        except InputError:
            self.attach_runtime(runtime.replace_graph(graph))
            self.chunk_size = 1.0
        self.start_command = command
        self.set_state(self.state)

    def advance_run(self) -> None:
        """One chunk, sized to take about half a frame, and to keep to the speed."""
        assert self.views
        runtime, start_time = self.views.runtime, time.monotonic()
        count = min(int(self.chunk_size), runtime.chunk_size, self.step_count or runtime.chunk_size)
        if self.speed and not self.step_count:
            self.sample_credit += self.speed * min(start_time - self.frame_time, RESULT_SECONDS)
            count = min(int(self.sample_credit), max(count, int(self.speed * FRAME_SECONDS) + 1))
            self.sample_credit = min(self.sample_credit - count, 1)
        if count:
            count = runtime.advance(count)
            duration = max(time.monotonic() - start_time, 1e-6)
            self.chunk_size = max(
                1.0, min(8 * self.chunk_size, 2.0**30, count * FRAME_SECONDS / 2 / duration)
            )
        is_step_done, self.step_count = self.step_count == count > 0, max(0, self.step_count - count)
        if runtime.is_exhausted:
            results = runtime.close().nodes
            self.send_views(True)
            self.send(self.views.build_results(results, True))
            self.set_state("finished")
        elif is_step_done or self.speed or start_time >= self.frame_time + FRAME_SECONDS:
            self.frame_time = start_time
            self.send_views(is_step_done)
            self.send_status(self.state)

    def send_views(self, includes_results: bool) -> None:
        assert self.views
        for header, payload in self.views.build_frames():
            self.send(header, payload)
        if includes_results or time.monotonic() >= self.result_time:
            start_time, runtime = time.monotonic(), self.views.runtime
            for header in self.views.build_plots():
                self.send(header)
            if runtime.is_open and runtime.sample_count:
                self.send(self.views.build_results(runtime.collect_results(), False))
            self.result_time = start_time + max(
                RESULT_SECONDS, (time.monotonic() - start_time) / MAX_RESULT_LOAD
            )

    def end_run(self, state: str | None) -> None:
        if self.views and self.views.runtime.is_open:
            self.views.runtime.abort()
        self.state, self.step_count = state or "stopped", 0
        if state:
            self.send_status(state)

    def set_state(self, state: str) -> None:
        self.state, self.step_count, self.frame_time = state, 0, time.monotonic()
        self.send_status(state)

    def send_status(self, state: str, detail: str = "") -> None:
        runtime = self.views and self.views.runtime
        counts = {"samples": runtime.sample_count, "total": runtime.plan.samples or 0} if runtime else {}
        self.send({"type": "status", "state": state, "detail": detail, "samples": 0, "total": 0} | counts)

    def report_fit(self, task: str, completed: int, total: int) -> None:
        if self.stop_request.is_set():
            raise StopRequest
        self.send_status("fitting", task)

    def report_sweep(self, task: str, completed: int, total: int) -> None:
        if self.stop_request.is_set():
            raise StopRequest
        if task == "Running":
            self.send({"type": "sweep", "completed": completed, "total": total})

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Compiling"):
            self.send_status("compiling", record.getMessage())

    def receive_commands(self, pipe: IO[bytes]) -> None:
        for command, _ in read_messages(pipe):
            if command.get("type") == "stop":
                self.stop_request.set()
            self.commands.put({"type": None} | command)
        self.stop_request.set()
        self.commands.put({"type": "exit"})


def main() -> None:
    # The pipes get descriptors of their own, so that a plug-in's print() can't corrupt them.
    commands, events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    lock, (settings, _) = threading.Lock(), next(read_messages(commands), ({}, b""))

    def send_event(header: Header, payload: bytes = b"") -> None:
        with lock:  # Threads that share a kernel may report its compilation.
            write_message(events, header, payload)

    if settings:
        worker, logger = Worker(send_event), logging.getLogger("flowbss")
        logger.setLevel(logging.INFO)
        logger.addHandler(worker)
        warnings.simplefilter("ignore")
        registry.add_plugins(settings["plugins"])
        threading.Thread(target=worker.receive_commands, args=[commands], daemon=True).start()
        with restrict_paths(Path.cwd(), map(Path, settings["extra_files"])):
            worker.serve_commands()


if __name__ == "__main__":
    main()
