import sys
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from flowbss.cli import main
from flowbss.sweep import workers
from flowbss.visualization import sweep_report


@pytest.fixture
def in_process(monkeypatch):
    """Runs execute in this process, and nothing is drawn: a worker or a report takes a second."""

    @contextmanager
    def start_pool(jobs):
        with ThreadPoolExecutor(1) as thread:
            yield workers.WorkerPool(thread.submit, lambda: 2, BrokenExecutor)

    monkeypatch.setattr(workers, "start_local_pool", start_pool)
    monkeypatch.setattr(sweep_report, "render_images", lambda *_: [])


@pytest.fixture
def run_command(monkeypatch, capsys):
    """`flowbss ARGUMENTS`, as its status, standard output and standard error."""

    def invoke_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["flowbss", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return invoke_main
