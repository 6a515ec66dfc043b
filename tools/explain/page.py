"""Joining a report with its style and script, as one HTML file."""

import base64
import hashlib
import json
from importlib import resources
from string import Template
from typing import Any


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def render_page(report: dict[str, Any]) -> str:
    """The page's policy lets the browser run this script and this style, and load nothing."""
    style, script = _asset("page.css"), _asset("page.vta.js") + _asset("page.js")
    # Without `<`, no name can end the element that holds the data, or open a comment in it.
    data = json.dumps(report, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(
        style=style,
        style_digest=_digest(style),
        script=script,
        script_digest=_digest(script),
        data=data,
    )
