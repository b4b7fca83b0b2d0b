"""Rendering of blocks as HTML. The templates escape all text."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from html import escape
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from ...rules.common.files import FilePath, open_atomic_writer
from ..charts.axes import COLOURS
from .blocks import Block, Section

_TEMPLATE_PACKAGE = f"{__package__}.templates"


@dataclass(frozen=True, repr=False)
class Report:
    """One self-contained HTML page. A notebook displays it, and `save` writes it."""

    kind: str
    title: str
    opening: Sequence[Block]
    sections: Sequence[Section]

    @cached_property
    def html(self) -> str:
        return _load_page_template().render(page=self)

    def save(self, path: FilePath) -> None:
        """Write the page to `path` atomically."""
        content = self.html.encode(errors="replace")
        with open_atomic_writer(path) as stream:
            stream.write(content)

    def __repr__(self) -> str:
        return f"<Report: {self.title}>"

    def _repr_html_(self) -> str:
        # An iframe isolates the page's style from the notebook's.
        return (
            f'<iframe title="{escape(self.title)}" sandbox="allow-scripts" srcdoc="{escape(self.html)}" '
            'style="width:100%;height:720px;border:1px solid #ccc"></iframe>'
        )


@cache
def _load_page_template() -> Template:
    environment = Environment(
        loader=PackageLoader(_TEMPLATE_PACKAGE, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    resources = files(_TEMPLATE_PACKAGE)
    style = resources.joinpath("page.css").read_text("utf-8")
    script = resources.joinpath("page.js").read_text("utf-8")
    script_digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(style=style, script=script, script_digest=script_digest, colours=COLOURS, zip=zip)
    environment.filters["type_name"] = lambda block: type(block).__name__
    environment.filters["rounded"] = lambda number: f"{round(number, 2):g}"
    return environment.get_template("page.html")
