"""The template, styles and scripts that all pages share, and the packing of their data."""

import base64
import gzip
import hashlib
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from perflow import text
from perflow.analysis.flame import Tree
from perflow.resources import packaged
from perflow.store.schema import FORMAT_VERSION
from perflow.symbols.names import short_name
from perflow.tables.verdicts import PARTS

_HERE = Path(__file__).parent
_LONGEST_NAME = 400


def _shown(value: object) -> object:
    """Escaping keeps a user's text from being markup, and this from reordering the page's own."""
    return text.printable(value) if type(value) is str else value


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"seconds": text.seconds, "percent": text.percent, "short": short_name}
    return environment


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


def _allowed(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"


def cut_name(name: str) -> str:
    return text.printable(name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…")


def tree_data(tree: Tree) -> dict[str, Any]:
    """`names` has each function's short name, full name and module."""
    numbers = {function: n for n, function in enumerate(dict.fromkeys(tree.functions))}
    return {
        "parents": tree.parents,
        "functions": [numbers[function] for function in tree.functions],
        "kinds": tree.kinds,
        "names": [[*map(cut_name, (short_name(n), n, module or ""))] for n, module in numbers],
    }


def _style() -> str:
    colours = "".join(
        f":root {{ --{part.name}: {part.colour}; }}\n"
        f".{part.column} {{ background: var(--{part.name}); }}\n"
        for part in PARTS
    )
    return (_HERE / "static/page.css").read_text() + colours


def render_page(name: str, scripts: Sequence[str], data: object, **context: object) -> str:
    """Without `scripts` it runs nothing. With them, its policy lets no other in the page run."""
    script = "".join((_HERE / f"static/{each}.js").read_text() for each in scripts)
    plotly = packaged("lib/plotly.min.js").read_bytes() if scripts else b""
    allowed = f"{_allowed(script.encode())} blob:" if scripts else "'none'"
    return (
        _templates()
        .get_template(f"{name}.html")
        .render(
            context,
            format=FORMAT_VERSION,
            policy=f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; "
            "img-src data: blob:",
            style=Markup(_style()),
            script=Markup(script),
            plotly=Markup(_packed(plotly)),
            data=Markup(_packed(json.dumps(data, separators=(",", ":")).encode())),
        )
    )
