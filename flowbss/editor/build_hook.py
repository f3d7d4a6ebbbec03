"""Hatch's build hook: bundles `frontend/` into `static/`. Without Node.js, the rest still installs."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILD_TIMEOUT_SECONDS = 600


class FrontendBuildHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        editor = Path(self.root, "flowbss", "editor")
        shutil.rmtree(editor / "static", ignore_errors=True)
        if error := _build_frontend(editor / "frontend", editor / "static"):
            self.app.display_warning(f"The editor's page was not built. {error}")
            (editor / "static").mkdir(exist_ok=True)
            (editor / "static" / "build-error.txt").write_text(error, encoding="utf-8")


def _build_frontend(source_directory: Path, output_directory: Path) -> str | None:
    """Return the reason for a failure. It works on a copy, and leaves a developer's node_modules alone."""
    if not (npm := shutil.which("npm")):
        return "npm, which comes with Node.js, was not found."
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary, "frontend")
        shutil.copytree(source_directory, directory, ignore=shutil.ignore_patterns("node_modules"))
        for command in "ci --ignore-scripts --omit=dev --no-audit --no-fund", "run build":
            try:
                subprocess.run(
                    [npm, *command.split()],
                    cwd=directory,
                    check=True,
                    capture_output=True,
                    timeout=BUILD_TIMEOUT_SECONDS,
                )
            except subprocess.SubprocessError as error:
                output = (getattr(error, "stderr", None) or b"").decode(errors="replace")
                return f"'npm {command}' failed: {output[-1000:] or error}"
        shutil.copytree(directory.with_name("static"), output_directory)
    return None
