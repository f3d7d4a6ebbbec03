import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_wheel_builds_without_node_js_and_records_the_reason(tmp_path):
    for name in "flowbss", "graphs":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("node_modules"))
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, tmp_path)
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert b"Node.js" in wheel.read("flowbss/editor/static/build-error.txt")
        assert "flowbss/editor/server.py" in wheel.namelist()
        assert not [name for name in wheel.namelist() if "frontend" in name or name.endswith(".js")]


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (ROOT / "flowbss/editor/frontend/package-lock.json").read_text()
