"""Self-contained HTML pages. A template extends templates/page.html, and every value in it is escaped."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def encode_data_uri(content: bytes, media_type: str = "image/svg+xml") -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def render_template(template: str, **values: Any) -> str:
    loader = PackageLoader("flowbss.visualization")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters["data_uri"] = encode_data_uri
    return environment.get_template(template).render(**values)
