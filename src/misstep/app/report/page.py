"""An HTML page as one file: a filled template with its styles, fonts and scripts inside."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import BinaryIO, TypeAlias

from misstep.app.report.pieces import as_text
from misstep.data import atomic_write

Destination: TypeAlias = Path | BinaryIO
"""A file to replace if all goes well, or an open one."""

_MAX_TITLE_LENGTH = 100
_ASSETS = files("misstep.app.report") / "assets"
_KATEX = files("misstep.app.report") / "vendor" / "katex"
# They share one scope, and each uses only those before it.
_SHARED_SCRIPTS = ("dom.js", "maths.js", "pieces.js", "parts.js", "step.js", "list.js")
_FONT_SOURCES = re.compile(r"src:url\(fonts/([\w-]+\.woff2)\)[^;}]*")


def read_asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def page_style(own: Sequence[str]) -> str:
    katex = (_KATEX / "katex.min.css").read_text(encoding="utf-8")
    return "\n".join([_FONT_SOURCES.sub(_embed_font, katex), *map(read_asset, ("page.css", *own))])


def page_scripts(names: Sequence[str]) -> list[str]:
    licence = (_KATEX / "LICENSE").read_text(encoding="utf-8")
    katex = (_KATEX / "katex.min.js").read_text(encoding="utf-8")
    own = "\n".join(map(read_asset, (*_SHARED_SCRIPTS, *names)))
    return [f"/* KaTeX\n{licence}*/\n{katex}", f'"use strict";\n{{\n{own}}}']


def security_policy(scripts: Sequence[str]) -> str:
    """A Content Security Policy under which only these scripts run, and nothing is fetched."""
    digests = (_base64(hashlib.sha256(script.encode()).digest()) for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; "
        "font-src data:; img-src data:; base-uri 'none'; form-action 'none'"
    )


def _embed_font(source: re.Match[str]) -> str:
    font = _base64((_KATEX / "fonts" / source[1]).read_bytes())
    return f'src:url(data:font/woff2;base64,{font}) format("woff2")'


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


@dataclass(frozen=True, slots=True)
class Page:
    """The assets of one kind of report, beyond those that all share."""

    template: str
    scripts: tuple[str, ...]
    styles: tuple[str, ...] = ()


def write_page(page: Page, out: Destination, *, title: str, **content: object) -> None:
    """Write a page that draws itself with scripts.

    The template calls `about()` after its rows have streamed past, and that may still raise.
    """
    scripts = page_scripts(page.scripts)
    _write(page.template, out, title, page_style(page.styles), scripts, content)


def write_document(template: str, out: Path, *, title: str, **content: object) -> None:
    """Write a page of tables and charts, with no script."""
    style = "\n".join(map(read_asset, ("page.css", "document.css")))
    _write(template, out, title, style, (), content)


def _write(
    template: str,
    out: Destination,
    title: str,
    style: str,
    scripts: Sequence[str],
    content: Mapping[str, object],
) -> None:
    from jinja2 import Environment, FunctionLoader  # a trace in a notebook needs no template

    templates = Environment(autoescape=True, loader=FunctionLoader(read_asset))
    chunks = templates.get_template(template).generate(
        title=as_text(title, _MAX_TITLE_LENGTH),
        policy=security_policy(scripts),
        style=style,
        scripts=scripts,
        **content,
    )
    with atomic_write(out) if isinstance(out, Path) else nullcontext(out) as file:
        for chunk in chunks:
            # Half of a surrogate pair becomes `\ud83d`, which is also how JSON writes it.
            file.write(chunk.encode(errors="backslashreplace"))


def script_safe_json(value: object) -> str:
    """JSON without `<`, so that nothing in it can end a script element or open a comment."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
