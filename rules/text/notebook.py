"""Rendering the text of models and results as HTML for notebooks."""

from html import escape
from itertools import groupby

_PROSE_STYLE = "margin:.3em 0;max-width:60em;white-space:pre-wrap;overflow-wrap:anywhere"
_TABLE_STYLE = "margin:.6em 0;overflow-x:auto;white-space:pre"


def render_notebook_html(instance: object) -> str:
    """Return `str(instance)` as HTML, with a bold first line and aligned tables. Classes use it as `_repr_html_`."""
    title, *lines = str(instance).split("\n")
    elements = [f'<p style="{_PROSE_STYLE};font-weight:600">{escape(title)}</p>']
    for has_text, group in groupby(lines, bool):
        if not has_text:
            continue
        paragraph = list(group)
        text = escape("\n".join(paragraph))
        if any("  " in line.strip() for line in paragraph):
            elements.append(f'<pre style="{_TABLE_STYLE}">{text}</pre>')
        else:
            elements.append(f'<p style="{_PROSE_STYLE}">{text}</p>')
    # These classes keep Jupyter from reading a pair of dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(elements)}</div>'
