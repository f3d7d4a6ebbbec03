"""Results on standard output, as a table or as JSON."""

import json
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from flowbss.graph.document import convert_to_plain
from flowbss.node import Results
from flowbss.visualization.text import format_results


def print_results(nodes: Mapping[str, Results]) -> None:
    table = Table("node", "result", "value", box=None, header_style="dim", pad_edge=False)
    for name, results in nodes.items():
        for index, (key, text) in enumerate(format_results(results)):
            table.add_row(Text("" if index else name, "bold"), Text(key), Text(text))
    if table.rows:
        Console().print(table)


def format_json(value: Any) -> str:
    """Strict JSON: NaN becomes null, and a complex number a string such as `1+2j`."""
    text = json.dumps(convert_to_plain(value), default=str)
    return json.dumps(json.loads(text, parse_constant=lambda _: None))
