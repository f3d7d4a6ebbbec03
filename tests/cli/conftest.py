import os
import subprocess
import sys
from pathlib import Path

import pytest

import flowbss


class Command:
    """Runs the `flowbss` command as a subprocess in `directory`."""

    def __init__(self, directory):
        self.directory = directory
        self.environment = {**os.environ, "PYTHONPATH": str(Path(flowbss.__file__).parents[1])}

    def start_process(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-m", "flowbss", *arguments], cwd=self.directory, env=self.environment, **pipes
        )

    def __call__(self, *arguments, status=0):
        process = self.start_process(*arguments)
        stdout, stderr = process.communicate(timeout=240)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        return stdout, stderr


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path)
