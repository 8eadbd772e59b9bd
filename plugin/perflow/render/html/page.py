"""The template, styles and scripts that all pages share, and the packing of their data."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape

from perflow import text
from perflow.analysis.flame import Tree
from perflow.render.table import Link
from perflow.resources import packaged
from perflow.store.schema import FORMAT_VERSION
from perflow.symbols.names import short_name
from perflow.tables.verdicts import PARTS

_HERE = Path(__file__).parent
_LONGEST_NAME = 400


@dataclass(frozen=True)
class Served:
    """What `perflow serve` adds to a page. Addresses are relative to the page's own."""

    places: Sequence[Link]
    related: Sequence[Link] = ()
    notices: Sequence[str] = ()


def address(view: str, /, **given: object) -> str:
    """Of one of the server's views, relative to any other. The list's name is empty."""
    query = urlencode(
        {name: value for name, value in given.items() if value not in (None, "")}, doseq=True
    )
    return f"./{view}?{query}" if query else f"./{view}"


def history_address(app: str, user: str, run_id: str) -> str:
    """Of the history of the runs that are comparable with this one."""
    return address("history", app=app, user=user, like=run_id)


def _prose(sentence: str) -> Markup:
    """Our sentences put a command in backticks."""
    escaped = str(escape(text.printable(sentence)))
    return Markup(re.sub(r"`([a-z][^`]*)`", r"<code>\1</code>", escaped))


def _with_bar(cell: str) -> Markup:
    """A column with no heading may start with a terminal's bar."""
    rest = cell.lstrip("#")
    bar = Markup('<span class="bar" style="width: {}ch"></span>').format(len(cell) - len(rest))
    return bar + text.printable(rest)


def _breakable(name: str) -> Markup:
    """A long C++ name may break between its parts."""
    return Markup("::<wbr>").join(text.printable(name).split("::"))


def _shown(value: object) -> object:
    """Escaping keeps a user's text from being markup, and this from reordering the page's own."""
    if isinstance(value, Link):
        return Markup('<a href="{}">{}</a>').format(value.address, text.printable(str(value)))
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
    environment.filters |= {"prose": _prose, "with_bar": _with_bar, "breakable": _breakable}
    return environment


def _packed(content: bytes) -> bytes:
    return gzip.compress(content, 6, mtime=0)


@cache
def packed_plotly() -> bytes:
    return _packed(packaged("lib/plotly.min.js").read_bytes())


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


def render_page(
    name: str, scripts: Sequence[str], data: object, served: Served | None = None, **context: object
) -> str:
    """Without `scripts` it runs nothing. With them, its policy lets no other in the page run."""
    script = "".join((_HERE / f"static/{each}.js").read_text() for each in scripts)
    has_charts = "charts" in scripts
    # A file carries plotly.js inside it. A server's pages share one copy.
    plotly = packed_plotly() if has_charts and not served else b""
    allowed = [_allowed(script.encode())] if scripts else ["'none'"]
    allowed += ["'self'" if served else "blob:"] if has_charts else []
    policy = f"default-src 'none'; script-src {' '.join(allowed)}; style-src 'unsafe-inline'; "
    policy += "img-src data: blob:" + ("; connect-src 'self'; form-action 'self'" if served else "")
    packed_data = _packed(json.dumps(data, separators=(",", ":")).encode())
    return (
        _templates()
        .get_template(f"{name}.html")
        .render(
            {"facts": {}, "is_redacted": False} | context,
            format=FORMAT_VERSION,
            served=served,
            policy=policy,
            style=Markup(_style()),
            script=Markup(script),
            has_charts=has_charts,
            plotly=Markup(base64.b64encode(plotly).decode()),
            data=Markup(base64.b64encode(packed_data).decode()),
        )
    )
