"""The node types and bundled graphs that a graph file may name. A graph file never adds to them."""

import hashlib
import importlib
import importlib.metadata
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TypeGuard

from flowbss.errors import InputError, SourceLocation, suggest_name
from flowbss.filesystem import check_path
from flowbss.node import Node

ENTRY_POINTS = "flowbss.nodes"
PLUGIN_MODULE_PREFIX = "flowbss_plugin_"
CLASS_STATEMENT = re.compile(r"\nclass (\w+)")


class Registry:
    def __init__(self, package: str, graph_directory: Path) -> None:
        self.package = package
        self.graph_directory = graph_directory
        self.added: dict[str, type[Node]] = {}

    @cached_property
    def built_in(self) -> dict[str, type[Node]]:
        return {name: item for name in self._modules_by_class if (item := self._import_built_in(name))}

    @cached_property
    def _modules_by_class(self) -> dict[str, list[str]]:
        """From the source text, since importing every node's module takes longer than a short run."""
        root, modules = Path(importlib.import_module(self.package).__path__[0]), dict[str, list[str]]()
        for path in sorted(root.rglob("*.py")):
            module = ".".join([self.package, *path.relative_to(root).with_suffix("").parts])
            # Private modules hold base classes and algorithms.
            if "._" not in (module := module.removesuffix(".__init__")):
                for name in CLASS_STATEMENT.findall(path.read_text(encoding="utf-8")):
                    modules.setdefault(name, []).append(module)
        return modules

    def _import_built_in(self, name: str) -> type[Node] | None:
        for module in self._modules_by_class.get(name, ()):
            if _is_node_type(name, item := getattr(importlib.import_module(module), name, None)):
                return item
        return None

    @cached_property
    def installed(self) -> dict[str, type[Node]]:
        """Types from other packages. An entry point names a Node class, or a module of them."""
        types = {}
        for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
            try:
                loaded = entry.load()
            except Exception as error:
                message = (
                    f"the installed plug-in '{entry.value}' failed to load: {error!r}. Fix or remove it."
                )
                raise InputError(message) from error
            for node_type in _list_node_types(loaded) if isinstance(loaded, ModuleType) else [loaded]:
                types[node_type.__name__] = node_type
        return types

    @property
    def types(self) -> dict[str, type[Node]]:
        return dict(sorted({**self.installed, **self.added, **self.built_in}.items()))

    @cached_property
    def graphs(self) -> dict[str, Path]:
        return dict(sorted((path.stem, path) for path in self.graph_directory.glob("*.yaml")))

    def find_node_type(self, name: object) -> type[Node] | None:
        return self._import_built_in(str(name)) or self.added.get(str(name)) or self.installed.get(str(name))

    def get_node_type(self, name: object, location: SourceLocation | None = None) -> type[Node]:
        if node_type := self.find_node_type(name):
            return node_type
        hint = suggest_name(name, self.types)
        raise InputError(
            f"there is no node type '{name}'. {hint} A type of your own needs --plugin.", location
        )

    def find_graph_path(self, name: str, location: SourceLocation | None = None) -> Path:
        """A bundled graph, or else a file. `./NAME` is always a file."""
        if name in self.graphs:
            return self.graphs[name]
        path = check_path((location.directory if location else Path()) / Path(name).expanduser())
        if not path.exists():
            hint = suggest_name(name, [*self.graphs, *(other.name for other in path.parent.glob("*.y*ml"))])
            raise InputError(f"there is no file or bundled graph '{name}'. {hint}", location)
        return path

    def add_type(self, node_type: type[Node]) -> None:
        if not (built_in := self._import_built_in(node_type.__name__)):
            self.added[node_type.__name__] = node_type
        elif built_in is not node_type:
            raise InputError(f"'{node_type.__name__}' is a built-in node type. Give yours another name.")

    def add_plugins(self, plugins: Iterable[str | Path | type[Node]]) -> None:
        """A type replaces one added before, as after an edit, but not one given with it."""
        origins: dict[str, object] = {}
        for plugin in plugins:
            origin = plugin if isinstance(plugin, type) else Path(plugin).resolve()
            for node_type in [plugin] if isinstance(plugin, type) else _load_plugin_file(Path(plugin)):
                if (other := origins.setdefault(node_type.__name__, origin)) != origin:
                    raise InputError(
                        f"'{other}' and '{origin}' both define '{node_type.__name__}'. Rename one."
                    )
                self.add_type(node_type)


def load_plugin_module(name: str, filename: str, content: bytes) -> ModuleType:
    """Not by import, whose bytecode cache misses an edit of the same size in the same second."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = filename
    exec(compile(content, filename, "exec"), vars(module))
    return module


def _load_plugin_file(path: Path) -> list[type[Node]]:
    if not path.is_file():
        raise InputError(f"there is no plug-in file '{path}'.")
    filename = str(path.resolve())
    if (directory := str(Path(filename).parent)) not in sys.path:
        sys.path.append(directory)  # For the modules beside it.
    name = PLUGIN_MODULE_PREFIX + hashlib.sha256(filename.encode()).hexdigest()[:12]
    try:
        module = load_plugin_module(name, filename, path.read_bytes())
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == filename]
        line = lines[-1] if lines else error.lineno if isinstance(error, SyntaxError) else 1
        raise InputError(
            f"{type(error).__name__}: {error}", SourceLocation(str(path), line or 1, 1)
        ) from error
    if not (node_types := list(_list_node_types(module))):
        raise InputError(f"'{path}' defines no node. Add a class that derives from flowbss.Node.")
    return node_types


def _list_node_types(module: ModuleType) -> Iterator[type[Node]]:
    """The module's own nodes."""
    for name, item in vars(module).items():
        if _is_node_type(name, item) and f"{item.__module__}.".startswith(f"{module.__name__}."):
            yield item


def _is_node_type(name: str, item: object) -> TypeGuard[type[Node]]:
    """A class that can handle no sample is only a base for others."""
    if not isinstance(item, type) or not issubclass(item, Node) or name.startswith("_"):
        return False
    methods = ("step", "choose_step", "process", "select_algorithm")
    return any(getattr(item, method) is not getattr(Node, method) for method in methods)
