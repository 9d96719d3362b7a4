"""Self-contained HTML pages. The templates, styles and scripts are the files beside this one."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_templates = Environment(
    loader=PackageLoader("herogeo", "pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(page: str, **values: Any) -> str:
    """`page` names a template with its own style and script."""
    return _templates.get_template(f"{page}.html").render(page=page, **values)


def in_notebook(html: str) -> str:
    """In a frame of its own, so that the page and the notebook cannot restyle or script each other."""
    return render("frame", html=html)
