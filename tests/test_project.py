"""The docs match the product, and the packages keep to the architecture."""

import ast
import re
import runpy
import shlex
from pathlib import Path

import pytest

import flowbss
from flowbss.api.graphs import registry
from flowbss.testing import check_node
from flowbss.visualization.reference import render_reference
from tests.cli.conftest import Command

ROOT = Path(__file__).parents[1]
SHARED = {"errors", "signals", "plots", "compiler", "filesystem", "interrupts", "arrays", "state", "metadata"}
BELOW_API = {"node", "parameters", "dsp", "io", "nodes", "graph", "engine", "visualization"}
ALLOWED_IMPORTS = {
    "parameters": {"io"},
    "nodes": {"node", "parameters", "dsp", "io"},
    "kernels": {"dsp", "nodes"},
    "graph": {"node"},
    "engine": {"graph", "node", "dsp"},
    "visualization": {"graph", "engine", "node"},
    "api": BELOW_API,
    "testing": {"api", *BELOW_API},
    "sweep": {"api", *BELOW_API},
    "editor": {"sweep", "api", *BELOW_API},
    "cli": {"editor", "sweep", "api", *BELOW_API},
}


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)


def test_packages_import_only_what_they_may():
    package = ROOT / "flowbss"
    packages = {path.stem for path in package.iterdir()}
    for path in package.rglob("*.py"):
        package_name = path.relative_to(package).parts[0].removesuffix(".py")
        for statement in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(statement, ast.ImportFrom) and statement.module.startswith("flowbss"):
                imported = {
                    f"{statement.module}.{alias.name}".split(".")[1] for alias in statement.names
                } & packages
                assert package_name.startswith("__") or imported <= SHARED | {
                    package_name
                } | ALLOWED_IMPORTS.get(package_name, set()), path


def test_the_node_reference_is_current():
    actual = (ROOT / "docs" / "nodes.md").read_text(encoding="utf-8")
    expected = render_reference(dict(sorted(registry.built_in.items())))
    assert actual.strip() == expected.strip(), "Run: flowbss nodes --markdown > docs/nodes.md"


def test_links_lead_to_files():
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        for target in re.findall(r"\]\((?!http|#)([^)#\s]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_plug_ins_in_the_docs_conform_and_run(tmp_path):
    smoother, _, leaky_lms, difference = read_code_blocks("extending.md", "python")
    for name, text in ("Smoother", smoother), ("LeakyLMS", leaky_lms), ("Difference", difference):
        (tmp_path / f"{name.lower()}.py").write_text(text)
        check_node(runpy.run_path(str(tmp_path / f"{name.lower()}.py"))[name])
    outputs = [
        Command(tmp_path)(*shlex.split(line)[1:])[0]
        for line in read_code_blocks("extending.md", "sh")[0].splitlines()
    ]
    assert "nearer" in outputs[0]
    assert "mse" in outputs[1]


def test_the_tutorial_s_graph_separates_and_its_message_is_real(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = read_code_blocks("tutorial.md", "yaml")[0]
    Path("echo.yaml").write_text(graph)
    assert max(flowbss.run("echo.yaml").nodes["mse"]["db"]) < -15
    Path("echo.yaml").write_text(graph.replace("order", "ordr"))
    with pytest.raises(
        flowbss.InputError, match=re.escape(read_code_blocks("tutorial.md", "text")[0].strip())
    ):
        flowbss.load("echo.yaml")
