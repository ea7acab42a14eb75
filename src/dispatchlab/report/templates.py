"""Filling in a page. The templates escape all text, and pictures are inert images."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dispatchlab.terminal import duration, printable


def fill(template: str, **values: Any) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["duration"] = duration
    return templates.get_template(template).render(values)


def _shown(value: Any) -> Any:
    """Every figure gets two decimals, and all text has its control characters spelt out."""
    if isinstance(value, float):
        return f"{value:z.2f}"
    return value if isinstance(value, Markup) else printable(str(value))
