"""The requests of the page. Each carries the graph's text, so the server holds no document."""

import difflib
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, validate_call

from flowbss.api.graphs import registry
from flowbss.api.validation import Validation, validate_graph
from flowbss.editor import catalog, comparison, completion
from flowbss.editor.forms import Json, parse_field
from flowbss.editor.view import build_view
from flowbss.editor.workspace import GRAPH_SUFFIXES, Positions, Workspace
from flowbss.errors import InputError
from flowbss.graph.diagnostics import Diagnostic
from flowbss.graph.editing.document import GraphDocument
from flowbss.graph.model import Graph
from flowbss.graph.syntax import dump_inline
from flowbss.visualization.diagram import FORMATS, render_diagram

RECORDING_SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".mp3", ".m4a", ".aiff", ".csv", ".tsv", ".dat", ".npy", ".npz", ".mat"),
    *(".edf", ".bdf", ".fif", ".set", ".vhdr", ".hea", ".xdf", ".sigmf-meta", ".sigmf", ".cf32", ".cu8"),
)


class Draft(BaseModel):
    """A graph as the page has it, saved or not."""

    path: str
    text: str
    positions: Positions = {}
    input: str | None = None


class Action(BaseModel):
    """A call of a `GraphDocument` method. The value of `set_value` is YAML text."""

    method: Literal[
        "add_node",
        "duplicate_node",
        "delete_node",
        "replace_node",
        "rename_node",
        "set_value",
        "clear_value",
        "connect_ports",
        "delete_edge",
        "set_delay",
        "insert_node",
    ]
    arguments: list[Any]


@dataclass
class EditorService:
    """Each public method is a route."""

    workspace: Workspace
    input: str | None = None

    def get_catalog(self) -> Json:
        return {
            "directory": str(self.workspace.directory),
            "entries": catalog.list_entries(),
            "graphs": catalog.list_bundled_graphs(),
            "formats": FORMATS,
            "input": self.input,
        }

    def list_files(self) -> Json:
        return {
            "graphs": self.workspace.list_files(GRAPH_SUFFIXES),
            "recordings": self.workspace.list_files(RECORDING_SUFFIXES),
        }

    @validate_call
    def preview_graph(self, name: str) -> Json:
        return self.analyze_graph(Draft(path=f"{name}.yaml", text=self._read_bundled_graph(name)))

    @validate_call
    def create_graph(self, template: str | None = None) -> Json:
        """Write a copy of a bundled graph, or choose a name for an empty one."""
        text = self._read_bundled_graph(template) if template else ""
        path = self.workspace.choose_unused_name(template or "untitled", ".yaml")
        if template:
            self.workspace.save_graph(path, text, {}, None)
        return {"path": path}

    @validate_call
    def read_graph(self, path: str, template: str | None = None) -> Json:
        """A file that does not exist yet starts as the bundled graph `template`."""
        text, revision = self.workspace.read_graph(path)
        if template and revision is None:
            text = self._read_bundled_graph(template)
        return {"text": text, "revision": revision, "positions": self.workspace.read_positions(path)}

    @validate_call
    def save_graph(self, draft: Draft, revision: str | None) -> Json:
        return {"revision": self.workspace.save_graph(draft.path, draft.text, draft.positions, revision)}

    @validate_call
    def compare_with_file(self, draft: Draft) -> Json:
        stored = self.workspace.read_graph(draft.path)[0].splitlines()
        lines = difflib.unified_diff(stored, draft.text.splitlines(), "file", "editor", n=1, lineterm="")
        return {"lines": list(lines)}

    @validate_call
    def analyze_graph(self, draft: Draft) -> Json:
        path = self.workspace.resolve_graph_path(draft.path)
        return build_view(self._validate_draft(draft, draft.text), path, draft.text, draft.positions)

    @validate_call
    def edit_graph(
        self, draft: Draft, actions: list[Action], position: tuple[int, int] | None = None
    ) -> Json:
        """`insert_node` takes the node that was added last, and `position` pins that node."""
        document, name, notes = GraphDocument(draft.text, registry), None, []
        positions = dict(draft.positions)
        for action in actions:
            arguments = action.arguments
            if action.method == "set_value":
                arguments = [arguments[0], parse_field(*arguments)]
            elif action.method == "insert_node":
                arguments = [*arguments, name]
            result = getattr(document, action.method)(*arguments)
            if isinstance(result, str):
                name = result
            elif action.method == "replace_node":
                notes += result
            elif action.method in ("rename_node", "delete_node") and arguments[0] in positions:
                positions |= dict.fromkeys(arguments[1:], positions.pop(arguments[0]))
        if name and position:
            positions[name] = position
        edited = draft.model_copy(update={"text": document.text, "positions": positions})
        view = self.analyze_graph(edited)
        return {"text": edited.text, "positions": positions, "name": name, "notes": notes, "view": view}

    @validate_call
    def list_completions(self, before: str, after: str) -> Json:
        return completion.list_completions(before, after)

    @validate_call
    def list_replacements(self, draft: Draft, name: str) -> list[Json]:
        return comparison.list_replacements(draft.text, name, lambda text: self._validate_draft(draft, text))

    @validate_call
    def build_variant_actions(self, draft: Draft, baseline: str) -> list[Json]:
        """The edits that write the baseline and the draft to `sweep.variants`, beside any that it has."""
        variants = comparison.build_variants(*(self._load_graph(draft, t) for t in (baseline, draft.text)))
        return [
            {"method": "set_value", "arguments": [["sweep", "variants", name], dump_inline(changes)]}
            for name, changes in variants.items()
        ]

    @validate_call
    def locate_block(self, draft: Draft, graph: str) -> Json:
        """A bundled graph opens as a copy that is not saved yet."""
        if graph in registry.graphs:
            return {"path": self.workspace.choose_unused_name(graph, ".yaml"), "template": graph}
        path = self.workspace.resolve_graph_path(draft.path).parent / graph
        return {"path": self.workspace.format_path(self.workspace.resolve_graph_path(str(path)))}

    @validate_call
    def export_diagram(self, draft: Draft, format: str, expand: bool = False) -> bytes:
        signals = self._validate_draft(draft, draft.text).signals
        return render_diagram(self._load_graph(draft, draft.text, allow_errors=True), signals, format, expand)

    def _read_bundled_graph(self, name: str) -> str:
        if name not in registry.graphs:
            raise InputError(f"there is no bundled graph '{name}'.")
        return registry.graphs[name].read_text(encoding="utf-8")

    def _load_graph(self, draft: Draft, text: str, allow_errors: bool = False) -> Graph:
        graph, _, diagnostics = self._validate_draft(draft, text)
        if not graph or (diagnostics and not allow_errors):
            raise InputError(f"correct the graph first: {diagnostics[0].message}")
        return graph

    def _validate_draft(self, draft: Draft, text: str) -> Validation:
        path, source = self.workspace.resolve_graph_path(draft.path), None
        try:
            if draft.input:
                recording = self.workspace.resolve_path(draft.input)
                source = registry.get_node_type("FileSource").model_validate({"path": recording})
        except ValueError as error:
            validation = validate_graph(text, path)
            validation.diagnostics.append(Diagnostic(str(error), None, "input"))
            return validation
        return validate_graph(text, path, source)
