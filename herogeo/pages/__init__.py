"""Self-contained HTML pages. The templates, styles and scripts are the files beside this one."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from herogeo.pages.glossary import PASSAGE

_templates = Environment(
    loader=PackageLoader("herogeo", "pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(page: str, **values: Any) -> str:
    """The HTML of the template `page`.html, filled with `values`. Every string in them is escaped."""
    return _templates.get_template(f"{page}.html").render(page=page, what_a_passage_is=PASSAGE, **values)


def in_notebook(html: str) -> str:
    """A page inside a frame of its own, so that it and the notebook cannot restyle or script each other."""
    return render("frame", html=html)
